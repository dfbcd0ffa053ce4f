// Who is on the GPUs now, and who was in the chosen range.

import { ask } from "./api.js";
import { aside, card, h, table } from "./dom.js";
import { here, rangeOf } from "./place.js";
import { presetLinks } from "./ranges.js";
import { clock, count, gibibytes, percent, ranges, secondsOf } from "./units.js";

const ROWS_MOST = 300;

/** @type {(value: Figure, format: (value: number) => string) => string | null} */
const maybe = (value, format) => (value === null ? null : format(value));

/**
 * @param {string[]} titles
 * @param {import("./dom.js").Child[][]} rows
 * @param {string} none what to say if there are no rows
 */
function longTable(titles, rows, none) {
  if (rows.length === 0) return [aside(none)];
  const more = rows.length - ROWS_MOST;
  return [table(titles, rows.slice(0, ROWS_MOST)), more > 0 && aside(`And ${more} more.`)];
}

/** @param {Overview} overview */
function processes({ gpus }) {
  const rows = gpus.flatMap((gpu, index) =>
    gpu.processes.map(([pid, uid, mib, name, owner]) => [
      String(index),
      name,
      owner,
      String(pid),
      maybe(uid, String),
      maybe(mib, (value) => `${count(value)} MiB`),
    ]),
  );
  const titles = ["GPU", "Process", "Job or pod", ">PID", ">UID", ">Memory"];
  return card("Processes now", ...longTable(titles, rows, "No process is known to use a GPU."));
}

/** @param {Usage} row */
function usageRow(row) {
  const owner = row.job ? `job ${row.job}` : row.pod ? `pod ${row.pod}` : row.container;
  const name = [owner, row.program].filter(Boolean).join(" · ");
  /** @param {number} hours */
  const share = (hours) => (row.gpu_hours ? percent(hours / row.gpu_hours) : "");

  return [
    row.kind === "work" ? name : h("span.faint", {}, row.kind),
    row.kind === "work" && (row.running ? "running" : "ended"),
    ranges(row.gpus),
    maybe(row.uid, String),
    row.gpu_hours.toFixed(2),
    maybe(row.busy_gpu_hours, share),
    maybe(row.throttled_gpu_hours, share),
    maybe(row.energy_kwh, (value) => value.toFixed(2)),
    maybe(row.peak_memory_bytes, gibibytes),
    String(row.xids),
  ];
}

async function usage() {
  /** @type {{rows: Usage[], since: string, until: string}} */
  const { rows, since, until } = await ask("jobs", rangeOf(here()));
  const [first, last] = [since, until].map(secondsOf);
  const titles = "Work,State,GPUs,>UID,>GPU hours,>Busy,>Throttled,>kWh,>Peak memory,>Xids";

  return card(
    `Use from ${clock(first)} to ${clock(last, first)}`,
    h("nav", { "aria-label": "Time range" }, presetLinks()),
    ...longTable(titles.split(","), rows.map(usageRow), "No use was counted in this range."),
  );
}

/** @type {import("./main.js").View} */
export const jobsView = {
  title: "Jobs",
  periodMs: 3000,
  render: async (overview) => [await usage(), processes(overview)],
};
