// What the selected fire has beside its shards: its own definition, its hooks and THEN, and its runs' children.

import { jobPath } from "./api.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { orderButton } from "./orders.js";
import { appText, badge, card, facts, jsonBlock, trouble } from "./parts.js";
import { link } from "./route.js";
import { parseRange, rowsAround } from "./shards.js";
import { signalShards } from "./task-orders.js";
import { workflow } from "./workflow.js";

/** @typedef {import("./job.js").JobView} JobView */
/** @typedef {import("./workflow.js").Node} Node */
/**
 * @typedef {{shardingTotalCount: number, cron?: string, timeZone?: string, parameter?: string, shardParameters?: Record<string, string>,
 *   parametersGone?: boolean, current: boolean}} Definition
 * @typedef {{definition?: Definition, input?: unknown, hooks?: {hook: string, state: string, reason?: string}[],
 *   then?: {job: string, state: string}[], warning?: string}} FireFacts
 */

// How many shards' parameters are listed, and how many shards' runs are looked at for children.
const MAX_SHARDS = 25;

/** @type {Record<string, [mark: string, label: string, why: string]>} by a handover's state */
const HANDOVERS = {
  fired: ["succeeded", "fired", ""],
  waiting: ["waiting", "not yet", "It fires once all of this fire has succeeded."],
  withheld: ["skipped", "not fired", "Some of this fire did not succeed. A rerun that succeeds fires it."],
  owed: ["held", "not taken yet", "The fire is kept for it. If that lasts, it is not registered, is damaged, or has too many triggers waiting."],
  unknown: ["pruned", "not on record", "It has no run of this fire. Its history may be pruned, or THEN may not have named it then."],
};

/**
 * @param {JobView} view
 * @param {string} at
 */
export function fireFacts({ app, route, status }, at) {
  const query = { scheduledAt: at, shards: route.shards };
  /** @type {import("./feeds.js").Feed<FireFacts>} */
  const feed = app.feeds.use(`fire ${status.name}`, [query], (signal) => app.client.get(`${jobPath(status.name)}/fire`, query, signal));
  const fire = feed.current ? feed.value : undefined;
  return [
    fire && (fire.hooks || fire.then) && card("Hooks and THEN", false, h("ul", { class: "body groups" },
      (fire.hooks ?? []).map(({ hook, state, reason }) =>
        h("li", { key: hook }, h("b", {}, `${hook} hook`), badge(state || "pruned", state || "no run on record"), appText(reason))),
      (fire.then ?? []).map(({ job, state }) => h("li", { key: `then ${job}` },
        h("b", {}, "then ", h("a", { href: link({ job, fire: state === "fired" ? at : undefined }) }, job)),
        badge(HANDOVERS[state][0], HANDOVERS[state][1]), h("small", {}, HANDOVERS[state][2]))))),
    card("Definition of this fire", false, h("div", { class: "body" },
      trouble({ ...feed, value: fire }),
      fire?.warning && h("p", { key: "warning", class: "notice" }, app.say(fire.warning)),
      fire && (fire.definition ? definition(fire.definition, route.shards) : !fire.warning && h("p", { key: "none", class: "muted" }, "Nothing on record gives it.")),
      jsonBlock("Input", fire?.input))),
  ];
}

/**
 * @param {Definition} d
 * @param {string | undefined} shards the selected ones
 */
function definition(d, shards) {
  const [lo, hi] = shards ? parseRange(shards) : [0, Infinity];
  const parameters = Object.entries(d.shardParameters ?? {}).filter(([item]) => lo <= Number(item) && Number(item) <= hi);
  return [
    !d.current && h("p", { key: "past", class: "notice" }, d.parametersGone
      ? "Its parameters are no longer kept, and may differ from today’s." : "Its shard count or parameters differ from today’s. A rerun uses these."),
    facts([
      ["Schedule", d.cron ? [h("code", {}, d.cron), ` ${d.timeZone ?? ""}`] : undefined],
      ["Shards", number(d.shardingTotalCount)],
      ["Job’s parameter", d.parameter],
      ...parameters.slice(0, MAX_SHARDS).map(([item, value]) => /** @type {[string, string]} */ ([`Shard ${item}`, value])),
      ["Other shards", parameters.length > MAX_SHARDS && "Select one to see its parameter."],
    ]),
  ];
}

/**
 * The tree of the selected runs that have children or wait for a signal, if there are any.
 * @param {JobView} view
 * @param {string} at
 */
export function fireWorkflow(view, at) {
  const { app, route, status } = view;
  const query = { from: at, to: at, shards: route.shards, hooks: true, limit: MAX_SHARDS };
  /** @type {import("./feeds.js").Feed<{runs: import("./task-api.js").EndedRun[]}>} */
  const feed = app.feeds.use(`parents ${status.name}`, [query], (signal) => app.client.get(`${jobPath(status.name)}/runs`, query, signal));
  const [lo, hi] = route.shards ? parseRange(route.shards) : [-1, Infinity];
  const ended = (feed.current && feed.value ? feed.value.runs : []).map((run) =>
    shardNode(view, run.shardingItem, { ...run, state: run.outcome, error: run.reason, spawned: run.children }));
  const open = [{ shardingItem: -1, run: status.hook, waiting: undefined }, ...status.shards].flatMap(({ shardingItem: item, run, waiting }) =>
    run?.scheduledAt === at && lo <= item && item <= hi ? [shardNode(view, item, { ...run, waiting, error: run.setbacks?.at(-1)?.error })] : []);
  // An open rerun takes the place of its earlier outcome.
  const roots = [...new Map([...ended, ...open].map((node) => [node.runId, node])).values()].filter((node) => node.spawned || node.order);
  roots.sort((a, b) => Number(a.state === "succeeded") - Number(b.state === "succeeded"));
  return roots.length > 0 && workflow(app, roots.slice(0, MAX_SHARDS));
}

/**
 * @param {JobView} view
 * @param {number} item -1 for a hook
 * @param {Omit<Node, "name" | "href" | "job"> & {hook?: string, await?: string}} run
 * @returns {Node}
 */
function shardNode({ app, status: { name: job, shardingTotalCount } }, item, run) {
  const shard = run.hook ? undefined : item;
  return {
    ...run, job, name: run.hook ? `${run.hook} hook` : `shard ${item}`,
    href: link({ job, fire: run.scheduledAt, ...(!run.hook && { shards: `${item}`, rows: rowsAround(item, shardingTotalCount) }) }),
    order: run.await === "signal" && h("div", { class: "buttons" }, orderButton("Signal…", () => signalShards(app, job, shard), { "data-needs": "submit" })),
  };
}
