// What an operator can do. Each action says what will happen, and asks first.

import { Failure, jobPath } from "./api.js";
import { ask, field, InDoubt, messageOf, show, toast } from "./dialog.js";
import { h } from "./dom.js";
import { shift } from "./format.js";
import { askOrder, newId } from "./orders.js";
import { button, shortSet } from "./parts.js";
import { previewRuns } from "./preview.js";
import { go, link } from "./route.js";

/** @typedef {import("./main.js").App} App */
/** @typedef {import("./api.js").JobStatus} JobStatus */
/** @typedef {import("./dialog.js").Values} Values */
/** @typedef {Omit<import("./dialog.js").Question, "submit">} Prompt */

/**
 * Sends an order. Only a sidecar's own answer shows whether it was done: not a proxy's, nor none.
 * @param {App} app
 * @param {string} method
 * @param {string} path
 * @param {object | string} [body]
 * @param {(answer: any) => string | undefined} [receipt] says what was done, where the answer has no message
 */
export async function send(app, method, path, body, receipt = (answer) => answer.message) {
  try {
    const answer = await app.client.send(method, path, body);
    const message = receipt(answer);
    if (!message) throw new Error("the answer is not a sidecar’s");
    toast(`${answer.stopping ? "Under way" : "Done"}: ${message}`);
  } catch (error) {
    throw error instanceof Failure && error.notDone ? error : new InDoubt(messageOf(error));
  } finally {
    app.feeds.refresh();
  }
}

/**
 * Asks, and posts a verb with what was filled in. The order is safe to repeat: a
 * request for runs has an id, and a cancel or resolve says when the page was read.
 * @param {App} app
 * @param {JobStatus} status as the user saw it
 * @param {string} verb
 * @param {Prompt} prompt
 * @param {{scheduledAt?: string, from?: string, to?: string, shards?: string, seen?: string}} [fixed]
 */
function act(app, { name, seenAt }, verb, prompt, fixed) {
  const id = ["trigger", "backfill", "rerun"].includes(verb) ? newId() : undefined;
  askOrder({
    ...prompt,
    submit: (values) => send(app, "POST", `${jobPath(name)}/${verb}`, { ...bodyOf(values), ...fixed, id, seenAt: ["cancel", "resolve"].includes(verb) ? seenAt : undefined }),
  });
}

/**
 * Like act, for a period, whose runs are counted first.
 * @param {App} app
 * @param {JobStatus} status
 * @param {"backfill" | "rerun"} verb
 * @param {Prompt} prompt
 */
function actOnPeriod(app, status, verb, prompt) {
  /** @type {{to?: string}} */
  const fixed = {};
  /** @param {Values} values */
  async function preview(values) {
    const shown = await previewRuns(app, status, verb, bodyOf(values));
    // A fire that comes while the preview is read is no part of the order.
    if (shown.last) fixed.to = shown.last;
    return shown;
  }
  act(app, status, verb, { ...prompt, preview }, fixed);
}

/**
 * The API takes a missing field, not an empty one, for the default.
 * @param {Values} values
 */
function bodyOf(values) {
  const filled = Object.entries(values).filter(([name, value]) => value !== "" && !(name === "shards" && /^\s*all\s*$/i.test(value)));
  return { ...Object.fromEntries(filled), again: values.again ? true : undefined };
}

/** @param {string} [value] */
const shardsField = (value) => field("Shards", h("input", { name: "shards", placeholder: "all", value }), "Such as 3, or 0-7,12, or all.");

/**
 * The sidecar reads the text, as it does a command's.
 * @param {JobStatus} status
 * @param {string} label
 * @param {import("./dom.js").Props} props
 * @param {string} [hint]
 */
const timeField = ({ timeZone }, label, props, hint) =>
  field(`${label} (${timeZone || "UTC"})`, h("input", { placeholder: "2027-01-15 or 2027-01-15 02:00", ...props }), hint);

/**
 * @param {JobStatus} status
 * @param {string} [from]
 */
const periodFields = (status, from) => [
  timeField(status, "From", { name: "from", required: true, value: from }),
  timeField(status, "To", { name: "to" }, "A date takes that whole day. Empty means now."),
  !status.tasks && shardsField(),
];

/**
 * The second in which the oldest gap lies, as it is typed. That is in the job's zone, unless
 * the clocks are put back within the hour, so that two instants would be typed alike.
 * @param {App} app
 * @param {JobStatus} status
 */
function oldestGap({ clock }, { gaps, timeZone }) {
  if (!gaps) return undefined;
  const [before, text, after] = [-3_600_000, 0, 3_600_000].map((ms) => clock.show(shift(gaps.first, ms), timeZone || "UTC"));
  return text === before || text === after ? gaps.first : text;
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Record<string, string>} choices labels by value, the default first
 * @param {boolean} [required]
 */
export const choiceField = (label, name, choices, required) =>
  field(label, h("select", { name, required }, Object.entries(choices).map(([value, text]) => h("option", { value }, text))));

const definitionField = () => choiceField("Shard count and parameters", "definition", { "": "Those that each fire had", current: "Today’s, which may give other run ids" });

/** @param {JobStatus} status */
const rerunFields = ({ tasks }) => [
  !tasks && definitionField(),
  h("details", {}, h("summary", {}, "For a workflow"), choiceField("If a run’s children are no longer kept", "children", { "": "Do not rerun it", again: "Run them all again" })),
];

/** @type {(app: App, status: JobStatus) => void} */
export const trigger = (app, status) => act(app, status, "trigger", {
  title: `Trigger ${status.name}`, text: "Fires now, as a fire of its own. The schedule is unchanged.", fields: shardsField(), confirm: "Trigger",
});

/** @type {(app: App, status: JobStatus) => void} */
export const pause = (app, status) => act(app, status, "pause", {
  title: `Pause ${status.name}`, text: "Fires that come before it is resumed are skipped, also across deploys. Open runs finish.", fields: shardsField(), confirm: "Pause",
});

/** @type {(app: App, status: JobStatus) => void} */
export const resume = (app, status) => act(app, status, "resume", {
  title: `Resume ${status.name}`, text: "Goes on from the next fire. Those that fell in the pause are not run.", fields: shardsField(), confirm: "Resume",
});

/** @type {(app: App, status: JobStatus) => void} */
export const backfill = (app, status) => actOnPeriod(app, status, "backfill", {
  title: `Backfill ${status.name}`, text: "Runs the schedule’s fires in this period. A preview counts them first.", confirm: "Backfill", danger: true,
  fields: [...periodFields(status), definitionField(), choiceField("Runs that succeeded", "again", { "": "Leave them out", true: "Send them again" })],
});

/** @type {(app: App, status: JobStatus) => void} */
export const rerunPeriod = (app, status) => actOnPeriod(app, status, "rerun", {
  title: `Rerun ${status.name}`, confirm: "Rerun", fields: [...periodFields(status, oldestGap(app, status)), ...rerunFields(status)],
  text: status.tasks ? "Sends again the tasks that were scheduled in this period, and failed or are unknown." : "Sends again the runs of this period that ended without success.",
});

/** @type {(app: App, status: JobStatus, scheduledAt: string, shards: string | undefined) => void} */
export const rerunGaps = (app, status, scheduledAt, shards) => act(app, status, "rerun", {
  title: `Rerun ${status.name}`, confirm: "Rerun", fields: rerunFields(status),
  text: `Sends again the runs of ${app.clock.show(scheduledAt)} that ended without success${shards ? `: shards ${shortSet(shards)}` : ""}.`,
}, { from: scheduledAt, to: scheduledAt, ...(shards !== undefined && { shards }) }); // as a period, which spares runs that have succeeded meanwhile

/** @type {(app: App, status: JobStatus, scheduledAt: string, item: number, seen: string) => void} */
export const rerunShard = (app, status, scheduledAt, item, seen) => act(app, status, "rerun", {
  title: `Rerun shard ${item} of ${status.name}`, confirm: "Rerun", danger: seen === "succeeded" || seen === "pruned", fields: rerunFields(status),
  text: `The run of ${app.clock.show(scheduledAt)} is recorded as ${seen}. This sends it again, unless that has changed.`,
}, { scheduledAt, shards: `${item}`, seen });

/** @type {(app: App, status: JobStatus, scheduledAt?: string, shards?: string) => void} */
export const cancel = (app, status, scheduledAt, shards) => act(app, status, "cancel", {
  title: `Cancel runs of ${status.name}`, fields: shardsField(shards), confirm: "Cancel the runs", danger: true,
  text: `Stops what is open or owed${scheduledAt ? ` for ${app.clock.show(scheduledAt)}` : ", whatever its fire"}, and records it as cancelled. A 202 run hears of it only at its next heartbeat.`,
}, { scheduledAt });

/** @type {(app: App, status: JobStatus) => void} */
export const pauseTasks = (app, status) => act(app, status, "pause", {
  title: `Pause ${status.name}`, text: "Open calls finish, and no other starts until it is resumed. Tasks can still be added. The fires of cron tasks are skipped.", confirm: "Pause",
});

/** @type {(app: App, status: JobStatus) => void} */
export const resumeTasks = (app, status) => act(app, status, "resume", { title: `Resume ${status.name}`, text: "The tasks that are due go at once.", confirm: "Resume" });

/** @type {(app: App, status: JobStatus) => void} */
export const cancelTasks = (app, status) => act(app, status, "cancel", {
  title: `Cancel tasks of ${status.name}`, confirm: "Cancel the tasks", danger: true,
  text: "Cancels every task that is due or under way, with its descendants. Timers for a later time stay.",
});

const VERDICTS = {
  retry: "Send it again",
  succeeded: "Record that it succeeded",
  failed: "Record that it failed",
  skipped: "Record it as skipped",
  cancelled: "Record it as cancelled",
  unknown: "Record it as unknown",
};

/** @type {(app: App, status: JobStatus, scheduledAt?: string, shards?: string) => void} */
export const resolve = (app, status, scheduledAt, shards) => act(app, status, "resolve", {
  title: `Resolve held ${shards ? `shard${/\D/.test(shards) ? "s" : ""} ${shortSet(shards)}` : "shards"} of ${status.name}`,
  text: "Settles the run that holds each shard, so that its later fires can go ahead.", confirm: "Resolve",
  fields: [choiceField("Verdict", "outcome", { "": "Choose…", ...VERDICTS }, true), !shards && shardsField()],
}, shards ? { scheduledAt, shards, seen: "held" } : undefined);

/** @type {(app: App, status: JobStatus) => void} */
export const closeGaps = (app, status) => act(app, status, "resolve", {
  title: `Close gaps of ${status.name}`, confirm: "Close", danger: true, fields: periodFields(status, oldestGap(app, status)),
  text: "Accepts the failed and unknown runs of this period as they are, and releases any that are held. Their work is not done. To do it, use Rerun.",
});

const INSTANCE_VERBS = {
  enable: { confirm: "Enable", text: "It may take shards of this job again." },
  disable: { confirm: "Disable", text: "It takes no shards of this job until it is enabled." },
  shutdown: { confirm: "Shut down", text: "It leaves this job, and returns only when its sidecar is restarted." },
};

/** @type {(app: App, status: JobStatus, instance: {name: string, id: string}, verb: keyof INSTANCE_VERBS) => void} */
export function instance(app, { name: job, instances }, { name, id }, verb) {
  const { confirm, text } = INSTANCE_VERBS[verb];
  // A shutdown by name would also hit a namesake.
  const key = verb === "shutdown" ? "id" : "name";
  const target = { name, id }[key];
  const stops = verb !== "enable" && !instances.some((other) => other.state === "ready" && other[key] !== target);
  const fate = stops ? "No other instance is ready, so the job stops until one is." : "Its shards move to the other instances.";
  askOrder({
    title: `${confirm} ${name} for ${job}`, text: verb === "enable" ? text : `${text} ${fate}`, confirm, danger: stops || verb === "shutdown",
    submit: ({ reason }) => send(app, "POST", `${jobPath(job)}/instances/${encodeURIComponent(target)}/${verb}`, { reason }),
  });
}

/** @type {(app: App, name: string) => void} */
export const drain = (app, name) => askOrder({
  title: `Drain ${name}`, confirm: "Drain", danger: true,
  text: "It gives up its shards of every job, and takes none again until it is restarted. A job that has no other instance stops.",
  submit: ({ reason }) => send(app, "POST", "v1/drain", { instance: name, reason }),
});

/** @type {(app: App, job: string) => void} */
export const remove = (app, job) => askOrder({
  title: `Remove ${job}`, text: "Deletes the job, its progress and its history from the registry. This cannot be undone. A sidecar that declares the job registers it afresh at its next start.", confirm: "Remove", danger: true,
  fields: [
    field("Type the job’s name to confirm", h("input", { name: "name", required: true })),
    choiceField("If a live instance declares it, or it has open tasks", "force", { "": "Do not remove it", true: "Remove it all the same" }),
  ],
  async submit({ name, force, reason }) {
    if (name.trim() !== job) throw new Error(`That is not “${job}”.`);
    await send(app, "DELETE", jobPath(job), { force: Boolean(force), reason });
    location.hash = link({});
  },
});

/** @type {(app: App, job: string) => Promise<unknown>} */
export const dump = (app, job) => app.client.get(`${jobPath(job)}/dump`, {}).then(
  (text) => show(`Nodes of ${job}`, (close) => [h("pre", { class: "dump", tabindex: 0 }, text), h("div", { class: "buttons" }, button("Close", close))]),
  (error) => toast(error.message),
);

/** @type {(app: App, status: JobStatus) => void} */
export const goToTime = (app, status) => ask({
  title: "Go to a time", text: "Shows the fires up to this time.", fields: timeField(status, "Time", { name: "to", required: true }), confirm: "Go",
  async submit({ to }) {
    /** @type {import("./api.js").RunList} */
    const { runs, warning } = await app.client.get(`${jobPath(status.name)}/runs`, { to, limit: 1 });
    if (!runs.length) throw new Error(warning ?? "no run from before then is on record");
    go({ to: runs[0].scheduledAt, fire: undefined, shards: undefined });
  },
});
