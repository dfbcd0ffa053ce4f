// Fetches the range that is being looked at. While it is live, only the newest steps are asked for.

import { ask, explain, Refusal } from "./api.js";
import { drawCharts, SIGNALS } from "./charts.js";
import { byId, show } from "./dom.js";
import { here, rangeOf, spanText } from "./place.js";
import { secondsOf } from "./units.js";

const POINTS = 450;
const POINTS_OF_ALL_GPUS = 12000; // keeps a rack's worth within the limit of one answer
const STEPS_ASKED_AGAIN = 2; // the last ones were still filling
const PERIOD_MOST_MS = 15000;

/** @type {{range: string, reply: HistoryReply} | undefined} */
let kept;

/**
 * @param {HistoryReply} old
 * @param {HistoryReply} tail on the same grid, and starting inside `old`
 * @param {number} since
 * @returns {HistoryReply}
 */
function join(old, tail, since) {
  const end = old.times.indexOf(tail.times[0]);
  const start = old.times.findIndex((time) => time + old.step_seconds > since);
  /** @param {Series} series */
  const keyOf = (series) => `${series.signal} ${series.uuid}`;
  const [before, after] = [old, tail].map((reply) => Map.groupBy(reply.series, keyOf));
  /** @type {(key: string, column: "mean" | "min" | "max") => Figure[]} */
  const joined = (key, column) => [
    ...(before.get(key)?.[0][column] ?? old.times.map(() => null)).slice(start, end),
    ...(after.get(key)?.[0][column] ?? tail.times.map(() => null)),
  ];

  return {
    step_seconds: old.step_seconds,
    times: [...old.times.slice(start, end), ...tail.times],
    series: [...new Map([...before, ...after])].map(([key, [series]]) => ({
      ...series,
      mean: joined(key, "mean"),
      min: joined(key, "min"),
      max: joined(key, "max"),
    })),
  };
}

/**
 * Nothing if the kept steps cannot be extended, as after a long sleep or a step of the clock.
 * @param {HistoryReply} old
 * @param {number} span
 * @param {number} now
 */
async function extend(old, span, now) {
  const step = old.step_seconds;
  const from = old.times.at(-1 - STEPS_ASKED_AGAIN);
  if (from === undefined || from >= now || now - from > span / 2) return undefined;

  /** @type {HistoryReply} */
  const tail = await ask("history", { signals: SIGNALS, since: String(from), step: `${step}s` });
  const end = tail.times[tail.times.length - 1];
  return tail.step_seconds === step ? join(old, tail, end - span) : undefined;
}

/**
 * @param {import("./place.js").Place} place
 * @param {Overview} overview
 */
async function fetchSteps(place, overview) {
  const range = JSON.stringify(rangeOf(place));
  const old = kept?.range === range ? kept.reply : undefined;
  const now = secondsOf(overview.time);
  const points = String(Math.min(POINTS, Math.floor(POINTS_OF_ALL_GPUS / overview.gpus.length)));
  const usable = old && (place.until === null ? await extend(old, place.span, now) : old);

  /** @type {HistoryReply} */
  const reply = usable ?? (await ask("history", { signals: SIGNALS, points, ...rangeOf(place) }));
  kept = { range, reply };
  return reply;
}

/** @param {string} text */
function note(text) {
  show(byId("history-note"), text);
  byId("history-note").hidden = !text;
}

/**
 * @param {Overview} overview
 * @returns {Promise<number>} the milliseconds until there is something new
 */
export async function refreshHistory(overview) {
  const place = here();
  /** @type {[HistoryReply, Timeline]} */
  let replies;

  try {
    replies = await Promise.all([fetchSteps(place, overview), ask("timeline", rangeOf(place))]);
  } catch (error) {
    kept = undefined;
    if (error instanceof Refusal) note(`The charts are not up to date: ${explain(error)}.`);
    return 2000;
  }
  const [steps, timeline] = replies;
  note(
    !("Dygraph" in globalThis)
      ? "There are no charts, because this agent was built without dygraphs."
      : steps.series.length === 0
        ? "Nothing was recorded in this range."
        : "",
  );
  drawCharts(steps, timeline, overview);
  byId("charts").dataset.drawn = spanText(place.span);
  return place.until ? PERIOD_MOST_MS : Math.min(steps.step_seconds * 1000, PERIOD_MOST_MS);
}
