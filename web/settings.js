// Each setting's target beside its current value. GPUs that are alike share a row.

import { ask } from "./api.js";
import { aside, badge, card, h, prose, table } from "./dom.js";
import { ranges } from "./units.js";

const CHANGES_SHOWN = 50;

/** @type {Record<string, string>} */
const TONES = {
  drifted: "warn",
  failed: "fail",
  waiting: "info",
  "pending reboot": "info",
  unsupported: "info",
};

/**
 * @param {string} name
 * @param {SettingsReply["gpus"]} gpus
 */
function rowsOf(name, gpus) {
  const telling = gpus.filter((gpu) => gpu.state === "answering" || gpu.settings[name].target);
  const groups = Map.groupBy(telling, (gpu) => JSON.stringify(gpu.settings[name]));

  return [...groups.values()].map((alike, i) => {
    const { current, pending, unsupported, target, state, origin, detail } =
      alike[0].settings[name];
    const later = pending && pending !== current ? `, ${pending} pending` : "";

    return [
      h("b", {}, i === 0 && name),
      ranges(alike.map((gpu) => gpu.index)),
      current ? current + later : h("span.faint", {}, unsupported ? "unsupported" : "not readable"),
      target,
      state && badge(TONES[state] ?? "ok", state),
      origin,
      detail && h("span", {}, ...prose(detail)),
    ];
  });
}

/** @type {import("./main.js").View} */
export const settingsView = {
  title: "Settings",
  periodMs: 2000,
  async render() {
    /** @type {[SettingsReply, {changes: string[]}]} */
    const [{ gpus }, { changes }] = await Promise.all([ask("settings"), ask("settings/log")]);
    const rows = Object.keys(gpus[0]?.settings ?? {}).flatMap((name) => rowsOf(name, gpus));
    const silent = gpus.filter((gpu) => gpu.state !== "answering");

    return [
      card(
        "Current and target",
        table(["Setting", "GPUs", "Current", "Target", "State", "Target from", "Detail"], rows),
        silent.length > 0 && aside(`No readings of GPU ${ranges(silent.map((gpu) => gpu.index))}.`),
        aside(...prose("This page changes nothing. `gpukeel config set` gives a GPU a target.")),
      ),
      card(
        "Latest changes",
        changes.length
          ? h("pre", {}, changes.slice(-CHANGES_SHOWN).reverse().join("\n"))
          : aside("gpukeel has changed no setting."),
      ),
    ];
  },
};
