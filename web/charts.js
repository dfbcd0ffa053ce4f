// Which charts there are, and the cursor that they share.

import { aside, byId, h, show } from "./dom.js";
import { MARK_SHAPES } from "./paint.js";
import { here, link, linkAround } from "./place.js";
import { Plot } from "./plot.js";
import { ACTIVITY_SIGNALS, Scene } from "./scene.js";
import * as units from "./units.js";

/** @typedef {import("./plot.js").Line} Line */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {string | Record<string, string>} of one signal of all GPUs, or the host's by name
 * @property {units.Unit} unit
 * @property {number} least the axis reaches at least this far
 * @property {number} [base] the ticks are round in this unit
 */

/** @type {Chart[]} */
// prettier-ignore
const CHARTS = [
  { title: "Utilisation", of: "utilization_ratio", unit: units.percent, least: 1 },
  { title: "SM clock", of: "sm_clock_hertz", unit: units.megahertz, least: 1e9 },
  { title: "Power", of: "power_watts", unit: units.watts, least: 50 },
  { title: "Temperature", of: "temperature_celsius", unit: units.celsius, least: 60 },
  { title: "SM activity", of: "sm_active_ratio", unit: units.percent, least: 1 },
  { title: "Memory used", of: "memory_used_bytes", unit: units.gibibytes, least: 2 ** 32, base: 2 ** 30 },
  { title: "PCIe received", of: "pcie_receive_bytes_per_second", unit: units.bytesPerSecond, least: 1e6 },
  { title: "NVLink sent", of: "nvlink_transmit_bytes_per_second", unit: units.bytesPerSecond, least: 1e6 },
  { title: "Corrected ECC errors", of: "ecc_corrected_errors_total", unit: units.count, least: 4 },
  { title: "Host CPU", unit: units.percent, least: 1,
    of: { busy: "host_cpu_busy_ratio", "I/O wait": "host_cpu_io_wait_ratio" } },
  { title: "Host pressure", unit: units.percent, least: 0.2,
    of: { CPU: "host_cpu_pressure_ratio", "I/O": "host_io_pressure_ratio", memory: "host_memory_pressure_ratio" } },
  { title: "Host I/O", unit: units.bytesPerSecond, least: 1e6,
    of: { read: "host_disk_read_bytes_per_second", write: "host_disk_write_bytes_per_second", "net in": "host_network_receive_bytes_per_second" } },
];

export const SIGNALS = [
  ...CHARTS.flatMap(({ of }) => (typeof of === "string" ? of : Object.values(of))),
  ...ACTIVITY_SIGNALS,
].join();

const ACTIVITY_NAMES = {
  busy: "busy",
  capped: "at the power cap",
  idle: "idle",
  throttled: "throttled",
};
const ALIKE = 0.1; // GPUs within this share of each other have no odd one among them
const MARKS_LISTED = 100;

/** @type {Scene | undefined} */
let scene;
let now = 0;
/** @type {{time: number | null, dragStart: number | null}} */
let cursor = { time: null, dragStart: null };

/** @type {import("./plot.js").Pointing} */
const pointing = {
  point(time, dragStart) {
    cursor = { time, dragStart };
    showCursor();
  },
  zoom(since, until) {
    location.hash = link({ span: until - since, until: Math.min(until, now) });
  },
};

const lanes = new Plot("Activity", pointing);
const plots = CHARTS.map((chart) => new Plot(chart.title, pointing));

/**
 * @param {Chart} chart
 * @param {Scene} scene
 * @returns {Line[]}
 */
function linesOf({ of }, scene) {
  if (typeof of !== "string")
    return Object.entries(of).flatMap(([name, signal], hue) =>
      scene.seriesOf(signal).map((series) => ({ series, name, hue })),
    );

  /** @type {Line[]} */
  const lines = scene.seriesOf(of).map((series) => ({
    series,
    name: `GPU ${series.gpu}`,
    hue: (series.gpu ?? 0) % 8,
    layer: scene.chosen === null ? undefined : series.gpu === scene.chosen ? "front" : "back",
  }));
  return lines.reverse().sort((a, b) => Number(a.layer === "front") - Number(b.layer === "front"));
}

/**
 * From zero, with room under it for the marks.
 * @param {Chart} chart
 * @param {Line[]} lines
 */
function scaleOf({ unit, least, base = 1 }, lines) {
  const peaks = lines.map(({ series, layer }) =>
    Math.max(...series[layer === "front" ? "max" : "mean"].map(Number)),
  );
  const most = Math.max(least, ...peaks) / base;
  const decade = 10 ** Math.floor(Math.log10(most / 4));
  const tick = ([1, 2, 2.5, 5].find((each) => each * decade * 4 >= most) ?? 10) * decade * base;
  const count = Math.ceil((most * base) / tick - 1e-9);
  const ticks = Array.from({ length: count + 1 }, (_, i) => ({
    v: i * tick,
    label: unit(i * tick),
  }));

  /** @type {[number, number]} */
  const range = [-0.12 * count * tick, 1.07 * count * tick];
  return { range, ticks };
}

/**
 * The GPU farthest from the median is named, so that nobody has to match colours.
 * @param {Chart} chart
 * @param {Line[]} lines
 * @param {number} step
 */
function readoutOf({ of, unit }, lines, step) {
  const values = lines.flatMap((line) => {
    const value = line.series.mean[step];
    return value === null ? [] : [{ ...line, value, text: unit(value) }];
  });
  /** @param {(typeof values)[number]} each */
  const named = ({ name, hue, text }) => h(`span.key.line${hue}`, {}, `${name} `, h("b", {}, text));

  if (values.length === 0) return [h("span.faint", {}, "no data")];
  if (typeof of !== "string") return values.map(named);

  const others = values.filter((each) => each.layer !== "front").sort((a, b) => a.value - b.value);
  const front = values.filter((each) => each.layer === "front").map(named);
  if (others.length < 2) return [...front, ...others.map(named)];

  const [low, middle, high] = [0, others.length >> 1, others.length - 1].map((i) => others[i]);
  const pack = units.between(low.text, high.text);
  if (low.layer) return [...front, h("span.faint", {}, `others ${pack}`)];
  if (high.value - low.value <= ALIKE * high.value)
    return [h("span", {}, "all ", h("b", {}, pack))];

  const oddOne = middle.value - low.value > high.value - middle.value ? low : high;
  return [named(oddOne), h("span.faint", {}, `median ${middle.text}`)];
}

/**
 * @param {Scene} scene
 * @param {number} step
 */
function activityAt(scene, step) {
  const groups = Map.groupBy(scene.lanes.keys(), (gpu) => scene.lanes[gpu][step]);
  const parts = [...groups].map(([activity, gpus]) =>
    h(
      "span",
      {},
      `GPU ${units.ranges(gpus)} `,
      h("b", {}, activity ? ACTIVITY_NAMES[activity] : "no data"),
    ),
  );
  return [h("span.moment", {}, units.clock(scene.times[step], now)), ...parts];
}

/**
 * Without a cursor the figures are the newest; the very last step may not have its sample yet.
 * @param {Scene} scene
 */
function stepOfCursor(scene) {
  const last = scene.times.length - 1;
  if (cursor.time !== null) return scene.stepAt(cursor.time);
  return scene.lanes.some((lane) => lane[last]) ? last : Math.max(last - 1, 0);
}

function showCursor() {
  if (!scene) return;
  const step = stepOfCursor(scene);

  lanes.point(cursor.time, cursor.dragStart, activityAt(scene, step));
  for (const [i, chart] of CHARTS.entries())
    plots[i].point(cursor.time, cursor.dragStart, readoutOf(chart, linesOf(chart, scene), step));
}

/** @param {Timeline} timeline */
function listMarks({ marks, total }) {
  const { gpu: chosen, span } = here();
  const own = marks.filter(({ gpu }) => chosen === null || gpu === null || gpu === chosen);
  const items = own.slice(0, MARKS_LISTED).map(({ kind, time, text }) => {
    const at = units.secondsOf(time);
    return h(
      "li",
      {},
      h(`span.mark.${kind}`, { title: kind }, MARK_SHAPES[kind]),
      h("a", { href: linkAround(at, Math.min(span, 300), now) }, units.clock(at, now)),
      h("span", {}, text),
    );
  });
  const more = own.length - items.length + total - marks.length;

  show(
    byId("marks"),
    h("h2", {}, "Events"),
    items.length
      ? h("ol", {}, ...items)
      : aside("No Xid, incident, change of settings or driver load in this range."),
    more > 0 && aside(`${more} earlier ones are left out; zoom in to see them.`),
  );
}

/** @param {Scene} scene */
function drawLanes(scene) {
  const count = scene.lanes.length;
  const height = Math.min(Math.max(count * 14, 56), 360) + 14;
  const every = Math.ceil((count * 13) / height);
  const ticks = [...scene.lanes.keys()]
    .filter((gpu) => gpu % every === every >> 1)
    .map((gpu) => ({ v: -gpu - 0.25, label: `GPU ${gpu}` }));

  lanes.frame.style.height = `${height + 17}px`;
  lanes.draw(scene, [], { range: [(-count * height) / (height - 14), 0], ticks }, (painter) => {
    painter.lanes();
    painter.marks();
  });
}

/**
 * @param {Plot} plot
 * @param {Chart} chart
 * @param {Scene} scene
 */
function drawChart(plot, chart, scene) {
  const lines = linesOf(chart, scene);
  if (plot.element.hidden) return;

  plot.draw(scene, lines, scaleOf(chart, lines), (painter, y) => {
    painter.backdrop();
    for (const { series, hue, layer } of lines)
      if (layer === "front") painter.spread(series, `line${hue}`, y);
    painter.marks();
  });
}

function mount() {
  const legend = Object.entries(ACTIVITY_NAMES).map(([name, words]) =>
    h(`span.swatch.${name}`, {}, words),
  );

  lanes.element.id = "lanes";
  lanes.element.append(h("div.legend.faint.small", {}, ...legend, h("span.swatch", {}, "no data")));
  byId("marks").before(lanes.element);
  byId("charts").append(...plots.map((plot) => plot.element));
}

/**
 * @param {HistoryReply} steps
 * @param {Timeline} timeline
 * @param {Overview} overview
 */
export function drawCharts(steps, timeline, overview) {
  now = units.secondsOf(overview.time);
  listMarks(timeline);
  if (!("Dygraph" in globalThis)) return;
  if (!scene) mount();
  scene = new Scene(steps, timeline.marks, overview.gpus.length, here().gpu);

  // All are laid out before any is drawn, since each takes its size from the page.
  for (const [i, chart] of CHARTS.entries())
    plots[i].element.hidden = linesOf(chart, scene).length === 0;
  lanes.element.hidden = scene.lanes.length === 0;
  if (!lanes.element.hidden) drawLanes(scene);
  for (const [i, chart] of CHARTS.entries()) drawChart(plots[i], chart, scene);
  showCursor();
}

byId("charts").addEventListener("keydown", (event) => {
  const steps = { ArrowLeft: -1, ArrowRight: 1 }[event.key];

  if (event.key === "Escape") pointing.point(null, null);
  if (!steps || !scene || event.altKey) return;
  event.preventDefault();
  const wanted = scene.times[stepOfCursor(scene)] + steps * (event.shiftKey ? 10 : 1) * scene.step;
  pointing.point(scene.times[scene.stepAt(wanted)] + scene.step / 2, null);
});
