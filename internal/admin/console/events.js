// Who ordered, edited or deployed what.

import { jobPath } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { card, moment, shortSet, stepButton, table, trouble } from "./parts.js";
import { go, link } from "./route.js";

/** @typedef {import("./main.js").App} App */
/**
 * @typedef {{at: string, by: string, action: string, reason: string, via: string, shards?: string, scheduledAt?: string, from?: string, to?: string,
 *   outcome?: string, definition?: string, again?: boolean, children?: string, instance?: string, key?: string, parent?: string, signal?: string,
 *   runs?: number, changes?: Record<string, {from: string, to: string}>, replaced?: string[]}} Event
 */

const PAGE = 10;

/**
 * @param {App} app
 * @param {string} job
 * @param {import("./route.js").Route} route
 */
export function eventLog(app, job, { events: cursor }) {
  /** @type {import("./feeds.js").Feed<{events: Event[], next: string, warning?: string}>} */
  const feed = app.feeds.use(`events ${job}`, [cursor], (signal) => app.client.get(`${jobPath(job)}/events`, { cursor, limit: PAGE }, signal));
  const page = feed.value;
  const rows = (page?.events ?? []).map((event) => h("tr", {},
    h("th", { scope: "row" }, event.action, details(app, job, event).map((line) => line && h("div", { class: "particular" }, line))),
    h("td", { class: "words" }, event.action === "deploy" ? event.via : [event.by, h("small", {}, `through ${event.via}`)]),
    h("td", { class: "nowrap when" }, moment(app, event.at)),
    h("td", { class: "words" }, event.reason)));
  const pager = Boolean(cursor || page?.next) && h("div", { class: "buttons" },
    stepButton("Latest", Boolean(cursor), () => go({ events: undefined })),
    stepButton("Earlier", Boolean(feed.current && page?.next), () => go({ events: page?.next })));
  return card("Orders and deploys", pager, trouble(feed),
    page?.warning && h("p", { key: "warning", class: "notice" }, page.warning),
    page && (rows.length ? table(["What", "By", "When", "Reason"], rows) : h("p", { key: "none", class: "empty" }, "None is on record.")));
}

/**
 * @param {App} app
 * @param {string} job
 * @param {Event} e
 */
function details({ clock }, job, e) {
  return [
    e.key && h("a", { href: link({ job, key: e.key, parent: e.parent }) }, `task ${e.key}`),
    e.scheduledAt && h("a", { href: link({ job, fire: e.scheduledAt }) }, `the fire at ${clock.show(e.scheduledAt)}`),
    [e.from && `from ${clock.show(e.from)}`, e.to && `to ${clock.show(e.to)}`].filter(Boolean).join(" "),
    [
      e.shards && `shards ${shortSet(e.shards)}`, e.instance && `instance ${e.instance}`, e.signal && `named ${e.signal}`, e.outcome && `verdict: ${e.outcome}`,
      e.runs && count(e.runs, "run"), e.definition && "under today’s definition", e.again && "also what had succeeded", e.children && "with all children again",
    ].filter(Boolean).join(", "),
    ...Object.entries(e.changes ?? {}).map(([key, { from, to }]) => `${key}: ${from || "(unset)"} → ${to || "(unset)"}`),
    e.replaced && `replaced the edits of ${e.replaced.join(", ")}`,
  ];
}
