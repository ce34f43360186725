// Asks the daemon for news once a second, and keeps the history that it has sent.

import { drawCalibration, drawDelays, drawDifferences, drawHistory, drawLanes, drawThresholds } from "./charts.js";
import { showPanels, showVerdict } from "./panels.js";
import { age, byId } from "./text.js";

const FINE_SECONDS = 900;
const KEPT_SECONDS = 86400;
const [FINE_GAP_SECONDS, COARSE_GAP_SECONDS] = [5, 125];
const RATE_SECONDS = 3;
const range = byId("range");
const login = byId("login");
const tokenField = byId("token");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let history = [];
let latest = null;
let heardAt = null;
let nextRefresh = null;
let asked = 0;

function remember(points, now) {
  for (const point of points) {
    const last = history.at(-1);
    point.followsGap = !last || point.time - last.time > (now - last.time < FINE_SECONDS ? FINE_GAP_SECONDS : COARSE_GAP_SECONDS);
    const before = !point.followsGap && history.findLast((old) => point.time - old.time >= RATE_SECONDS || old.followsGap);
    const learned = before?.learned != null && point.learned != null ? point.learned - before.learned : -1;
    point.rate = learned >= 0 ? learned / (point.time - before.time) : null;
    point.serial = (last?.serial ?? 0) + 1;
    history.push(point);
  }
  const minute = (point) => Math.floor(point?.time / 60);
  history = history.filter((point, at, all) => now - point.time < FINE_SECONDS
    || (now - point.time < KEPT_SECONDS && (point.followsGap || minute(point) !== minute(all[at - 1]))));
}

// The verdict is not drawn here: only an answer from the daemon may set it.
function render() {
  if (!latest) return;
  showPanels(latest, history.at(-1)?.rate);
  drawHistory(history.filter((point) => latest.time - point.time <= range.value), latest);
  if (latest.join) drawDelays(latest.join.delays);
  if (latest.models.length) drawDifferences(latest.models);
  drawLanes(latest);
  drawCalibration(latest.quality.calibration);
  drawThresholds(latest.quality);
}

// The status, or the HTTP code that came instead. Until a checkpoint is read, older points may follow.
async function fetchStatus() {
  const token = sessionStorage.getItem("token") ?? "";
  const reply = await fetch(`static/status.json?since=${latest?.records ? history.at(-1)?.time ?? 0 : 0}`, {
    // A header holds bytes, one to a character.
    headers: { "Stream-Logit-Token": String.fromCharCode(...new TextEncoder().encode(token)) },
    cache: "no-store",
    signal: AbortSignal.timeout(5000),
  });
  return reply.ok ? reply.json() : reply.status;
}

function askForToken() {
  const isRefused = Boolean(sessionStorage.getItem("token"));
  const headline = isRefused ? "That token was refused" : "This daemon needs its token";
  showVerdict({ level: isRefused ? "bad" : "neutral", headline, detail: "Enter the value of http.token." });
  tokenField.setAttribute("aria-invalid", isRefused);
  if (login.hidden) {
    login.hidden = false;
    tokenField.focus();
  }
}

async function refresh() {
  clearTimeout(nextRefresh);
  const question = ++asked;
  const answer = await fetchStatus().catch(() => 0);
  if (question !== asked) return;
  nextRefresh = setTimeout(refreshWhenSeen, 1000);
  document.body.classList.toggle("stale", !answer.time);
  if (answer === 403) return askForToken();
  login.hidden = true;
  if (answer.time) {
    const wasSetBack = answer.time < history.at(-1)?.time;
    if (!latest?.records || wasSetBack) history = [];
    [latest, heardAt] = [answer, Date.now()];
    remember(answer.history, answer.time);
    showVerdict(answer.verdict, answer.also, answer.further);
    render();
  } else {
    const when = heardAt ? `The figures below are from ${age((Date.now() - heardAt) / 1000)}. ` : "";
    const cause = answer ? `The answer was HTTP ${answer}. ` : "";
    showVerdict({ level: "bad", headline: "The daemon is not answering", detail: `${cause}${when}This page keeps trying.` });
  }
}

function refreshWhenSeen() {
  if (document.hidden) document.addEventListener("visibilitychange", refreshWhenSeen, { once: true });
  else refresh();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  render();
}

byId("theme").addEventListener("click", () => {
  localStorage.setItem("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
});
login.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", tokenField.value.trim());
  tokenField.focus();
  tokenField.select();
  refresh();
});
prefersDark.addEventListener("change", applyTheme);
range.addEventListener("change", () => {
  localStorage.setItem("range", range.value);
  render();
});
range.value = localStorage.getItem("range") ?? range.value;
applyTheme();
refresh();
