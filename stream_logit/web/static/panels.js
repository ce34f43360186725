// Everything but the charts.

import { age, byId, count, decimal, element, fill, moment, percent, say, sentence, short, span } from "./text.js";

// By the measure that suits the share of positives: its name, how it is shown, and what guessing gets.
export const LEADS = {
  accuracy: { name: "accuracy", show: percent, guess: "majority" },
  average_precision: { name: "average precision", show: percent, guess: "positive_rate" },
  auc: { name: "AUC", show: decimal },
};

function tile(id, value, note, level = "") {
  byId(id).textContent = value;
  byId(id).dataset.level = level;
  byId(`${id}-note`).textContent = note;
}

function showFact(id, fact) {
  byId(id).hidden = !fact;
  byId(id).dataset.level = fact?.level;
  say(`${id}-headline`, fact ? `${fact.headline}.` : "");
  say(`${id}-detail`, fact?.detail ?? "");
}

export function showVerdict({ level, headline, detail }, also, further) {
  byId("verdict").dataset.level = level;
  say("headline", headline);
  say("detail", detail);
  showFact("also", also);
  showFact("further", further);
}

function showVersion({ published, time, pin, isTripped, isLoading }) {
  if (!published) return tile("version", "–", isLoading ? "not known yet" : "none yet");
  const since = age(time - published.time);
  if (pin) {
    const copy = pin === published.version ? "" : `, a copy of version ${count(pin)}`;
    return tile("version", count(published.version), `pinned${copy}; ${since}`, "warning");
  }
  if (isTripped) return tile("version", count(published.version), `held by the breaker; ${since}`, "bad");
  return tile("version", count(published.version), published.isUnchanged ? `${since}, and barely changed since` : since, "");
}

function showTiles(status, rate) {
  const { records, quality: { measures, baselines, lead, classes } } = status;
  const { name, show, guess } = LEADS[lead];
  const { [lead]: value, log_loss: loss } = measures.published;
  const lastDrift = status.drifts.at(-1);
  const waiting = status.isLoading ? "not known yet" : "not judged yet";
  // The verdict may rest on other records than the window, and then must not contradict the tile.
  const agreeing = ["warning", loss < baselines.log_loss ? "good" : "bad"];
  const level = loss != null && agreeing.includes(status.qualityLevel) ? status.qualityLevel : "";
  say("lead-title", `Published ${name}`);
  say("lead-chart-title", name[0].toUpperCase() + name.slice(1));
  say("window", classes[0] + classes[1] ? `over the last ${count(classes[0] + classes[1])} records, ${count(classes[1])} positive` : "");
  tile("lead", show(value), value == null ? waiting : `guessing gets ${show(baselines[guess] ?? 0.5)}`);
  tile("loss", decimal(loss), loss == null ? waiting : `guessing gets ${decimal(baselines.log_loss)}`, level);
  showVersion(status);
  tile("drift", count(status.driftCount), lastDrift ? `last ${age(status.time - lastDrift.time)}` : "none seen");
  const noLag = status.shards.owned.length ? "lag unknown" : "not learning here";
  const overdue = status.join?.now?.overdue;
  const behind = status.lag == null ? noLag : `${short(status.lag)} behind`;
  tile("rate", short(rate), overdue ? `${short(overdue)} overdue` : behind);
  tile("learned", short(records && (records.learned ?? 0)), records ? `${short(records.rejected ?? 0)} rejected` : "not known yet");
}

function closing({ now, window, grace }, time) {
  if (!now) return ["–", "not known yet"];
  if (now.next_close == null) return ["–", "no event is waiting"];
  const left = now.next_close - time;
  if (now.is_silent || now.is_full || now.overdue) {
    return ["on hold", left < 0 ? `${short(now.overdue)} events overdue, the first ${age(-left)}` : "", "bad"];
  }
  if (left >= 1) return [`in ${span(left)}`, `at ${moment(now.next_close)}`];
  return ["now", now.is_waiting ? `window ${window}, grace ${grace}` : "catching up on older events"];
}

function showJoin({ join, time, published, records }) {
  for (const part of document.querySelectorAll(".join")) part.hidden = !join;
  if (!join) return;
  const { events, labels, now } = join;
  const closed = events.matched + events.unmatched + events.skipped;
  const skipped = events.skipped ? `; ${short(events.skipped)} skipped` : "";
  const none = records?.learned ? "none counted yet" : "no window has closed";
  const known = Object.values(labels).reduce((sum, each) => sum + each);
  tile("matched", percent(closed ? events.matched / closed : null), closed ? `${short(events.matched)} of ${short(closed)} recent${skipped}` : none);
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

function showWeights(weights, isLoading) {
  const largest = Math.max(1e-12, ...weights.map(([, weight]) => Math.abs(weight)));
  fill("weights", weights.flatMap(([name, weight]) => {
    const label = element("bdi", name);
    const bar = element("i");
    const width = (50 * Math.abs(weight)) / largest;
    bar.style.width = `${width}%`;
    bar.style.marginLeft = `${weight < 0 ? 50 - width : 50}%`;
    bar.className = weight < 0 ? "negative" : "";
    return [label, element("div", bar), element("span", `${weight < 0 ? "−" : "+"}${Math.abs(weight).toFixed(2)}`)];
  }), isLoading ? "Not known yet" : "No model is published yet");
}

function showSlices({ slices, sliceCount, published }) {
  fill("slice-rows", slices.map((slice) => {
    const name = element("th", element("bdi", slice.field), " = ", element("bdi", slice.value));
    name.scope = "row";
    const figures = [short(slice.records), decimal(slice.log_loss), decimal(slice.baseline_log_loss), decimal(slice.auc), slice.calibration_ratio?.toFixed(2) ?? "–"];
    const row = element("tr", name, ...figures.map((figure) => element("td", figure)));
    row.lastChild.className = "wide";
    if (slice.is_bad) row.dataset.level = "bad";
    return row;
  }));
  byId("slices").hidden = !slices.length;
  const which = sliceCount > slices.length ? `the worst ${slices.length} of ${count(sliceCount)}` : "the worst first";
  say("slices-note", `published, ${which}`);
  const none = published ? "No field with few values has been scored yet" : "No published model has been judged yet";
  say("no-slices", slices.length ? "" : none);
}

const LEVELS = { better: "good" };

function showModels({ models }) {
  for (const part of document.querySelectorAll(".challengers")) part.hidden = !models.length;
  fill("model-rows", models.map((model) => {
    const row = element("tr", element("td", model.text), element("td", decimal(model.log_loss)));
    const level = model.failure ? "bad" : LEVELS[model.verdict];
    if (level) row.dataset.level = level;
    return row;
  }));
}

function showConfusion({ quality: { confusion, measures }, threshold, negativeSampleRate }) {
  const total = confusion.flat().reduce((sum, cell) => sum + cell);
  confusion.forEach((row, actual) => row.forEach((cell, predicted) => {
    const holder = byId(`cell-${actual}${predicted}`);
    holder.textContent = total ? short(cell) : "–";
    holder.style.setProperty("--share", total ? cell / total : 0);
  }));
  const { precision, recall, auc } = measures.published;
  say("confusion-note", `published, at threshold ${threshold}`);
  say("measures", `Precision ${percent(precision)} · Recall ${percent(recall)} · AUC ${decimal(auc)}`);
  const times = Number((1 / negativeSampleRate).toPrecision(3)).toLocaleString("en");
  say("weighting", negativeSampleRate < 1 ? `Each negative counts ${times} times, by model.negative_sample_rate.` : "");
}

const event = (time, text) => element("li", element("time", moment(time)), ...sentence(text));

function showEvents({ drifts, marks, reasons, rejections, shards, join, topic, readAgain }) {
  const ofShard = (shard) => (shards.of > 1 && shard != null ? `Shard ${shard}. ` : "");
  const newestFirst = [...drifts, ...marks].sort((one, other) => one.time - other.time).reverse();
  fill("drifts", newestFirst.map(({ time, shard, message }) => event(time, ofShard(shard) + message)), "None seen");
  const list = byId("drifts");
  say("drifts-note", list.scrollHeight > list.clientHeight ? `${count(newestFirst.length)} entries; scroll for older ones` : "");
  say("read-again", reasons.length ? readAgain : "");
  fill("reasons", reasons.map(([reason, n, meaning]) => element("li", element("b", `${count(n)} ${reason}`), `: ${meaning}.`)));
  fill("rejections", rejections.map((each) => {
    const place = `${join ? `${each.topic ?? topic}, partition` : "Partition"} ${each.partition}, offset ${each.offset}`;
    return event(each.time, `${place}${each.isHeld ? ", held back" : ""}: ${each.message}`);
  }), reasons.length ? undefined : "None");
}

export function showPanels(status, rate) {
  const { owned, of } = status.shards;
  document.title = `${status.name} · stream-logit`;
  say("name", status.name);
  say("source", `topic ${status.topic}${status.join ? `, labels from ${status.join.topic}` : ""}${of > 1 ? ` · ${owned.length} of ${of} shards here` : ""}`);
  fill("warnings", status.warnings.map((warning) => element("li", ...sentence(warning))));
  showTiles(status, rate);
  showJoin(status);
  showModels(status);
  showSlices(status);
  showWeights(status.published?.strongest ?? [], status.isLoading);
  showConfusion(status);
  showEvents(status);
}
