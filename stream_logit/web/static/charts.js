// The charts. No text from a record ever reaches Plotly, which would read it as markup.

import { LEADS } from "./panels.js";
import { isoTime } from "./text.js";

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const MOST_POINTS = 450;
// As many digits as the ticks need, so that no two read alike.
const PERCENT = ".6~%";
const UNJUDGED = "No published model has been judged yet";
const NO_WINDOW = "No window has closed yet";

function draw(id, traces, { x = {}, y = {}, empty, ...extra }) {
  const element = document.getElementById(id);
  const filled = traces.some((trace) => !trace.meta && trace.y.some((value) => value != null));
  if (!filled) {
    element.dataset.empty = empty;
    return;
  }
  delete element.dataset.empty;
  const axis = { gridcolor: color("line"), zeroline: false, fixedrange: true, automargin: true };
  const layout = {
    margin: { l: 8, r: 8, t: 34, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "Inter, system-ui, sans-serif", size: 11, color: color("quiet") },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    showlegend: true,
    hovermode: "x unified",
    hoverlabel: { bgcolor: color("card"), bordercolor: color("line"), font: { color: color("text") } },
    xaxis: { ...axis, showgrid: false, ...x },
    yaxis: { ...axis, ...y },
    ...extra,
  };
  Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
}

// Some of the points, and an empty one in each gap, where no line may be drawn.
function thinned(points) {
  const stride = Math.ceil(points.length / MOST_POINTS);
  return points.flatMap((point, at) => {
    if (point.followsGap) return at ? [{ time: point.time }, point] : [point];
    return at === points.length - 1 || points[at + 1].followsGap || point.serial % stride === 0 ? [point] : [];
  });
}

export function drawHistory(points, { drifts, marks, join, shards, quality: { lead } }) {
  const shown = thinned(points);
  const times = shown.map((point) => isoTime(point.time));
  const line = (key, name, hue, style = {}, more = {}) => ({
    x: times,
    y: shown.map((point) => point[key] ?? null),
    name,
    mode: "lines",
    line: { color: color(hue), width: 1.5, ...style },
    ...more,
  });
  const upright = (events, name, hue, dash) => events.filter(({ time }) => time >= points[0]?.time).map(({ time }, at) => ({
    type: "line",
    x0: isoTime(time),
    x1: isoTime(time),
    yref: "paper",
    y0: 0,
    y1: 1,
    name,
    showlegend: at === 0,
    line: { color: color(hue), width: 1.5, dash },
  }));
  const shapes = [
    ...upright(drifts, "Drift", "drift", "dot"),
    ...upright(marks.filter(({ kind }) => kind === "rollback"), "Rollback", "bad", "solid"),
    ...upright(marks.filter(({ kind }) => kind === "breaker"), "Breaker", "bad", "dash"),
    ...upright(marks.filter(({ kind }) => kind.endsWith("pin")), "Pin, unpin", "text", "dashdot"),
    ...upright(marks.filter(({ kind }) => kind === "accept"), "Accept", "text", "dash"),
    ...upright(marks.filter(({ kind }) => kind === "promote"), "Promotion", "text", "solid"),
  ];
  const span = points.length ? points.at(-1).time - points[0].time : 0;
  const x = { type: "date", nticks: 5, tickformat: span > 1200 ? "%H:%M" : "%H:%M:%S", hoverformat: "%b %e, %H:%M:%S UTC", title: { text: "UTC", standoff: 4 } };
  const empty = join ? NO_WINDOW : "No records yet";
  const live = (key) => (join ? line(key, "Live (flatters)", "live", { dash: "dot" }) : line(key, "Live", "live"));

  const { guess } = LEADS[lead];
  draw("lead-chart", [
    line(`published_${lead}`, "Published", "published", { width: 2.5 }, { zorder: 2 }),
    live(`live_${lead}`),
    guess && line(`baseline_${guess}`, "Guessing", "baseline", { dash: "dash" }),
    lead === "accuracy" && line("baseline_previous_label", "Previous label", "baseline", { width: 1 }, { opacity: 0.6 }),
  ].filter(Boolean), { x, y: guess ? { tickformat: PERCENT, hoverformat: ".2%" } : { hoverformat: ".3f" }, shapes, empty });
  draw("loss-chart", [
    line("published_log_loss", "Published", "published", { width: 2.5 }, { zorder: 2 }),
    live("live_log_loss"),
    line("baseline_log_loss", "Guessing", "baseline", { dash: "dash" }),
  ], { x, y: { rangemode: "tozero", hoverformat: ".3r" }, shapes, empty });
  draw("ratio-chart", [
    line("published_calibration_ratio", "Published", "published", { width: 2.5 }),
    { ...line(null, "Perfect", "baseline", { width: 1, dash: "dash" }), y: shown.map(() => 1), meta: "guide", hoverinfo: "skip" },
  ], { x, y: { rangemode: "tozero", hoverformat: ".2f" }, shapes, empty: UNJUDGED });
  draw("step-chart", [
    line("floor", "Floor in effect", "live", { shape: "hv", width: 2.5 }),
    line("alpha", "Alpha", "baseline", { shape: "hv", width: 1 }),
  ], { x: { ...x, nticks: 4 }, y: { type: "log", dtick: 1, tickformat: "~g", hoverformat: ".3~g" }, shapes, empty: shards.owned.length ? empty : "Not learning here" });
  if (join) {
    draw("match-chart", [line("match_rate", "Matched", "published", { width: 2.5 })], {
      x, y: { rangemode: "tozero", tickformat: PERCENT, hoverformat: ".2%" }, shapes, empty,
    });
  }

  const mostLag = Math.max(10, ...shown.map((point) => point.lag ?? 0));
  draw("flow-chart", [
    line("rate", "Records a second", "published"),
    line("lag", "Lag, right axis", "drift", {}, { yaxis: "y2" }),
  ], {
    x: { ...x, nticks: 4 },
    y: { rangemode: "tozero", hoverformat: ",.0f" },
    yaxis2: { overlaying: "y", side: "right", range: [0, 1.1 * mostLag], showgrid: false, zeroline: false, fixedrange: true, automargin: true, tickmode: "auto", hoverformat: ",.0f" },
    empty,
  });
}

function bound(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([s]) => seconds % s === 0) ?? [1, "s"];
  return `${seconds / size} ${unit}`;
}

export function drawDelays(delays) {
  const total = delays.reduce((sum, [, count]) => sum + count, 0);
  const shown = total ? delays.slice(delays.findIndex(([, count]) => count)) : [];
  draw("delay-chart", [{
    type: "bar",
    name: "Labels",
    x: shown.map(([seconds]) => `≤ ${bound(seconds)}`),
    y: shown.map(([, count]) => count / total),
    marker: { color: color("published"), cornerradius: 3 },
  }], { x: { type: "category" }, y: { tickformat: ".0%", hoverformat: ".1%" }, empty: "No label has matched an event yet" });
}

export function drawLanes({ lanes, floor, shards }) {
  const floors = lanes.filter((lane) => /^\d/.test(lane.name));
  const others = lanes.filter((lane) => !floors.includes(lane));
  const bars = (key, name, hue) => ({
    type: "bar",
    name,
    x: lanes.length ? [...floors.map((lane) => lane.name), "per feature"] : [],
    y: lanes.length ? [...floors.map((lane) => lane[key]), others.reduce((sum, lane) => sum + lane[key], 0)] : [],
    marker: { color: color(hue), cornerradius: 3 },
  });
  draw("lanes-chart", [bars("published_share", "Published", "published"), bars("live_share", "Live", "live")], {
    x: { type: "category", tickangle: -35 },
    y: { range: [0, 1], tickformat: ".0%" },
    empty: floor != null ? `The floor is fixed at ${floor}` : shards.owned.length ? "No records yet" : "Not learning here",
  });
}

const HUES = ["published", "live", "drift", "bad"];

// A challenger's name has only letters, digits, hyphens and underscores.
export function drawDifferences(models) {
  draw("difference-chart", models.slice(1).map(({ name, course }, at) => ({
    x: course.map(([records]) => records),
    y: course.map(([, share]) => share),
    name,
    mode: "lines+markers",
    line: { color: color(HUES[at % HUES.length]), width: 2, dash: at < HUES.length ? "solid" : "dot" },
  })), {
    x: { title: { text: "records compared", standoff: 6 }, hoverformat: ",d" },
    y: { rangemode: "tozero", zeroline: true, zerolinecolor: color("baseline"), tickformat: PERCENT, hoverformat: "+.1%" },
    empty: "No records have been compared yet",
  });
}

export function drawCalibration(bins) {
  const top = Math.min(1, 1.1 * Math.max(0.001, ...bins.flatMap((bin) => bin.slice(0, 2))));
  const axis = (text) => ({ title: { text, standoff: 6 }, range: [-0.03 * top, 1.03 * top], tickformat: PERCENT, hoverformat: ".2%" });
  draw("calibration-chart", [
    { x: bins.map((bin) => bin[0]), y: bins.map((bin) => bin[1]), name: "Tenths of the records", mode: "lines+markers", line: { color: color("published"), width: 2 } },
    { x: [0, top], y: [0, top], name: "Perfect", meta: "guide", mode: "lines", hoverinfo: "skip", line: { color: color("baseline"), width: 1, dash: "dash" } },
  ], { x: axis("predicted"), y: axis("actually positive"), hovermode: "closest", empty: UNJUDGED });
}

export function drawThresholds({ thresholds, lead, classes }) {
  const line = (column, name, hue) => ({
    x: thresholds.map((row) => row[0]), y: thresholds.map((row) => row[column]), name, mode: "lines", line: { color: color(hue), width: 2 },
  });
  const scale = lead === "average_precision" ? { type: "log", tickformat: "~g", nticks: 5 } : { range: [0, 1] };
  draw("thresholds-chart", [line(1, "Precision", "published"), line(2, "Recall", "live")], {
    x: { title: { text: "threshold", standoff: 6 }, hoverformat: ".3r", ...scale },
    y: { range: [0, 1.03], tickformat: PERCENT, hoverformat: ".1%" },
    empty: classes[0] && !classes[1] ? "No positives in the window" : UNJUDGED,
  });
}
