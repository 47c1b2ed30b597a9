// A task job's tasks: the backlog, a search, and those that ended last.

import { jobPath } from "./api.js";
import { h } from "./dom.js";
import { compareTimes, count, duration, number } from "./format.js";
import { orderButton } from "./orders.js";
import { card, facts, moment, stepButton, table, trouble } from "./parts.js";
import { go, link } from "./route.js";
import { hasEnded, TASK_STATES, taskLink } from "./task-api.js";
import { add } from "./task-orders.js";
import { explanation, stateBadge } from "./task-parts.js";

/** @typedef {import("./main.js").App} App */
/** @typedef {import("./route.js").Route} Route */
/** @typedef {import("./api.js").JobStatus} JobStatus */
/** @typedef {import("./task-api.js").Task} Task */

const PAGE = 25;
const RECENT = 10;

/** The choices of a search, by the API's word for each. */
const STATE_CHOICES = { open: "not ended", unsuccessful: "did not succeed", any: "any state", ...Object.fromEntries(TASK_STATES.map((state) => [state, state])) };

/**
 * @param {App} app
 * @param {JobStatus} status
 * @param {import("./api.js").TaskCounts} tasks
 */
export function backlog(app, status, { backlog, oldestDue, open, limit, ended, waiting, held }) {
  /** @type {(n: number, state: string) => import("./dom.js").Child} */
  const counted = (n, state) => n > 0 && h("a", { href: link({ job: status.name, state }), "aria-label": `${number(n)} ${state}` }, number(n));
  return h("section", { key: "overview", class: "card", "aria-label": "Overview" }, facts([
    ["Backlog", [number(backlog), h("small", {}, "due or running")]],
    ["Longest wait to start", oldestDue ? [duration(Math.max(0, compareTimes(status.seenAt, oldestDue))), h("small", {}, `due at ${app.clock.show(oldestDue)}`)] : "none"],
    ["Tasks", [`${number(open)} open`, h("small", {}, `of at most ${number(limit)}; ${number(ended)} ended and kept`)]],
    ["Waiting for children or a signal", counted(waiting, "waiting")],
    ["Held", counted(held, "held")],
    ["Leader", [status.leader || "none", h("small", {}, `of ${count(status.instanceCount, "instance")}`)]],
  ], "tiles"));
}

/**
 * Unless a key is sought, the list starts with the tasks that have not ended, which an index gives in the order of their turns.
 * @param {App} app
 * @param {string} job
 * @param {Route} route
 */
export function taskList(app, job, route) {
  const { prefix, parent, cursor } = route;
  const state = route.state && Object.hasOwn(STATE_CHOICES, route.state) ? route.state : prefix ? "any" : "open";
  const query = { prefix, parent, cursor, state: state === "any" ? undefined : state, limit: PAGE };
  /** @type {import("./feeds.js").Feed<import("./task-api.js").TaskList>} */
  const feed = app.feeds.use(`tasks ${job}`, [query], (signal) => app.client.get(`${jobPath(job)}/tasks`, query, signal));
  const page = feed.current ? feed.value : undefined;
  const partial = Boolean(page?.next) && Number(page?.tasks.length) < PAGE;
  return card("Tasks", h("div", { class: "buttons" }, searchForm(route, state), orderButton("Add…", () => add(app, job), { "data-needs": "submit" })),
    parent && h("p", { key: "parent", class: "body muted" }, h("span", {}, "Only the children of run ", h("code", {}, parent), ". ", h("a", { href: link({ job }) }, "Show all tasks"))),
    trouble({ ...feed, value: page }),
    page && (page.tasks.length
      ? table(["Key", "State", "Due", "Detail"], page.tasks.map((task) => taskRow(app, task)))
      : h("p", { key: "none", class: "empty" }, page.next ? "None so far." : cursor ? "No more tasks match." : "No task matches.")),
    Boolean(cursor || page?.next) && h("footer", {},
      h("span", { class: "muted", role: "status" }, partial && "Only some of the tasks were searched. Next goes on."),
      h("div", { class: "buttons" },
        stepButton("First", Boolean(cursor), () => go({ cursor: undefined })),
        stepButton("Next", Boolean(page?.next), () => go({ cursor: page?.next })))));
}

/**
 * @param {Route} route
 * @param {string} state
 */
function searchForm(route, state) {
  /** @type {(form: HTMLFormElement, changes: Route) => void} */
  const search = (form, changes) => {
    go({ prefix: String(new FormData(form).get("prefix")).trim(), cursor: undefined, ...changes });
    // An edited field no longer follows its attributes, as it must when Back changes the address.
    addEventListener("hashchange", () => form.reset(), { once: true });
  };
  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  function onsubmit(event) {
    event.preventDefault();
    search(event.target, {});
  }
  return h("form", { class: "buttons", role: "search", onsubmit },
    h("input", { type: "search", name: "prefix", value: route.prefix, placeholder: "Key, or its start", "aria-label": "Key, or its start", tabindex: 0 }),
    h("select", { "aria-label": "State", onchange: ({ target }) => search(target.form, { state: target.value }) },
      Object.entries(STATE_CHOICES).map(([value, text]) => h("option", { value, selected: value === state }, text))),
    h("button", {}, "Search"));
}

/**
 * @param {App} app
 * @param {Task} task
 */
function taskRow(app, task) {
  const notes = [task.cron && `${task.cron} (${task.timeZone})`, task.parent && `child of ${task.parent.key ?? task.parent.job}`, task.priority !== 3 && `priority ${task.priority}`];
  return h("tr", { key: `${task.parent?.runId} ${task.key}` },
    h("th", { scope: "row" }, h("a", { href: taskLink(task) }, task.key), h("small", {}, notes.filter(Boolean).join(", "))),
    h("td", {}, stateBadge(task), task.attempt > 1 && h("small", {}, hasEnded(task.state) ? count(task.attempt, "attempt") : `attempt ${task.attempt}`)),
    h("td", { class: "nowrap when" }, moment(app, task.scheduledAt)),
    h("td", {}, explanation(app, task)));
}

/**
 * @param {App} app
 * @param {string} job
 */
export function endedLast(app, job) {
  /** @type {import("./feeds.js").Feed<{runs: import("./task-api.js").EndedRun[], warning?: string}>} */
  const feed = app.feeds.use(`ended ${job}`, [], (signal) => app.client.get(`${jobPath(job)}/runs`, { limit: RECENT }, signal));
  return card("Ended last", false, trouble(feed), feed.value && endedRuns(app, job, feed.value));
}

/**
 * @param {App} app
 * @param {string} job
 * @param {{runs: import("./task-api.js").EndedRun[], warning?: string}} list
 */
export function endedRuns(app, job, { runs, warning }) {
  const rows = runs.flatMap((run) => [run, ...(run.earlier ?? []).toReversed()].map(({ outcome, resolved, endedAt, reason }, i) => h("tr", { key: `${run.runId} ${i}` },
    h("th", { scope: "row" }, h("a", { href: link({ job, key: run.key, parent: run.parent }) }, run.key), i > 0 && h("small", {}, "an earlier outcome")),
    h("td", {}, stateBadge({ state: outcome, resolved })),
    h("td", { class: "nowrap when" }, moment(app, endedAt)),
    h("td", {}, explanation(app, { error: reason })))));
  return [
    warning && h("p", { key: "warning", class: "notice" }, app.say(warning)),
    rows.length ? table(["Key", "Outcome", "Ended", "Detail"], rows) : h("p", { key: "none", class: "empty" }, "No run is on record."),
  ];
}
