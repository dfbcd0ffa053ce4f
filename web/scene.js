// History as the charts need it: what each GPU was doing at each step, and where the marks stand.

import { secondsOf } from "./units.js";

/** @typedef {"busy" | "capped" | "idle" | "throttled" | null} Activity null is a gap */

/** The power cap is not among them, since a healthy GPU under load sits at it. */
const SLOWDOWNS = [
  "throttle_sw_thermal",
  "throttle_hw_thermal",
  "throttle_hw_slowdown",
  "throttle_power_brake",
];
export const ACTIVITY_SIGNALS = ["throttle_idle", "throttle_power_cap", ...SLOWDOWNS];

export class Scene {
  /**
   * @param {HistoryReply} steps
   * @param {Mark[]} marks
   * @param {number} gpuCount
   * @param {number | null} chosen the GPU that is in front
   */
  constructor(steps, marks, gpuCount, chosen) {
    this.times = steps.times;
    this.step = steps.step_seconds;
    this.since = steps.times[0];
    this.until = steps.times[steps.times.length - 1] + this.step;
    this.series = Map.groupBy(steps.series, (series) => series.signal);
    this.chosen = chosen !== null && chosen < gpuCount ? chosen : null;
    this.lanes = Array.from({ length: gpuCount }, (_, gpu) => this.activityOf(gpu));
    this.backdrop = this.chosen === null ? this.activityOfAll() : this.lanes[this.chosen];
    this.marks = marks.flatMap((mark) =>
      [mark.time, mark.last].flatMap((time) => (time ? [{ ...mark, at: secondsOf(time) }] : [])),
    );
  }

  /** @param {string} signal */
  seriesOf(signal) {
    return this.series.get(signal) ?? [];
  }

  /**
   * A slot has several series if its card was swapped, but only one of them at a time.
   * @param {string} signal
   * @param {number} gpu
   * @param {"mean" | "max"} column
   */
  valuesOf(signal, gpu, column) {
    const own = this.seriesOf(signal).filter((series) => series.gpu === gpu);
    return this.times.map((_, i) => own.find((series) => series[column][i] !== null)?.[column][i]);
  }

  /**
   * One throttled second marks its whole step, so that zooming out hides none.
   * @param {number} gpu
   * @returns {Activity[]}
   */
  activityOf(gpu) {
    const slowdowns = SLOWDOWNS.map((signal) => this.valuesOf(signal, gpu, "max"));
    const [idle, capped, load] = ["throttle_idle", "throttle_power_cap", "utilization_ratio"].map(
      (signal) => this.valuesOf(signal, gpu, "mean"),
    );

    return this.times.map((_, i) => {
      if (slowdowns.some((values) => values[i])) return "throttled";
      if (idle[i] == null && load[i] == null) return null;
      if ((idle[i] ?? 0) >= 0.5 || load[i] === 0) return "idle";
      return (capped[i] ?? 0) >= 0.5 ? "capped" : "busy";
    });
  }

  /**
   * Throttled if any GPU is, and idle if all that answer are.
   * @returns {Activity[]}
   */
  activityOfAll() {
    return this.times.map((_, i) => {
      const all = new Set(this.lanes.map((lane) => lane[i]).filter(Boolean));
      if (all.has("throttled")) return "throttled";
      return all.size === 1 && all.has("idle") ? "idle" : null;
    });
  }

  /** @param {number} time */
  stepAt(time) {
    return Math.min(
      Math.max(Math.floor((time - this.since) / this.step), 0),
      this.times.length - 1,
    );
  }
}
