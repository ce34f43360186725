// Numbers in words, and elements whose text is only ever set as text.

export const byId = (id) => document.getElementById(id);
export const count = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const short = (value) => (value >= 1e6 ? compact.format(value) : count(value));
export const decimal = (value) => (value == null ? "–" : value.toFixed(value > 0 && value < 0.1 ? 4 : 3));

// Near 0% and 100% a tenth of a point hides the difference.
export function percent(value) {
  if (value == null) return "–";
  const edge = Math.min(value, 1 - value);
  return `${(100 * value).toFixed(edge > 0 && edge < 0.01 ? 2 : 1)}%`;
}

export function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

// In UTC, as in the daemon's sentences, its log and its commands.
export const isoTime = (seconds) => new Date(seconds * 1000).toISOString().slice(0, -1);
export const moment = (seconds) => `${isoTime(seconds).slice(0, 19).replace("T", " ")} UTC`;

export const age = (seconds) => `${span(seconds)} ago`;

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const QUOTED = /((?<![\p{L}\d])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))/u;

// What a sentence quotes may run from right to left, and must not drag its neighbours along.
export const sentence = (text) => text.split(QUOTED).map((part, at) => (at % 2 ? element("bdi", part) : part));

// Left alone while unchanged, so that a selection and a scroll position survive.
export function fill(id, children, empty) {
  const holder = byId(id);
  if (children.length || !empty) delete holder.dataset.empty;
  else holder.dataset.empty = empty;
  const unchanged = children.length === holder.children.length
    && children.every((child, at) => child.isEqualNode(holder.children[at]));
  if (!unchanged) holder.replaceChildren(...children);
}

export function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}
