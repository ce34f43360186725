// Everything but the charts. Text is only ever set as text.

const byId = (id) => document.getElementById(id);
const count = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const short = (value) => (value >= 1e6 ? compact.format(value) : count(value));
const percent = (value) => (value == null ? "–" : `${(100 * value).toFixed(1)}%`);
const decimal = (value) => (value == null ? "–" : value.toFixed(3));

function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

export const age = (seconds) => `${span(seconds)} ago`;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// Left alone while unchanged, so that a selection survives.
function fill(id, children, empty) {
  const holder = byId(id);
  if (children.length || !empty) delete holder.dataset.empty;
  else holder.dataset.empty = empty;
  const unchanged = children.length === holder.children.length
    && children.every((child, at) => child.isEqualNode(holder.children[at]));
  if (!unchanged) holder.replaceChildren(...children);
}

function tile(id, value, note, level = "") {
  byId(id).textContent = value;
  byId(id).dataset.level = level;
  byId(`${id}-note`).textContent = note;
}

export function showVerdict({ level, headline, detail }) {
  byId("verdict").dataset.level = level;
  if (byId("headline").textContent !== headline) byId("headline").textContent = headline;
  byId("detail").textContent = detail;
}

function showTiles(status, rate) {
  const { accuracy, log_loss: loss } = status.quality.measures.published;
  const { baselines } = status.quality;
  const { published, records } = status;
  const lastDrift = status.drifts.at(-1);
  const waiting = "not judged yet";
  const level = loss == null ? "" : loss < baselines.log_loss ? "good" : "bad";
  tile("accuracy", percent(accuracy), accuracy == null ? waiting : `guessing gets ${percent(baselines.majority)}`);
  tile("loss", decimal(loss), loss == null ? waiting : `guessing gets ${decimal(baselines.log_loss)}`, level);
  tile("version", count(published?.version), published ? age(status.time - published.time) : "none yet");
  tile("drift", count(status.driftCount), lastDrift ? `last ${age(status.time - lastDrift.time)}` : "none seen");
  tile("rate", short(rate), status.lag == null ? "no lag to show" : `${short(status.lag)} behind`);
  tile("learned", short(records.learned ?? 0), `${short(records.rejected ?? 0)} rejected, since start`);
}

function closing({ now, window, grace }, time) {
  if (!now) return ["–", "not joining here"];
  if (now.next_close == null) return ["–", "no event is waiting"];
  const left = now.next_close - time;
  if (now.is_silent || now.is_full) return ["on hold", left < 0 ? `due ${age(-left)}` : "", "bad"];
  if (left >= 1) return [`in ${span(left)}`, `at ${new Date(now.next_close * 1000).toLocaleString([], { hour12: false })}`];
  return ["now", now.is_waiting ? `window ${window}, grace ${grace}` : "catching up on older events"];
}

function showJoin({ join, time, published }) {
  for (const part of document.querySelectorAll(".join")) part.hidden = !join;
  if (!join) return;
  const { events, labels, now } = join;
  const closed = events.matched + events.unmatched;
  const known = Object.values(labels).reduce((sum, each) => sum + each);
  tile("matched", percent(closed ? events.matched / closed : null), closed ? `${short(events.matched)} of ${short(closed)}` : "no window has closed");
  byId("closing-title").textContent = `${closed || published ? "Next" : "First"} window closes`;
  tile("closing", ...closing(join, time));
  const rejected = labels.rejected ? `; ${short(labels.rejected)} rejected` : "";
  tile("held", short(now?.held), `limit ${short(join.maxLabels)}${rejected}`, now?.is_full ? "bad" : "");
  for (const outcome of ["late", "duplicate", "orphan"]) {
    tile(outcome, short(labels[outcome]), known ? `${percent(labels[outcome] / known)} of labels` : "none counted yet");
  }
  byId("flattery").textContent = "Go by the published figures: each event is scored by the version that was out when it happened. "
    + `The live ones flatter, since that model has also learned the ${join.window} before the event, whose labels were not all in.`;
}

function showWeights(weights) {
  const largest = Math.max(1e-12, ...weights.map(([, weight]) => Math.abs(weight)));
  fill("weights", weights.flatMap(([name, weight]) => {
    const label = element("bdi", name);
    label.title = name;
    const bar = element("i");
    const width = (50 * Math.abs(weight)) / largest;
    bar.style.width = `${width}%`;
    bar.style.marginLeft = `${weight < 0 ? 50 - width : 50}%`;
    bar.className = weight < 0 ? "negative" : "";
    return [label, element("div", bar), element("span", `${weight < 0 ? "−" : "+"}${Math.abs(weight).toFixed(2)}`)];
  }), "No model is published yet");
}

function showConfusion({ confusion, measures }) {
  const total = confusion.published.flat().reduce((sum, cell) => sum + cell);
  confusion.published.forEach((row, actual) => row.forEach((cell, predicted) => {
    const holder = byId(`cell-${actual}${predicted}`);
    holder.textContent = total ? count(cell) : "–";
    holder.style.setProperty("--share", total ? cell / total : 0);
  }));
  const { precision, recall, auc } = measures.published;
  byId("measures").textContent = `Precision ${percent(precision)} · Recall ${percent(recall)} · AUC ${decimal(auc)}`;
}

function event(time, text) {
  const clock = new Date(time * 1000).toLocaleTimeString([], { hour12: false });
  return element("li", element("time", clock), element("bdi", text));
}

export function showPanels(status, rate) {
  const { owned, of } = status.shards;
  document.title = `${status.name} · stream-logit`;
  byId("name").textContent = status.name;
  byId("source").textContent = `topic ${status.topic}${status.join ? `, labels from ${status.join.topic}` : ""}${of > 1 ? ` · ${owned.length} of ${of} shards here` : ""}`;
  document.querySelector(".window").textContent = `over the last ${count(status.quality.records)} records`;
  showVerdict(status.verdict);
  fill("warnings", status.warnings.map((warning) => element("li", warning)));
  showTiles(status, rate);
  showJoin(status);
  showWeights(status.published?.strongest ?? []);
  showConfusion(status.quality);
  fill("drifts", status.drifts.slice(-4).reverse().map((drift) => event(drift.time, drift.message)), "None seen");
  fill("reasons", Object.entries(status.reasons).map(([reason, n]) => element("span", `${reason} ${count(n)}`)));
  fill("rejections", status.rejections.slice(0, 5).map(({ time, topic, partition, offset, message }) => (
    event(time, `${status.join ? `${topic ?? status.topic}, partition` : "Partition"} ${partition}, offset ${offset}: ${message}`)
  )), "None");
}
