// Keeps the headline, the current view and the history up to date.

import { ask, explain, repeat } from "./api.js";
import { auditView } from "./audit.js";
import { badge, byId, h, show } from "./dom.js";
import { refreshHistory } from "./history.js";
import { jobsView } from "./jobs.js";
import { overviewView } from "./overview.js";
import { here, link } from "./place.js";
import { showRanges } from "./ranges.js";
import { settingsView } from "./settings.js";
import { topologyView } from "./topology.js";
import { clock, secondsOf } from "./units.js";

const OVERVIEW_MS = 500; // with a sample each second, a fault is on the screen within two
const SILENCE_MS = 3000;

/**
 * @typedef {object} View
 * @property {string} title
 * @property {number} periodMs
 * @property {(overview: Overview) => Promise<import("./dom.js").Child[]>} render
 */

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ["overview", overviewView],
  ["jobs", jobsView],
  ["settings", settingsView],
  ["topology", topologyView],
  ["audit", auditView],
]);

/** @type {Overview | undefined} */
let latest;

function currentView() {
  return VIEWS.get(here().view) ?? overviewView;
}

function isStale() {
  return document.body.classList.contains("stale");
}

/** @param {string} trouble why there is no fresh overview, or "" */
function showHeadline(trouble) {
  const name = latest?.node ?? "gpukeel";
  const verdict = trouble || !latest ? "no data" : latest.verdict;
  const facts = latest && [
    `${latest.gpus.length} × ${latest.model ?? "GPU"}`,
    latest.driver && `driver ${latest.driver}`,
    `${clock(secondsOf(latest.time))} UTC`,
  ];

  document.title = `${verdict.toUpperCase()} ${name} · gpukeel`;
  document.body.classList.toggle("stale", trouble !== "");
  show(
    byId("headline"),
    h("span", { role: "status" }, badge(trouble ? "unknown" : verdict, verdict)),
    h("h1", {}, name, !trouble && latest?.advice && `: drain, then ${latest.advice}`),
    h("span.faint", {}, facts?.filter(Boolean).join(" · ")),
  );
  const age = latest ? ` All that is below is from ${clock(secondsOf(latest.time))} UTC.` : "";
  show(byId("trouble"), trouble && `Connection lost: ${trouble}.${age} Trying again.`);
  byId("trouble").hidden = !trouble;
}

function showNavigation() {
  const links = [...VIEWS].map(([name, view]) =>
    h(
      "a",
      { href: link({ view: name }), "aria-current": view === currentView() ? "page" : undefined },
      view.title,
    ),
  );
  show(byId("views"), ...links);
  byId("history").hidden = currentView() !== overviewView;
}

/** @param {View} view */
async function refreshView(view) {
  if (!latest || view !== currentView()) return view.periodMs;
  const content = await view.render(latest).catch((/** @type {unknown} */ error) => {
    if (isStale()) return null;
    return [h("p.note", {}, `${view.title} cannot be shown: ${explain(error)}.`)];
  });

  if (content && view === currentView()) show(byId("view"), ...content);
  return view.periodMs;
}

// Each has a loop of its own, so that one which waits for the driver holds up no other.
const redraws = new Map([...VIEWS.values()].map((view) => [view, repeat(() => refreshView(view))]));

function redrawView() {
  redraws.get(currentView())?.();
}

const redrawHistory = repeat(async () =>
  latest && currentView() === overviewView ? refreshHistory(latest) : OVERVIEW_MS,
);

function redrawAll() {
  showNavigation();
  redrawView();
  redrawHistory();
}

/** @param {Overview} [overview] */
function gist(overview) {
  return JSON.stringify(overview, (key, value) => (key === "time" ? undefined : value));
}

async function refreshOverview() {
  const resumes = !latest || isStale();
  const before = gist(latest);
  let trouble = "";

  try {
    latest = await ask("overview", { report: "brief" }, SILENCE_MS);
  } catch (error) {
    trouble = explain(error);
  }
  showHeadline(trouble);
  if (!latest || trouble) return 2 * OVERVIEW_MS;
  showRanges(secondsOf(latest.time));
  if (resumes) redrawAll();
  else if (currentView() === overviewView && gist(latest) !== before) redrawView();
  return OVERVIEW_MS;
}

/** The button steps through the system's choice, light and dark. */
function offerThemes() {
  const themes = ["auto", "light", "dark"];
  const button = byId("theme");
  let theme = themes.find((name) => name === localStorage.getItem("theme")) ?? "auto";

  function apply() {
    document.documentElement.dataset.theme = theme;
    button.textContent = `Theme: ${theme}`;
  }

  button.addEventListener("click", () => {
    theme = themes[(themes.indexOf(theme) + 1) % themes.length];
    localStorage.setItem("theme", theme);
    apply();
  });
  apply();
}

addEventListener("hashchange", () => {
  if (latest) showRanges(secondsOf(latest.time));
  redrawAll();
});
showNavigation();
repeat(refreshOverview);
offerThemes();
