// Small pieces that the pages share.

import { h } from "./dom.js";
import { relative } from "./format.js";
import { readable } from "./words.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * A state's colour and symbol, for the eye alone: put its name beside it or in a label.
 * @param {string} state
 */
export const mark = (state) => h("i", { class: "mark", "data-state": state });

/**
 * @param {string} state
 * @param {string} [label]
 */
export const badge = (state, label = state) => h("span", { class: "badge", "data-state": state }, mark(state), label);

/**
 * A job's health, which is not known while its feed fails.
 * @param {string} health
 * @param {import("./feeds.js").Feed<unknown>} feed
 */
export const healthBadge = (health, feed) => (feed.error ? badge("unreadable", `not known, was ${health}`) : badge(health));

/**
 * An app's error or reply.
 * @param {string | undefined} text
 */
export const appText = (text) => text && h("pre", {}, readable(text));

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {import("./dom.js").Props} [props]
 */
export const button = (label, onclick, props) => h("button", { type: "button", key: label, onclick, ...props }, label);

/**
 * A button that stays focusable while it has nothing to do, unlike a disabled one.
 * @param {string} label
 * @param {boolean} enabled
 * @param {() => unknown} onclick
 */
export const stepButton = (label, enabled, onclick) => button(label, () => enabled && onclick(), { "aria-disabled": !enabled });

/**
 * Lists the facts that have a value.
 * @param {[string, Child][]} pairs
 * @param {string} [layout]
 */
export function facts(pairs, layout = "facts") {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h("dl", { class: layout }, known.map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))));
}

/**
 * On a narrow screen each row becomes a block, in which a cell carries its column's heading.
 * @param {string[]} headings
 * @param {import("./dom.js").Spec[]} rows
 */
export function table(headings, rows) {
  const head = h("thead", {}, h("tr", {}, headings.map((name) => h("th", { scope: "col" }, name))));
  return h("div", { class: "scroll" }, h("table", { class: "list" }, head, h("tbody", {}, rows.map((row) => withHeadings(row, headings)))));
}

/**
 * @param {import("./dom.js").Spec} row
 * @param {string[]} headings
 */
function withHeadings(row, headings) {
  let column = 0;
  return h(row.tag, row.props, /** @type {import("./dom.js").Leaf[]} */ (row.children.flat(2)).map((cell) => {
    if (!cell || typeof cell !== "object") return cell;
    const span = Number(cell.props.colspan ?? 1);
    column += span;
    return h(cell.tag, { "data-heading": span === 1 && headings[column - 1], ...cell.props }, ...cell.children);
  }));
}

/**
 * Says why a feed is not up to date, if it is not. One that is a child of the page
 * speaks for the whole page: style.css then hides the others, and greys what is on show.
 * @param {import("./feeds.js").Feed<unknown>} feed
 */
export function trouble(feed) {
  if (!feed.error) return feed.value === undefined && h("p", { key: "loading", class: "empty" }, "Loading…");
  const lead = feed.value === undefined ? "Cannot show this: " : "This may be out of date: ";
  return h("p", { key: "trouble", class: "notice error trouble", role: "alert" }, lead, feed.error,
    feed.value !== undefined && feed.readAt && h("small", { "aria-hidden": true }, `What you see was read ${relative(feed.readAt)}.`));
}

/**
 * Cuts a long list of shards short.
 * @param {string} set
 */
export function shortSet(set) {
  const pieces = set.split(",");
  return pieces.slice(0, 12).join(", ") + (pieces.length > 12 ? ", …" : "");
}

/**
 * @param {import("./main.js").App} app
 * @param {string | undefined} time
 */
export const moment = (app, time) => time && [relative(time), h("small", {}, app.clock.show(time))];

/**
 * Shows an app's JSON. The client has kept its numbers as they were written.
 * @param {string} title
 * @param {unknown} value
 * @param {string | false} [note]
 */
export const jsonBlock = (title, value, note) => value != null && h("div", { key: title },
  h("h3", {}, title), h("pre", { tabindex: 0, role: "group", "aria-label": title }, JSON.stringify(value, null, 2)), note && h("small", {}, note));

/**
 * @param {string} title
 * @param {Child} tools
 * @param {...Child} content
 */
export const card = (title, tools, ...content) =>
  h("section", { key: title, class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), tools), ...content);
