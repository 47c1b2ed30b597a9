// One task's page.

import { jobPath } from "./api.js";
import { messageOf, show, toast } from "./dialog.js";
import { h } from "./dom.js";
import { compareTimes, duration } from "./format.js";
import { orderButton } from "./orders.js";
import { appText, badge, button, card, facts, jsonBlock, moment, trouble } from "./parts.js";
import { link } from "./route.js";
import { rowsAround } from "./shards.js";
import { hasEnded, taskPath } from "./task-api.js";
import * as orders from "./task-orders.js";
import { stateBadge } from "./task-parts.js";
import { endedRuns } from "./tasks.js";
import { taskNode, workflow } from "./workflow.js";

/** @typedef {import("./main.js").App} App */
/** @typedef {import("./task-api.js").Task} Task */
/** @typedef {import("./task-api.js").TaskRef} TaskRef */

/**
 * @param {App} app
 * @param {TaskRef} ref
 */
export function taskPage(app, ref) {
  const path = taskPath(ref);
  /** @type {import("./feeds.js").Feed<Task>} */
  const feed = app.feeds.use(path, [], (signal) => app.client.get(path, {}, signal));
  const task = feed.value;
  /** @type {import("./feeds.js").Feed<import("./api.js").JobStatus>} */
  const { value: job } = app.feeds.use(`zone ${ref.job}`, [], async (signal, known) => known ?? app.client.get(jobPath(ref.job), { limit: 1 }, signal));
  if (job) app.clock.jobZone = job.timeZone;
  const slash = h("span", { class: "muted" }, "/");
  return h("div", { key: path, class: "page" },
    h("div", { class: "title" },
      h("div", { class: "name" },
        h("a", { href: link({}) }, "Jobs"), slash, h("a", { href: link({ job: ref.job }) }, ref.job), slash, h("h1", { tabindex: -1 }, ref.key),
        task && (feed.error ? badge("unreadable", `not known, was ${task.state}`) : stateBadge(task))),
      h("div", { class: "buttons", role: "group", "aria-label": "Actions" }, task && taskActions(app, task), button("Past runs", () => showRuns(app, ref)))),
    trouble(feed),
    task && [
      task.waiting && h("p", { key: "waiting", class: "notice" }, `Waits for ${app.say(task.waiting)}`),
      h("div", { key: "columns", class: "split task" },
        h("div", { class: "stack" }, data(app, task), Boolean(task.spawned) && workflow(app, [taskNode(task)]), attempts(app, task)),
        h("div", { class: "stack" }, about(app, task))),
    ]);
}

/**
 * @param {App} app
 * @param {Task} task
 */
function taskActions(app, task) {
  const { state, resolved, lastOutcome } = task;
  const gap = ["failed", "unknown"].includes(state) && !resolved;
  const submit = { "data-needs": "submit" };
  return [
    (hasEnded(state) || (state === "scheduled" && lastOutcome)) && orderButton("Rerun…", () => orders.rerun(app, task), { class: gap && "primary" }),
    (state === "held" || gap) && orderButton("Resolve…", () => orders.resolve(app, task), { class: state === "held" && "primary" }),
    !hasEnded(state) && orderButton("Signal…", () => orders.signalTask(app, task), { ...submit, class: task.await === "signal" && "primary" }),
    (!hasEnded(state) || Boolean(task.spawned)) && orderButton("Cancel…", () => orders.cancel(app, task), { ...submit, class: "danger" }),
  ];
}

/**
 * The history is searched only when asked, since it has no index of keys.
 * @param {App} app
 * @param {TaskRef} task
 */
async function showRuns(app, { job, key, parent }) {
  try {
    /** @type {{runs: import("./task-api.js").EndedRun[], warning?: string}} */
    const { runs, warning } = await app.client.get(`${jobPath(job)}/runs`, { key, limit: parent ? 1000 : 25 });
    const own = runs.filter((run) => run.parent === parent?.runId);
    show(`The latest runs of ${key}`, (close) =>
      [h("div", { class: "dump", tabindex: 0 }, endedRuns(app, job, { runs: own, warning })), h("div", { class: "buttons" }, button("Close", close))]);
  } catch (error) {
    toast(messageOf(error));
  }
}

/**
 * @param {App} app
 * @param {Task} task
 */
function data(app, task) {
  const { replacement } = task;
  return card("Input and result", false, h("div", { class: "body" },
    task.error && h("div", { key: "error" }, h("h3", {}, hasEnded(task.state) ? "Error" : "Last error"), appText(task.error)),
    jsonBlock("Input", task.input) || h("p", { key: "none", class: "muted" }, "It has no input."),
    jsonBlock(hasEnded(task.state) ? "Result" : "Result of its last run", task.result, task.resultCut && "The reply was too long to keep, so its middle is cut out."),
    jsonBlock("Checkpoint", task.checkpoint),
    replacement && h("p", { key: "replaced", class: "notice" },
      `It has been replaced. The new task follows this run${replacement.scheduledAt ? `, and is due at ${app.clock.show(replacement.scheduledAt)}` : ""}.`),
    jsonBlock("Input of the new task", replacement?.input)));
}

/**
 * @param {App} app
 * @param {Task} task
 */
function attempts(app, { setbacks }) {
  return setbacks && card("Latest failed attempts", false, h("div", { class: "body" }, h("ol", { class: "events" }, setbacks.toReversed().map((s) =>
    h("li", {}, h("b", {}, `${s.step ? `Step ${s.step}, attempt` : "Attempt"} ${s.attempt} on ${s.instance} `), h("span", { class: "muted" }, app.clock.show(s.at)), appText(s.error))))));
}

/**
 * @param {App} app
 * @param {Task} task
 */
function about(app, task) {
  const ended = hasEnded(task.state);
  return card("Run", false, h("div", { class: "body" }, facts([
    ["Parent", task.parent && parentLink(app, task.parent)],
    ["Schedule", task.cron && [h("code", {}, task.cron), h("small", {}, task.timeZone)]],
    ["Due", moment(app, task.scheduledAt)],
    ["Added", app.clock.show(task.createdAt)],
    ["Started", task.startedAt && app.clock.show(task.startedAt)],
    ["Ended", ended && task.endedAt && app.clock.show(task.endedAt)],
    ["Took", ended && task.startedAt && task.endedAt && duration(compareTimes(task.endedAt, task.startedAt))],
    ["Last run", !ended && task.lastOutcome && [stateBadge({ state: task.lastOutcome }), task.endedAt && h("small", {}, app.clock.show(task.endedAt))]],
    ["Waiting since", moment(app, task.awaitSince)],
    ["Waits until", moment(app, task.awaitUntil)],
    ["Next call", task.state === "waiting" && moment(app, task.notBefore)],
    ["Signals to take", signalNames(task.signals)],
    ["Signals never taken", signalNames(task.unreadSignals)],
    ["Instance", task.instance],
    ["Attempt", task.attempt > 0 && task.attempt],
    ["Step", task.step > 0 && task.step],
    ["Priority", task.priority],
    ["Fence", task.fence],
    ["Run id", h("code", {}, task.runId)],
    ["Trace id", task.traceId && h("code", {}, task.traceId)],
  ])));
}

/** @param {string[] | undefined} names */
const signalNames = (names) => names?.map((name) => name || "(no name)").join(", ");

/**
 * A child knows only its parent's run id. The list of that run's children says where the run is.
 * @param {App} app
 * @param {import("./task-api.js").Parent} parent
 */
function parentLink(app, { job, key, runId }) {
  /** @type {import("./feeds.js").Feed<import("./task-api.js").ChildList>} */
  const feed = app.feeds.use(`parent ${runId}`, [], async (signal, known) => known ?? app.client.get(`${jobPath(job)}/children`, { runId, limit: 1 }, signal));
  const { key: kept, parent, scheduledAt: fire, shardingItem: item } = feed.value?.parent ?? {};
  if (kept !== undefined) return [h("a", { href: link({ job, key: kept, parent }) }, kept), h("small", {}, `in ${job}`)];
  if (item === undefined || !fire) return [h("a", { href: link({ job }) }, job), h("small", {}, `run ${runId}${key ? ` of ${key}` : ""}${feed.value ? ", which is no longer kept" : ""}`)];
  const shard = item >= 0 && { shards: `${item}`, rows: rowsAround(item, item + 1) };
  return [h("a", { href: link({ job, fire, ...shard }) }, `${shard ? `shard ${item}` : "a hook"} of ${job}`), h("small", {}, `fire at ${app.clock.show(fire)}`)];
}
