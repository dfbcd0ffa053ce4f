// What is being looked at. It lives in the address, so a link shows someone else the same thing.

/**
 * @typedef {object} Place
 * @property {string} view
 * @property {number | null} gpu
 * @property {number} span in seconds
 * @property {number | null} until in seconds since 1970; null follows the present
 */

/** @type {Record<string, number>} */
const UNITS = { y: 365 * 86400, d: 86400, h: 3600, m: 60, s: 1 };
const SPAN_DEFAULT = 300;
const SPAN_LEAST = 10;
const SPAN_MOST = 2 * UNITS.y;

/** @param {string} text such as "15m" */
export function spanOf(text) {
  const match = /^(\d+)([smhdy])$/.exec(text);
  return match ? Number(match[1]) * UNITS[match[2]] : SPAN_DEFAULT;
}

/** @param {number} seconds */
export function spanText(seconds) {
  const unit = Object.keys(UNITS).find((name) => seconds % UNITS[name] === 0) ?? "s";
  return `${seconds / UNITS[unit]}${unit}`;
}

/** @param {number} span */
function clampSpan(span) {
  return Math.min(Math.max(Math.round(span), SPAN_LEAST), SPAN_MOST);
}

/**
 * Whatever the address gets wrong takes its default.
 * @returns {Place}
 */
export function here() {
  const given = new URLSearchParams(location.hash.slice(1));
  const gpu = given.get("gpu") ?? "";
  const until = Date.parse(given.get("until") ?? "") / 1000;

  return {
    view: given.get("view") ?? "overview",
    gpu: /^\d{1,3}$/.test(gpu) ? Number(gpu) : null,
    span: clampSpan(spanOf(given.get("range") ?? "")),
    until: until > SPAN_MOST && until < 2 ** 32 ? Math.round(until) : null,
  };
}

/** @param {number} seconds */
function stamp(seconds) {
  return `${new Date(Math.round(seconds) * 1000).toISOString().slice(0, 19)}Z`;
}

/** @param {Partial<Place>} changes */
export function link(changes) {
  const { view, gpu, span, until } = { ...here(), ...changes };
  const parts = [
    view !== "overview" && `view=${encodeURIComponent(view)}`,
    gpu !== null && `gpu=${gpu}`,
    `range=${spanText(clampSpan(span))}`,
    until !== null && `until=${stamp(until)}`,
  ];
  return `#${parts.filter(Boolean).join("&")}`;
}

/**
 * A range that would reach into the future follows the present instead.
 * @param {number} middle
 * @param {number} span
 * @param {number} now
 */
export function linkAround(middle, span, now) {
  const until = middle + clampSpan(span) / 2;
  return link({ span, until: until < now ? until : null });
}

/**
 * The range of a place, as the API takes it. It goes by the agent's clock, not the browser's.
 * @param {Place} place
 * @returns {Record<string, string>}
 */
export function rangeOf({ span, until }) {
  return until === null
    ? { since: `${span}s` }
    : { since: stamp(until - span), until: stamp(until) };
}
