// One job's page.

import * as actions from "./actions.js";
import { jobPath } from "./api.js";
import { causes } from "./causes.js";
import { detail } from "./detail.js";
import { toast } from "./dialog.js";
import { h } from "./dom.js";
import { edit } from "./edit.js";
import { eventLog } from "./events.js";
import { fireFacts, fireWorkflow } from "./fire.js";
import { count, number, shift } from "./format.js";
import { columnsThatFit, grid } from "./grid.js";
import { nextFire, schedule, unreadable } from "./jobs.js";
import { orderButton } from "./orders.js";
import { badge, button, card, facts, healthBadge, shortSet, stepButton, table, trouble } from "./parts.js";
import { go, link } from "./route.js";
import { parseRange, parseSet, rowsOf, size, within } from "./shards.js";
import { backlog, endedLast, taskList } from "./tasks.js";
import { loadTimeline, pageAfter, withOpenFires } from "./timeline.js";

/** @typedef {import("./main.js").App} App */
/** @typedef {import("./api.js").JobStatus} JobStatus */
/** @typedef {import("./route.js").Route} Route */
/** @typedef {{app: App, route: Route, status: JobStatus, range: import("./shards.js").Range}} JobView range is the grid's shards */

// How many shards' own states are read where the grid does not show each shard.
const BUSY_SHARDS = 250;

/** @type {Record<string, string>} by an instance's state, whose colour and symbol it takes; any other is a fault */
const INSTANCE_MARKS = { ready: "ok", disabled: "paused", absent: "paused", replaced: "paused", draining: "waiting", "on trial": "waiting", "standing by": "waiting" };

/**
 * @param {App} app
 * @param {string} name
 * @param {Route} route
 */
export function jobPage(app, name, route) {
  const feed = app.feeds.use(`status ${name}`, [route.rows], statusLoader(app, name, route.rows));
  const status = feed.value;
  app.clock.jobZone = status?.timeZone;
  return h("div", { key: `job ${name}`, class: "page" },
    h("div", { class: "title" },
      h("div", {},
        h("div", { class: "name" }, h("a", { href: link({}) }, "Jobs"), h("span", { class: "muted" }, "/"), h("h1", { tabindex: -1 }, name), status && healthBadge(status.health, feed)),
        status?.description && h("p", { class: "muted" }, status.description)),
      status && (status.tasks ? taskJobActions(app, status) : jobActions(app, status))),
    trouble(feed),
    status && [
      causes(app, status),
      status.tasks ? taskJob(app, route, status, status.tasks) : [!unreadable(status) && overview(app, status), columns(app, route, status)],
    ]);
}

/**
 * Reads the job with the shards that have rows of their own, or else with the busy ones.
 * @param {App} app
 * @param {string} name
 * @param {string | undefined} rows
 * @returns {(signal: AbortSignal, previous: JobStatus | undefined) => Promise<JobStatus>}
 */
function statusLoader(app, name, rows) {
  return async (signal, previous) => {
    /** @type {(query: import("./api.js").Query) => Promise<JobStatus>} */
    const get = (query) => app.client.get(jobPath(name), query, signal);
    const busy = () => get({ busy: true, limit: BUSY_SHARDS });
    // Each request has the sidecar read all the job's shards, so a large job gets only one.
    const first = rows || previous ? undefined : await busy();
    const range = parseRange(rows ?? `0-${Math.max(((first ?? previous)?.shardingTotalCount ?? 0) - 1, 0)}`);
    if (first?.tasks || rowsOf(range).length < size([range])) return first ?? busy();
    return get({ limit: size([range]), cursor: range[0] }); // this list's cursor is a shard's number
  };
}

/**
 * @param {App} app
 * @param {JobStatus} status
 */
function jobActions(app, status) {
  const { name } = status;
  return h("div", { class: "buttons", role: "group", "aria-label": "Actions" },
    status.health === "held" && orderButton("Resolve…", () => actions.resolve(app, status), { class: "primary" }),
    orderButton("Trigger…", () => actions.trigger(app, status)),
    !status.paused && orderButton("Pause…", () => actions.pause(app, status)),
    (status.paused || status.pausedShards) && orderButton("Resume…", () => actions.resume(app, status)),
    orderButton("Rerun…", () => actions.rerunPeriod(app, status)),
    status.cron && orderButton("Backfill…", () => actions.backfill(app, status)),
    orderButton("Cancel runs…", () => actions.cancel(app, status)),
    orderButton("Remove…", () => actions.remove(app, name), { class: "danger" }));
}

/**
 * @param {App} app
 * @param {JobStatus} status
 */
function taskJobActions(app, status) {
  return h("div", { class: "buttons", role: "group", "aria-label": "Actions" },
    status.paused ? orderButton("Resume…", () => actions.resumeTasks(app, status)) : orderButton("Pause…", () => actions.pauseTasks(app, status)),
    orderButton("Rerun…", () => actions.rerunPeriod(app, status)),
    orderButton("Cancel tasks…", () => actions.cancelTasks(app, status)),
    orderButton("Remove…", () => actions.remove(app, status.name), { class: "danger" }));
}

/**
 * A task job has no fires, and its shards are only the partitions of its keys, so it gets no grid.
 * @param {App} app
 * @param {Route} route
 * @param {JobStatus} status
 * @param {import("./api.js").TaskCounts} tasks
 */
function taskJob(app, route, status, tasks) {
  return [
    backlog(app, status, tasks),
    h("div", { key: "columns", class: "split" },
      h("div", { class: "stack" }, taskList(app, status.name, route), endedLast(app, status.name), instances(app, status), eventLog(app, status.name, route)),
      h("div", { class: "stack" }, settings(app, status))),
  ];
}

/**
 * @param {App} app
 * @param {JobStatus} status
 */
function overview(app, status) {
  const states = Object.entries(status.states).filter(([, n]) => n > 0).map(([state, n]) => `${number(n)} ${state}`);
  return h("section", { key: "overview", class: "card", "aria-label": "Overview" }, facts([
    ["Schedule", schedule(status)],
    ["Next fire", nextFire(app, status)],
    ["Shards", [number(status.shardingTotalCount), h("small", {}, states.join(", "))]],
    ["Paused shards", status.pausedShards && shortSet(status.pausedShards)],
    ["Leader", [status.leader || "none", h("small", {}, `of ${count(status.instanceCount, "instance")}`)]],
  ], "tiles"));
}

/**
 * @param {App} app
 * @param {Route} route
 * @param {JobStatus} status
 */
function columns(app, route, status) {
  /** @type {(total: number) => import("./shards.js").Range} */
  const rangeOf = (total) => within(parseSet(route.rows ?? ""), [0, total - 1])[0] ?? [0, Math.max(total - 1, 0)];
  const wanted = { job: status.name, columns: columnsThatFit(), to: route.to };
  /** @type {import("./feeds.js").Feed<import("./timeline.js").Timeline>} */
  const feed = app.feeds.use(`timeline ${status.name}`, [wanted], (signal) => loadTimeline(app.client, wanted, signal));
  const timeline = feed.value && withOpenFires(feed.value, status, wanted);
  const fires = timeline?.fires ?? [];
  // Fires from before a change of the shard count may have more shards.
  const view = { app, route, status, range: rangeOf(Math.max(status.shardingTotalCount, ...fires.map((fire) => fire.shardingTotalCount))) };
  const at = route.fire ?? fires.at(-1)?.scheduledAt;

  const newer = () => pageAfter(app.client, status.name, route.to ?? "", wanted.columns).then((to) => go({ to }), (error) => toast(error.message));
  const runs =
    h("section", { key: "runs", class: "card runs", "aria-label": "Runs" },
      h("header", {},
        h("div", { class: "name" }, h("h2", {}, "Runs"), route.rows && h("a", { href: link({ ...route, rows: undefined }) }, "Zoom out")),
        h("div", { class: "buttons" },
          stepButton("Older", Boolean(timeline?.older && fires.length), () => go({ to: shift(fires[0].scheduledAt, -1) })),
          stepButton("Newer", Boolean(route.to), newer),
          stepButton("Now", Boolean(route.to), () => go({ to: undefined })),
          button("Go to…", () => actions.goToTime(app, status)))),
      h("div", { class: "body" },
        trouble(feed),
        timeline?.warning && h("p", { class: "notice" }, app.say(timeline.warning)),
        timeline && (fires.length ? grid(view, timeline, at)
          : !timeline.warning && h("p", { key: "none", class: "empty" }, route.to ? "No run from before then is on record." : "This job has not fired yet.")),
        timeline?.backlog && h("p", { key: "backlog", class: "muted" }, "There are later fires too, which have no outcome yet.")));
  return h("div", { key: "columns", class: "split" },
    runs,
    h("div", { class: "stack" }, at && detail(view, at, timeline), at && fireFacts(view, at), settings(app, status)),
    h("div", { class: "stack" }, at && fireWorkflow(view, at), instances(app, status), requests(app, status), eventLog(app, status.name, route)));
}

/**
 * @param {App} app
 * @param {JobStatus} status
 */
function instances(app, status) {
  const rows = status.instances.map(({ name, id, state, reason, declaration, release, label: place, leader, shards }) => {
    /** @type {(label: string, verb: "enable" | "disable" | "shutdown") => import("./dom.js").Spec} */
    const action = (label, verb) => orderButton(`${label}…`, () => actions.instance(app, status, { name, id }, verb), { "aria-label": `${label} ${name}` });
    return h("tr", { key: `${name} ${id}` },
      h("th", { scope: "row" }, name, " ", leader && h("span", { class: "tag" }, "leader"), h("small", {}, [release && `shardcar ${release}`, place].filter(Boolean).join(", "))),
      h("td", {}, badge(INSTANCE_MARKS[state] ?? "failing", state), reason && h("small", { title: app.say(reason) }, app.say(reason))),
      h("td", {}, declaration && [status.tasks && !declaration.cron && declaration.shardingTotalCount === status.shardingTotalCount ? "tasks"
        : [`${count(declaration.shardingTotalCount, "shard")}, `, declaration.cron ? h("code", {}, declaration.cron) : "when triggered"],
        h("small", {}, `${declaration.inForce ? "in force" : "not in force"} (${declaration.digest.slice(0, 8)})`)]),
      h("td", {}, status.tasks ? `${size(parseSet(shards))} of ${status.shardingTotalCount} partitions`
        : shards ? [shortSet(shards), h("span", { class: "muted" }, ` (${count(size(parseSet(shards)), "shard")})`)] : "none"),
      h("td", {}, h("div", { class: "buttons" },
        state === "disabled" || state === "absent" ? action("Enable", "enable") : action("Disable", "disable"),
        state !== "absent" && action("Shut down", "shutdown"))));
  });
  return card("Instances", false,
    rows.length ? table(["Name", "State", "Declares", status.tasks ? "Share of keys" : "Shards", "Actions"], rows) : h("p", { class: "empty" }, "No instance has this job."));
}

/**
 * @param {App} app
 * @param {JobStatus} status
 */
function requests({ clock }, { triggers }) {
  return triggers && card("Requests under way", false,
    table(["Kind", "Fires", "Shards"], triggers.map(({ seq, source, from, to, shards }) => h("tr", { key: seq },
      h("td", {}, source), h("td", {}, clock.show(from), Date.parse(to) > Date.parse(from) && ` to ${clock.show(to)}`), h("td", {}, shards ? shortSet(shards) : "all")))));
}

/**
 * @param {App} app
 * @param {JobStatus} status
 */
function settings(app, status) {
  return card("Settings",
    h("div", { class: "buttons" }, orderButton("Edit…", () => edit(app, status)), button("Nodes", () => actions.dump(app, status.name))),
    h("div", { class: "body" }, facts(Object.entries(status.settings).map(([key, value]) => [key, wrapAtCommas(value.length > 200 ? `${value.slice(0, 200)}…` : value)]), "facts settings")));
}

/** @param {string} text */
const wrapAtCommas = (text) => text && text.split(/(?<=,)/).map((piece) => h("span", {}, piece));
