// Asks the daemon for news once a second, and keeps the history that it has sent.

import { drawCalibration, drawDelays, drawHistory, drawLanes } from "./charts.js";
import { age, showPanels, showVerdict } from "./panels.js";

const FINE_SECONDS = 900;
const KEPT_SECONDS = 86400;
const RATE_SECONDS = 3;
const MATCH_EVENTS = 1000;
const range = document.getElementById("range");
const login = document.getElementById("login");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let history = [];
let latest = null;
let heardAt = null;

// Over the last events. Counts that fall mark a restart of the daemon.
function matchRate({ matched, closed }) {
  const before = history.findLast((old) => closed - old.closed >= MATCH_EVENTS || old.closed > closed);
  return before?.closed < closed ? (matched - before.matched) / (closed - before.closed) : matched / closed;
}

function remember(points, now) {
  for (const point of points) {
    const before = history.findLast((old) => point.time - old.time >= RATE_SECONDS) ?? history[0];
    const learned = before ? point.learned - before.learned : -1;
    point.rate = learned >= 0 ? learned / (point.time - before.time) : null;
    if (point.closed) point.match_rate = matchRate(point);
    point.serial = (history.at(-1)?.serial ?? 0) + 1;
    history.push(point);
  }
  const minute = (point) => Math.floor(point?.time / 60);
  history = history.filter((point, at, all) => now - point.time < FINE_SECONDS
    || (now - point.time < KEPT_SECONDS && minute(point) !== minute(all[at - 1])));
}

function render() {
  if (!latest) return;
  showPanels(latest, history.at(-1)?.rate);
  drawHistory(history.filter((point) => latest.time - point.time <= range.value), latest.drifts, latest.join);
  if (latest.join) drawDelays(latest.join.delays);
  drawLanes(latest.lanes, latest.floor);
  drawCalibration(latest.quality.calibration.published);
}

async function fetchStatus() {
  const token = sessionStorage.getItem("token");
  const reply = await fetch(`static/status.json?since=${history.at(-1)?.time ?? 0}`, {
    // A header holds bytes, one to a character.
    headers: token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(5000),
  });
  if (reply.status === 401) return null;
  if (!reply.ok) throw new Error(reply.statusText);
  return reply.json();
}

async function refresh() {
  const status = await fetchStatus().catch(() => undefined);
  document.body.classList.toggle("stale", !status);
  login.hidden = status !== null;
  if (status === null) {
    const detail = sessionStorage.getItem("token") ? "That token was refused." : "Enter the value of http.token.";
    showVerdict({ level: "neutral", headline: "This daemon needs its token", detail });
    return;
  }
  setTimeout(refreshWhenSeen, 1000);
  if (status) {
    [latest, heardAt] = [status, Date.now()];
    remember(status.history, status.time);
    render();
  } else {
    const when = heardAt ? `The figures below are from ${age((Date.now() - heardAt) / 1000)}. ` : "";
    showVerdict({ level: "bad", headline: "The daemon is not answering", detail: `${when}This page keeps trying.` });
  }
}

function refreshWhenSeen() {
  if (document.hidden) document.addEventListener("visibilitychange", refreshWhenSeen, { once: true });
  else refresh();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  if (!document.body.classList.contains("stale")) render();
}

document.getElementById("theme").addEventListener("click", () => {
  localStorage.setItem("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
});
login.addEventListener("submit", (event) => {
  event.preventDefault();
  login.hidden = true;
  sessionStorage.setItem("token", document.getElementById("token").value.trim());
  refresh();
});
prefersDark.addEventListener("change", applyTheme);
range.addEventListener("change", render);
applyTheme();
refresh();
