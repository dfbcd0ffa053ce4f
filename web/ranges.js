// Choosing the time range, by link and by key.

import { byId, h, show } from "./dom.js";
import { here, link, linkAround, spanOf } from "./place.js";
import { clock } from "./units.js";

const PRESETS = ["1m", "5m", "15m", "1h", "6h", "1d", "7d", "30d", "1y", "2y"];

/** @param {number} now */
function moves(now) {
  const { span, until } = here();
  const middle = (until ?? now) - span / 2;
  /** @param {number} to */
  const zoom = (to) => (until === null ? link({ span: to }) : linkAround(middle, to, now));

  return [
    { key: "[", label: "‹", name: "Earlier", href: linkAround(middle - span / 2, span, now) },
    { key: "]", label: "›", name: "Later", href: linkAround(middle + span / 2, span, now) },
    { key: "-", label: "−", name: "Zoom out", href: zoom(span * 2) },
    { key: "+", label: "+", name: "Zoom in", href: zoom(span / 2) },
    { key: "n", label: "Now", name: "Now", href: link({ until: null }) },
  ];
}

export function presetLinks() {
  const links = PRESETS.map((name) =>
    h(
      "a",
      {
        href: link({ span: spanOf(name), until: null }),
        "aria-current": spanOf(name) === here().span ? "true" : undefined,
      },
      name,
    ),
  );
  return h("span.choices", {}, ...links);
}

/** @param {number} now */
export function showRanges(now) {
  const { span, until, gpu } = here();
  const buttons = moves(now).map(({ key, label, name, href }) =>
    h("a", { href, title: name, "aria-label": name, "data-key": key }, label),
  );

  show(
    byId("ranges"),
    presetLinks(),
    h("span.choices", {}, ...buttons),
    until === null
      ? h("span.faint", {}, "Live")
      : h("span.alarm", {}, `Not live: ${clock(until - span)} to ${clock(until, until - span)}`),
    gpu === null
      ? h("span.faint", {}, "Choose a tile to bring its GPU forward.")
      : h("a", { href: link({ gpu: null }) }, `GPU ${gpu} is in front. Show all alike`),
  );
}

addEventListener("keydown", (event) => {
  const key = event.key === "=" ? "+" : event.key;
  const button = [...byId("ranges").querySelectorAll("a")].find((a) => a.dataset.key === key);

  if (!event.ctrlKey && !event.metaKey && !byId("history").hidden) button?.click();
});
