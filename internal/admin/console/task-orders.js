// Orders for one task, and signals. Each says what will happen, and asks first.

import { choiceField, send } from "./actions.js";
import { jobPath } from "./api.js";
import { field, messageOf } from "./dialog.js";
import { h } from "./dom.js";
import { askOrder, newId } from "./orders.js";
import { hasEnded, taskLink, taskPath } from "./task-api.js";

/** @typedef {import("./main.js").App} App */
/** @typedef {import("./task-api.js").Task} Task */

/**
 * A request for one task is recorded only if its query has a reason, which may be empty.
 * @param {string} path
 * @param {string} reason
 */
const explained = (path, reason) => `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams({ reason })}`;

/**
 * Gives a request's body with the input as it was typed, since parsing would round its numbers.
 * @param {object} fields at least one
 * @param {string} input
 */
function withInput(fields, input) {
  const body = JSON.stringify(fields);
  if (!input.trim()) return body;
  try {
    JSON.parse(input);
  } catch (cause) {
    throw new Error(`the input is not JSON: ${messageOf(cause)}. Text goes in "quotes".`, { cause });
  }
  return `${body.slice(0, -1)},"input":${input}}`;
}

/**
 * Reads a time that was typed in the page's zone. One with an offset is left to the sidecar.
 * @param {import("./format.js").Clock} clock
 * @param {string} text
 */
function instantOf(clock, text) {
  const [, day, time = "00:00", seconds = ":00"] = /^(\d{4}-\d\d-\d\d)(?:[ T]+(\d\d?:\d\d)(:\d\d)?)?$/i.exec(text) ?? [];
  if (!day) return text;
  const wanted = `${day} ${time.padStart(5, "0")}${seconds}`;
  /** @param {string} shown */
  const asUTC = (shown) => Date.parse(`${shown.replace(" ", "T")}Z`);
  // The second round allows for a change of the offset close to that time.
  for (let guess = asUTC(wanted), round = 0; round < 3 && !Number.isNaN(guess); round++) {
    const instant = new Date(guess).toISOString();
    if (clock.show(instant) === wanted) return instant;
    guess += asUTC(wanted) - asUTC(clock.show(instant));
  }
  throw new Error(`there is no ${wanted} in ${clock.zone}`);
}

const inputField = () => field("Input", h("textarea", { name: "input", rows: 4, spellcheck: "false", placeholder: '{"order": 7}' }), "Any JSON, or nothing.");

/** @type {(app: App, job: string) => void} */
export function add(app, job) {
  const { clock } = app;
  const madeKey = newId(); // so that a repeat adds nothing
  /** @type {Record<string, [label: string, example: string]>} */
  const times = { after: ["Delay", "30m"], at: [`Time (${clock.zone})`, "2027-01-15 02:00"], cron: [`Cron (${clock.zone})`, "0 9 * * MON"] };
  let kind = "";
  askOrder({
    title: `Add a task to ${job}`, text: "The app is called with this key and input.", confirm: "Add",
    fields: () => [
      field("Key", h("input", { name: "key", placeholder: "made up if empty" })),
      inputField(),
      choiceField("Run it", "kind", { "": "Now", after: "After a delay", at: "At a time", cron: "On a schedule" }),
      h("div", { hidden: !kind }, kind && field(times[kind][0], h("input", { key: kind, name: "time", required: true, placeholder: times[kind][1] }))),
      field("Priority", h("input", { name: "priority", type: "number", min: 1, max: 5, value: 3, required: true }), "Among due tasks, 1 starts first and 5 last."),
    ],
    changed: (values) => void (kind = values.kind),
    async submit({ key, input, time = "", priority, reason }) {
      const when = kind && { [kind]: kind === "at" ? instantOf(clock, time.trim()) : time.trim(), timeZone: kind === "cron" ? clock.zone : undefined };
      const task = { job, key: key.trim() || madeKey };
      await send(app, "POST", explained(`${jobPath(job)}/tasks`, reason), withInput({ key: task.key, priority: Number(priority), ...when }, input),
        (/** @type {Task} */ { state, created }) => state && (created ? `added task ${task.key}` : `nothing was added: task ${task.key} exists, and is ${state}`));
      location.hash = taskLink(task);
    },
  });
}

/** @param {Task} task as the cancel has left it */
function cancelled({ key, state, cancelling, begun }) {
  if (cancelling || !hasEnded(state)) return `task ${key} is being cancelled, and the app may still be working on it or on its children`;
  if (state !== "cancelled") return `task ${key} runs no more, but had already ended as ${state}`;
  return `cancelled task ${key}: ${begun ? "a call had been sent, so some of its work may be done" : "no call was or will be sent"}`;
}

/** @type {(app: App, task: Task) => void} */
export const cancel = (app, task) => askOrder({
  title: `Cancel task ${task.key}`, confirm: "Cancel the task", danger: true,
  text: `Stops it${task.cron ? " and its schedule" : ""}${task.spawned ? ", with all its descendants" : ""}, and records it as cancelled.`,
  submit: ({ reason }) => send(app, "DELETE", explained(taskPath(task), reason), undefined, (answer) => answer.state && cancelled(answer)),
});

/** @type {(app: App, task: Task) => void} */
export function rerun(app, task) {
  const [id, outcome] = [newId(), task.lastOutcome ?? task.state];
  askOrder({
    title: `Rerun task ${task.key}`, confirm: "Rerun", danger: outcome === "succeeded",
    text: `Its last run is recorded as ${outcome}. This sends it again, with the same run id.${task.spawned ? " Children that succeeded are kept, and the rest run again." : ""}`,
    fields: Boolean(task.spawned) && choiceField("If its children are no longer kept", "children", { "": "Do not rerun it", again: "Run them all again" }),
    submit: (values) => send(app, "POST", taskPath(task, "rerun"), { ...values, id, seen: task.state }, (answer) => answer.state && `asked for a rerun of task ${task.key}`),
  });
}

/** @type {(app: App, task: Task) => void} */
export function resolve(app, task) {
  const [id, held] = [newId(), task.state === "held"];
  const outcomes = Object.fromEntries(["succeeded", "failed", "skipped", "cancelled", "unknown"].map((outcome) => [outcome, `Record it as ${outcome}`]));
  askOrder({
    title: `Resolve task ${task.key}`, confirm: "Resolve", danger: !held,
    text: held ? "Settles the run that holds this task." : "Accepts the run as it is, so that it is no longer a gap. Its work is not done. To do it, use Rerun.",
    fields: choiceField("Verdict", "outcome", held ? { "": "Choose…", retry: "Send it again", ...outcomes } : { "": `Leave it as ${task.state}`, ...outcomes }, held),
    submit: (values) => send(app, "POST", taskPath(task, "resolve"), { ...values, id, seen: task.state }, (answer) => answer.state && `resolved task ${task.key}`),
  });
}

/**
 * @param {App} app
 * @param {string} subject
 * @param {string} path
 * @param {string} [shards]
 */
function signal(app, subject, path, shards) {
  const id = newId();
  askOrder({
    title: `Signal ${subject}`, text: "The run takes the signal when it waits for one, now or later.", confirm: "Send",
    fields: [field("Name", h("input", { name: "name", placeholder: "approved" })), inputField()],
    submit: ({ name, input, reason }) => send(app, "POST", explained(path, reason), withInput({ name: name.trim(), id, shards }, input)),
  });
}

/** @type {(app: App, task: Task) => void} */
export const signalTask = (app, task) => signal(app, `task ${task.key}`, taskPath(task, "signal"));

/** @type {(app: App, job: string, shard?: number) => void} */
export const signalShards = (app, job, shard) =>
  signal(app, shard === undefined ? `all open runs of ${job}` : `shard ${shard} of ${job}`, `${jobPath(job)}/signal`, shard?.toString());
