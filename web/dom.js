// Elements are built here and nowhere else. A string always becomes text, never markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @param {string} spec a tag and its classes, as in "span.badge.ok"
 * @param {Record<string, string | number | undefined>} [attributes]
 * @param {...Child} children
 */
export function h(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);

  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes))
    if (value !== undefined) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Whether <details> is open is the reader's business.
 * @param {Element} old
 * @param {Element} fresh
 */
function copyAttributes(old, fresh) {
  for (const name of old.getAttributeNames())
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
}

/**
 * Give `parent` these children by changing only what differs, so that focus and selected text
 * outlive the next refresh.
 * @param {Element} parent
 * @param {...Child} children
 */
export function show(parent, ...children) {
  const wanted = [...h("div", {}, ...children).childNodes];

  wanted.forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (old instanceof Element && fresh instanceof Element) {
      copyAttributes(old, fresh);
      show(old, ...fresh.childNodes);
    } else if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * A shape and a word, so that nobody has to tell colours apart.
 * @param {string} tone a verdict or a severity
 */
export function badge(tone, word = tone) {
  const shape = { ok: "✓", warn: "▲", fail: "✕", info: "●" }[tone] ?? "?";
  return h(`span.badge.${tone}`, {}, h("span", { "aria-hidden": "true" }, shape), word);
}

/**
 * A title that starts with ">" heads a column of numbers.
 * @param {string[]} titles
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
  const classes = titles.map((title) => (title.startsWith(">") ? "number" : ""));
  const head = titles.map((title, i) => h(`th.${classes[i]}`, {}, title.replace(/^>/, "")));
  const body = rows.map((row) =>
    h("tr", {}, ...row.map((cell, i) => h(`td.${classes[i]}`, {}, cell || "–"))),
  );
  return h(
    "div.scrolls",
    {},
    h("table", {}, h("thead", {}, h("tr", {}, ...head)), h("tbody", {}, ...body)),
  );
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return h("section.card", {}, h("h2", {}, title), ...children);
}

/** @param {...Child} children */
export function aside(...children) {
  return h("p.faint", {}, ...children);
}

/**
 * The agent's sentences put commands between backticks.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));
}
