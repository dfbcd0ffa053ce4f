// What is wrong, and a tile for each GPU.

import { badge, h, prose } from "./dom.js";
import { here, link } from "./place.js";
import { clock, secondsOf } from "./units.js";

/** Idleness and the power cap are a healthy GPU's reasons. */
const ORDINARY_REASONS = ["idle", "power cap", "setting", "sync"];

/**
 * @param {Finding} finding
 * @param {number} now
 * @param {boolean} open whether its evidence shows at first
 */
function findingCard(finding, now, open) {
  const fields = {
    Affected: finding.affected,
    Before: finding.before,
    Followed: finding.followed,
    History: finding.history,
    Silenced: finding.silenced,
    Clears: finding.clears,
  };
  const rows = Object.entries(fields).flatMap(([name, text]) =>
    text ? [h("dt", {}, name), h("dd", {}, ...prose(text))] : [],
  );
  const facts = [
    finding.incident && `inc-${finding.incident}`,
    `cause: ${finding.blame}`,
    finding.since && `since ${clock(secondsOf(finding.since), now)}`,
  ];

  if (finding.evidence.length)
    rows.push(h("dt", {}, "Evidence"), h("dd", {}, h("pre", {}, finding.evidence.join("\n"))));
  return h(
    `article.card.finding.${finding.severity}`,
    {},
    h(
      "div.title",
      {},
      badge(finding.severity),
      h("h2", {}, finding.summary),
      h("span.faint", {}, facts.filter(Boolean).join(" · ")),
    ),
    h(
      "details",
      { open: open ? "" : undefined },
      h("summary", {}, "Next", h("b", {}, ...prose(finding.next ?? "Nothing."))),
      h("dl", {}, ...rows),
    ),
  );
}

/** @param {Overview} overview */
function findings({ report, time, verdict }) {
  /** @type {(finding: Finding, i: number) => Node} */
  const cardOf = (finding, i) => findingCard(finding, secondsOf(time), i === 0);
  const grave = report.findings.filter((finding) => finding.severity !== "info");
  const notes = report.findings.filter((finding) => finding.severity === "info");
  const unchecked = report.unchecked.map(({ what, why }) => h("li", {}, `${what}: ${why}`));

  return h(
    "section",
    { id: "findings", "aria-label": "Incidents" },
    h("div", {}, ...grave.map(cardOf)),
    h(
      "div.minor",
      {},
      h("p", {}, grave.length === 0 && verdict === "ok" && "No open incidents."),
      fold(`Notes (${notes.length})`, notes.map(cardOf), "div"),
      fold(`Not checked (${unchecked.length})`, unchecked, "ul"),
    ),
  );
}

/**
 * @param {string} title
 * @param {Node[]} items
 * @param {string} tag of their parent
 */
function fold(title, items, tag) {
  return h(
    "details",
    { hidden: items.length ? undefined : "" },
    h("summary", {}, title),
    h(tag, {}, ...items),
  );
}

/**
 * @param {string} name
 * @param {Figure} value
 * @param {Figure} limit
 * @param {string} unit
 * @param {boolean} [alarming]
 */
function gauge(name, value, limit, unit, alarming = false) {
  const of = limit === null || unit === "%" ? "" : `/${Math.round(limit)}`;
  const share = value !== null && limit ? value / limit : 0;

  return h(
    alarming ? "div.gauge.alarm" : "div.gauge",
    {},
    h("span.faint", {}, name),
    value === null
      ? h("span.faint", {}, "–")
      : h("span", {}, String(Math.round(value)), h("span.faint", {}, of + unit)),
    h("progress", { value: share.toFixed(2), "aria-hidden": "true" }),
  );
}

/** @param {OverviewGpu} gpu */
function readings({ figures, held_by: reason, drift }) {
  const [busy, active, usedMib, totalMib, heat, heatLimit, power, cap, ...rest] = figures;
  const [speed, topSpeed, generation, lanes, linksUp, links] = rest;
  /** @param {Figure} mib */
  const gib = (mib) => (mib === null ? null : mib / 1024);
  /** @type {(name: string, text: string, tone?: string) => Node} */
  const fact = (name, text, tone = "") =>
    h(`div.gauge.${tone}`, {}, h("span.faint", {}, name), h("span", {}, text));
  const alarming = reason !== undefined && !ORDINARY_REASONS.includes(reason);

  return [
    gauge("Util", busy, 100, "%"),
    gauge("SM active", active, 100, "%"),
    gauge("Memory", gib(usedMib), gib(totalMib), " GiB"),
    gauge("Temp", heat, heatLimit, " °C", (heat ?? 0) >= (heatLimit ?? Infinity)),
    gauge("Power", power, cap, " W"),
    gauge("Clock", speed, topSpeed, " MHz", alarming),
    lanes !== null && fact("PCIe", `Gen${generation ?? "?"} ×${lanes}`),
    Boolean(links) && linksUp !== null && fact("NVLinks", `${linksUp}/${links} up`),
    reason && fact("Held by", reason, alarming ? "alarm" : ""),
    drift && fact("Drift", drift, "alarm"),
  ];
}

/** @param {OverviewGpu} gpu */
function tenants({ processes }) {
  const [, , , name, owner] = processes[0];
  const more = processes.length > 1 && `+${processes.length - 1}`;
  const text = [name ?? "unknown process", owner, more].filter(Boolean).join(" · ");
  return h("div.small.tenants", { title: text }, text);
}

/**
 * @param {OverviewGpu} gpu
 * @param {number} index
 * @param {Overview} overview
 */
function tile(gpu, index, overview) {
  const chosen = here().gpu === index;
  const { model, pci, uuid } = overview.report.gpus[index];

  return h(
    `a.card.tile.${gpu.verdict}`,
    {
      href: link({ gpu: chosen ? null : index }),
      title: [model, pci, uuid].filter(Boolean).join("\n"),
      "aria-current": chosen ? "true" : undefined,
    },
    h("div.title", {}, h(`b.key.line${index % 8}`, {}, `GPU ${index}`), badge(gpu.verdict)),
    !overview.model && h("div.faint.small", {}, model),
    ...(gpu.state ? [h("div.absent", {}, h("b", {}, gpu.state), "no readings")] : readings(gpu)),
    gpu.processes.length > 0 && tenants(gpu),
  );
}

/** @type {import("./main.js").View} */
export const overviewView = {
  title: "Overview",
  periodMs: 60000, // each new overview redraws it
  render: async (overview) => [
    findings(overview),
    h(
      "section",
      { id: "tiles", "aria-label": "GPUs" },
      ...overview.gpus.map((gpu, index) => tile(gpu, index, overview)),
    ),
  ],
};
