// Scores records with a published stream-logit model. It has no dependencies.
// The rules are those of docs/model-format.md, whose clauses the comments name.

const FORMATS = [1, 2];
const NEEDS = [
  "encoded", "exact_paths", "missing", "vectors", "numbers_as_categories", "strings_as_words",
  "bins", "crosses", "trees",
];
const MAX_BYTES = 1 << 20, MAX_DEPTH = 32, MAX_FEATURES = 10_000, MAX_PATH = 256;

export class ModelError extends Error {}

export class RecordError extends Error {
  constructor(reason, message) {
    super(message);
    this.reason = reason;
  }
}

export class Model {
  #records; #clip; #numeric; #tokens; #bins; #crosses; #inputs; #trees; #means;

  /** Takes the model's JSON, as text, bytes or parsed, or a list of all the parts of one version. */
  constructor(given) {
    const texts = [given].flat().map((p) => (p instanceof Uint8Array ? new TextDecoder().decode(p) : p));
    const parts = texts.map((part) => (typeof part === "string" ? JSON.parse(part) : part));
    checkParts(parts.sort((a, b) => a.part - b.part));
    const [first] = parts, all = (key) => parts.flatMap((part) => Object.entries(part[key] ?? {}));
    const byField = (key) => {
      const fields = new Map();
      for (const [path, weights] of all(key)) {
        fields.set(path, new Map([...(fields.get(path) ?? []), ...Object.entries(weights)]));
      }
      return fields;
    };
    this.version = first.version ?? 1;
    this.intercept = first.intercept;
    this.#clip = first.clip ?? Infinity;
    this.#numeric = new Map(all("numeric"));
    this.#tokens = { categorical: byField("categorical"), text: byField("text") };
    this.#bins = new Map([...byField("bins")].map(([path, own]) => [path, [...own].map(asRange)]));
    this.#crosses = byField("crosses");
    this.#inputs = parts.flatMap((part) => part.tree_inputs ?? []);
    this.#trees = parts.flatMap((part) => part.trees ?? []);
    const means = Object.entries(first.field_means ?? {});
    this.#means = new Map(means.map(([kind, own]) => [kind, new Map(Object.entries(own))]));
    const usesDeleted = this.#tokens.categorical.has("__deleted");
    this.#records = new Records(first.settings?.records ?? {}, usesDeleted, first.needs ?? []);
  }

  /** A record is an object, or a message as text or bytes. A bad one throws a RecordError. */
  probability(record) {
    return 1 / (1 + Math.exp(-this.logit(record)));
  }

  logit(record) {
    return this.#contributions(record).reduce((sum, [, added]) => sum + added, this.intercept);
  }

  /**
   * [name, contribution] pairs, largest in size first. With the intercept they sum to the logit.
   * A value is shown against its field's average, and one pair holds those averages.
   */
  explain(record) {
    const found = [];
    let averages = 0;
    for (const [name, added, kind, path] of this.#contributions(record)) {
      if (added === 0) continue;
      const mean = this.#means.get(kind)?.get(path) ?? 0;
      found.push([name, added - mean]);
      averages += mean;
    }
    if (averages) found.push(["(field averages)", averages]);
    return found.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  }

  #contributions(record) {
    const features = this.#records.features(record), found = [];
    for (const [kind, path, token, value] of features.values()) {
      if (kind !== "numeric") {
        found.push([nameOf(kind, path, token), this.#tokens[kind].get(path)?.get(token) ?? 0, kind, path]);
        continue;
      }
      if (this.#numeric.has(path)) {
        const { weight, center, scale } = this.#numeric.get(path);
        found.push([path, weight * clamp((clamp(value, 1e100) - center) / scale, this.#clip)]);
      }
      for (const { name, low, high, weight } of this.#bins.get(path) ?? []) {
        if (low <= value && value < high) found.push([`${path} in ${name}`, weight, "bins", path]);
      }
    }
    return [...found, ...this.#ofCrosses(features), ...this.#ofTrees(features)];
  }

  // L4
  *#ofCrosses(features) {
    const held = new Map();
    let room = MAX_FEATURES - features.size;
    for (const [kind, path, token] of features.values()) {
      if (kind === "categorical") (held.get(path) ?? held.set(path, []).get(path)).push(token);
    }
    for (const [fields, weights] of this.#crosses) {
      const [a, b] = fields.split(" × "), [firsts, seconds] = [a, b].map((p) => held.get(p) ?? []);
      if ((room -= firsts.length * seconds.length) < 0) throw tooLarge("features and pairs");
      for (const x of firsts) {
        for (const y of seconds) yield [`${a}=${x} × ${b}=${y}`, weights.get(`${x} × ${y}`) ?? 0, "crosses", fields];
      }
    }
  }

  // L5
  *#ofTrees(features) {
    const values = this.#inputs.map((input) => features.get(keyOf(...input))?.[3]);
    const added = new Map();
    for (const tree of this.#trees) {
      let at = 0;
      do {
        const [input, threshold, absentIsLow, ...branches] = tree[at], value = values[input];
        const side = (value === undefined ? absentIsLow : value <= threshold) ? 0 : 2;
        added.set(input, (added.get(input) ?? 0) + branches[side]);
        at = branches[side + 1];
      } while (at);
    }
    for (const [input, sum] of added) {
      const absent = values[input] === undefined ? "no " : "";
      yield [`${absent}${nameOf(...this.#inputs[input])} (trees)`, sum];
    }
  }
}

// M1 to M3
function checkParts(parts) {
  for (const part of parts) {
    if (typeof part?.format !== "number") throw new ModelError("This is no stream-logit model.");
    const need = part.needs?.find((each) => !NEEDS.includes(each));
    if (need || !FORMATS.includes(part.format)) {
      const what = need ? `the need "${need}"` : `model format ${part.format}`;
      throw new ModelError(`This scorer does not know ${what}. Upgrade it.`);
    }
    if (!Number.isFinite(part.intercept)) throw new ModelError("The model has no intercept.");
  }
  const belongs = (part, at) =>
    (part.part ?? 0) === at && (part.parts ?? 1) === parts.length && part.version === parts[0].version;
  if (!parts.length || !parts.every(belongs)) {
    throw new ModelError("These are not all the parts of one version.");
  }
}

function asRange([name, weight]) {
  const [low, high] = name.slice(1, -1).replaceAll("inf", "Infinity").split(", ").map(Number);
  return { name, low, high, weight };
}

const clamp = (value, limit) => Math.max(-limit, Math.min(value, limit));
const keyOf = (kind, path, token) => `${kind[0]}${path.length}:${path}${token}`;
const nameOf = (kind, path, token) => path + { numeric: "", categorical: "=", text: ": " }[kind] + token;
const tooLarge = (what) => new RecordError("too_large", `the record has too many ${what}`);

const NUMBER = /^[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const PADDED_NUMBER = /^[ \t-\r]*[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?[ \t-\r]*$/i;
const isNumber = (value) => typeof value === "number" || typeof value === "bigint";
const isNested = (value) => value instanceof Map || Array.isArray(value);

/** One record's features, by key: the kind, the path, the token and the value. */
class Features {
  #all = new Map();
  #seconds = new Set();

  // W5, W6
  add(kind, path, token, value = 1) {
    const key = keyOf(kind, path, token);
    this.#all.set(key, [kind, path, token, value]);
    this.#seconds.delete(key);
    if (this.#all.size - this.#seconds.size > MAX_FEATURES) throw tooLarge("features");
  }

  addSecond(kind, path, token) {
    const key = keyOf(kind, path, token);
    if (this.#all.has(key) || this.#seconds.size >= MAX_FEATURES) return;
    this.#all.set(key, [kind, path, token, 1]);
    this.#seconds.add(key);
  }

  // B3
  trimmed() {
    const seconds = [...this.#seconds];
    while (this.#all.size > MAX_FEATURES) this.#all.delete(seconds.pop());
    return this.#all;
  }
}

/** A model's `settings.records`, applied. */
class Records {
  constructor(settings, usesDeleted, needs) {
    this.readsNumbersAsCategories = needs.includes("numbers_as_categories");
    this.readsStringsAsWords = needs.includes("strings_as_words");
    const listed = (key, role = key) => (settings[key] ?? []).map((pattern) => [pattern, role]);
    const roles = ["ignore", "text", "categorical", "numeric"].flatMap((key) => listed(key));
    roles.push(...listed("vectors", "numeric"), ...(usesDeleted ? [["__deleted", "categorical"]] : []));
    this.exact = new Map([["__deleted", "ignore"], ...roles]);
    this.globs = roles.filter(([p]) => p.includes("*")).map(([p, role]) => [globOf(p), role]);
    this.own = [settings.label ?? "label", settings.weight].filter(Boolean);
    const wanted = roles.filter(([p, role]) => role !== "ignore" && !p.includes("*")).map(([p]) => p);
    this.holders = new Set([...wanted, ...this.own].flatMap((path) => prefixes(path).slice(0, -1)));
    this.root = settings.root?.split(".") ?? [];
    this.vectors = (settings.vectors ?? []).map(globOf);
    this.encoded = (settings.encoded ?? []).map(globOf);
    const missing = ["", ...(settings.missing ?? ["NA", "N/A", "null", "NaN", "?"]).map(String)];
    const spelled = missing.filter((text) => NUMBER.test(text) || /^[+-]?inf(inity)?$/i.test(text));
    this.missingTexts = new Set(missing);
    this.missingNumbers = new Set(spelled.map((text) => Number(text.replace(/inf.*/i, "Infinity"))));
  }

  /** By key: the kind, the path, the token and the value, which is 1 for a category or a word. */
  features(given) {
    const isMessage = typeof given === "string" || given instanceof Uint8Array;
    const found = new Features();
    const record = this.unwrapped(isMessage ? decode(given) : withMaps(given));
    for (const [key, value] of record) this.add(found, key, value, 1);
    return found.trimmed();
  }

  // E1 to E4
  unwrapped(document) {
    const open = (place, value) =>
      typeof value === "string" && firstMetAt(place, this.encoded) ? decodeInner(place, value) : value;
    const along = (from, to) => this.root.slice(from, to).join(".");
    let record = open(".", document), done = 0;
    while (done < this.root.length && (done || record instanceof Map)) {
      const leads = (_, at) => at >= done && record instanceof Map && record.has(along(done, at + 1));
      const reached = this.root.findIndex(leads) + 1;
      if (!reached && !done) break;
      record = reached ? open(along(0, reached), record.get(along(done, reached))) : null;
      if (record === null) throw new RecordError("missing_root", `the message has no ${along(0)}`);
      done = reached;
    }
    if (record instanceof Map) return record;
    throw new RecordError("not_an_object", "a record must be an object");
  }

  // R1 to R6
  role(path) {
    if (this.own.includes(path)) return "own";
    let role = "auto", globs = this.globs;
    for (const prefix of prefixes(isLong(path) ? [...path].slice(0, MAX_PATH).join("") : path)) {
      if (this.exact.has(prefix)) {
        role = this.exact.get(prefix);
        globs = globs.filter(([glob, its]) => its !== "ignore" || !glob.test(prefix));
      } else if (role !== "ignore") {
        role = globs.find(([glob]) => glob.test(prefix))?.[1] ?? role;
      }
    }
    return role;
  }

  // V1, V2
  isMissing(value) {
    if (value === null || Number.isNaN(value) || this.missingTexts.has(value)) return true;
    const isSpelled = typeof value === "string" && NUMBER.test(value);
    return (isSpelled || isNumber(value)) && this.missingNumbers.has(Number(value));
  }

  // W1 to W6
  add(found, path, value, depth, listedIn = path) {
    const role = this.role(path);
    if (role === "ignore" && !this.holders.has(path)) return;
    const spellings = this.root.length ? [path, [...this.root, path].join(".")] : [path];
    if (typeof value === "string" && spellings.some((each) => firstMetAt(each, this.encoded))) {
      value = this.isMissing(value) ? null : decodeInner(path, value);
    }
    if (role === "own" || this.isMissing(value)) return;
    if (role === "numeric" && firstMetAt(path, this.vectors)) value = vectorEntries(path, value);
    if (!isNested(value)) return this.addValue(found, path, role, value, listedIn);
    if (depth >= MAX_DEPTH) throw tooLarge("levels");
    if (isLong(path)) throw tooLarge("characters in a path");
    if (value.length > MAX_FEATURES) throw tooLarge("items in a list");
    for (const [key, item] of value.entries()) {
      const isItem = Array.isArray(value) && !isNested(item);
      const isName = role === "auto" && ["string", "boolean"].includes(typeof item);
      if (isItem && (isName || role === "categorical" || role === "text")) {
        if (!this.isMissing(item)) this.addTokens(found, path, role, item);
      } else {
        this.add(found, `${path}.${key}`, item, depth + 1, isItem ? path : undefined);
      }
    }
  }

  // V3 to V5, B1
  addValue(found, path, role, value, listedIn) {
    if (role === "ignore" || this.isMissing(value)) return;
    const isSpelled = typeof value === "string" && NUMBER.test(value) && Number.isFinite(Number(value));
    const isAutoNumber = role === "auto" && (isSpelled || isNumber(value));
    if (role !== "numeric" && !isAutoNumber) return this.addTokens(found, path, role, value);
    const number = numberOf(path, value);
    if (this.missingNumbers.has(number)) return;
    found.add("numeric", path, "", number);
    const digits = isAutoNumber && this.readsNumbersAsCategories && digitsIfWhole(value, number);
    if (digits) found.addSecond("categorical", listedIn, digits);
  }

  // V6 to V9, B2
  addTokens(found, path, role, value) {
    const token = tokenOf(path, value);
    if (role === "text") {
      for (const word of wordsOf(token)) found.add("text", path, word);
      return;
    }
    found.add("categorical", path, token);
    if (role === "auto" && this.readsStringsAsWords && INNER_SPACE.test(token)) {
      for (const word of wordsOf(token)) found.addSecond("text", path, word);
    }
  }
}

const INNER_SPACE = /[^ \t-\r][ \t-\r]+[^ \t-\r]/;
const wordsOf = (text) => text.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? [];

function digitsIfWhole(value, number) {
  if (Math.abs(number) < 2 ** 53) return Number.isInteger(number) ? String(number) : "";
  return typeof value !== "number" && /^-?[1-9]\d*$/.test(value) ? String(value) : "";
}

const isLong = (path) => path.length > MAX_PATH && [...path].length > MAX_PATH;
const prefixes = (path) => path.split(".").map((_, at, keys) => keys.slice(0, at + 1).join("."));
const globOf = (pattern) =>
  new RegExp(`^${pattern.replace(/[\\^$.+?()[\]{}|]/g, "\\$&").replaceAll("*", ".*")}$`, "s");
const firstMetAt = (path, globs) =>
  globs.some((glob) => glob.test(path) && !prefixes(path).slice(0, -1).some((p) => glob.test(p)));

function numberOf(path, value) {
  const number = typeof value !== "string" || PADDED_NUMBER.test(value) ? Number(value) : NaN;
  if (Number.isFinite(number)) return number;
  throw new RecordError("bad_number", `${JSON.stringify(path)} holds no finite number`);
}

function tokenOf(path, value) {
  if (isNumber(value)) numberOf(path, value);
  if (typeof value === "number") {
    const [digits, power] = value.toExponential().split("e");
    if (power < -4 || power >= 16) return `${digits}e${power[0]}${power.slice(1).padStart(2, "0")}`;
    return Object.is(value, -0) ? "-0" : String(value);
  }
  const text = String(value);
  if (/^(true|false)$/i.test(text)) return text.toLowerCase();
  return /^-?(0|[1-9]\d*)\.0$/.test(text) ? text.slice(0, -2) : text;
}

const INDEX_KEYS = ["indices", "indexes", "index", "idx", "ids", "keys"];
const VALUE_KEYS = ["values", "value", "vals", "val", "data", "weights"];
const PAIRS = /^\{?([^\s:,{}"]+:[^\s:,{}"]+(?![^\s,{}])[\s,]*)*(\}(\/\d+)?)?$/;

// S1 to S6
function vectorEntries(path, vector) {
  const refuse = () => {
    throw new RecordError("bad_number", `${JSON.stringify(path)} is not indices and values`);
  };
  const member = (object, keys) => object.get(keys.find((key) => object.has(key))) ?? null;
  const name = (given) => {
    const index = Array.isArray(given) && given.length === 1 ? given[0] : given;
    if (typeof index === "string") return index;
    return typeof index === "bigint" || Number.isInteger(index) ? String(BigInt(index)) : refuse();
  };
  const paired = (indices, values) => {
    if (![indices, values].every(Array.isArray) || indices.length !== values.length) refuse();
    const entries = new Map(indices.map((index, at) => [name(index), values[at]]));
    return entries.size === indices.length && !values.some(isNested) ? entries : refuse();
  };
  if (typeof vector === "string" && PAIRS.test(vector.trim())) {
    vector = (vector.match(/[^\s:,{}]+:[^\s:,{}]+/g) ?? []).map((pair) => pair.split(":"));
  } else if (typeof vector === "string") {
    vector = attempt(() => decode(vector.replaceAll("(", "[").replaceAll(")", "]")), refuse);
  }
  if (vector instanceof Map) {
    const indices = member(vector, INDEX_KEYS), values = member(vector, VALUE_KEYS);
    if (indices !== null) return paired(indices, values ?? []);
    if (Array.isArray(values)) return values;
    const entries = [...vector].filter(([key]) => key !== "type" && key !== "size");
    return entries.some(([, value]) => isNested(value)) ? refuse() : new Map(entries);
  }
  if (!Array.isArray(vector)) refuse();
  if (!vector.some(isNested)) return vector;
  const isSize = isNumber(vector[0]) || typeof vector[0] === "boolean";
  if (vector.length === 3 && isSize) return paired(vector[1], vector[2]);
  if (vector.every((item) => item instanceof Map)) {
    vector = vector.map((item) => [member(item, INDEX_KEYS), member(item, VALUE_KEYS)]);
  }
  if (!vector.every((item) => Array.isArray(item) && item.length === 2)) refuse();
  return paired(vector.map((item) => item[0]), vector.map((item) => item[1]));
}

function attempt(work, otherwise) {
  try {
    return work();
  } catch (error) {
    return otherwise(error);
  }
}

const SCALAR = /"[^"\\]*(?:\\.[^"\\]*)*"?|NaN|-?Infinity|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/gs;

// D1 to D5. JSON.parse would round long ids, refuse NaN and reorder keys such as "0". So it is
// handed each string with an s in front, and each number as a string with an n.
function decode(message) {
  const bytes = typeof message === "string" ? new TextEncoder().encode(message) : message;
  if (bytes.length > MAX_BYTES) throw tooLarge("bytes");
  const start = bytes[0] === 0 ? 5 : 0;
  const marked = (scalar) => {
    if (scalar[0] !== '"') return `"n${scalar}"`;
    if (scalar.includes("\\u") && /\p{Cs}/u.test(JSON.parse(scalar))) throw new Error("a lone surrogate");
    return `"s${scalar.slice(1)}`;
  };
  const refuse = () => {
    throw new RecordError("undecodable", "the message is not valid UTF-8 JSON");
  };
  const unmarked = (text) => {
    const rest = text.slice(1);
    if (text[0] === "s") return rest;
    if (!/^-?\d+$/.test(rest)) return Number(rest);
    return Number.isSafeInteger(Number(rest)) ? Number(rest) + 0 : BigInt(rest);
  };
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: start > 0 });
  const parse = () => JSON.parse(decoder.decode(bytes.subarray(start)).replace(SCALAR, marked));
  return withMaps(attempt(parse, refuse), unmarked, (key) => (key[0] === "s" ? key.slice(1) : refuse()));
}

/** Objects become Maps, in which any key is safe. */
function withMaps(given, ofText = String, ofKey = String, depth = 1) {
  const value = (typeof given?.toJSON === "function" ? given.toJSON() : given) ?? null;
  if (typeof value === "string") return ofText(value);
  if (typeof value !== "object" || value === null) return value;
  if (depth > MAX_DEPTH) throw tooLarge("levels");
  const inner = (item) => withMaps(item, ofText, ofKey, depth + 1);
  if (Symbol.iterator in value && !(value instanceof Map)) return Array.from(value, inner);
  const members = value instanceof Map ? [...value] : Object.entries(value);
  return new Map(members.map(([key, item]) => [ofKey(key), inner(item)]));
}

// W2
function decodeInner(path, text) {
  const refuse = () => {
    throw new RecordError("undecodable", `${JSON.stringify(path)} is neither JSON nor JSON in base64`);
  };
  const fromBase64 = () => {
    const letters = text.replace(/[ \t-\r]/g, "").replace(/(?<!=)=+$/, "");
    const bytes = atob(letters.replaceAll("-", "+").replaceAll("_", "/"));
    return decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
  };
  return attempt(() => decode(text), (error) => {
    if (error.reason !== "undecodable") throw error;
    return attempt(fromBase64, refuse);
  });
}
