// A workflow: runs and their descendants as a tree, beside a timeline.

import { h } from "./dom.js";
import { loadFamily } from "./family.js";
import { count, duration, number } from "./format.js";
import { card, stepButton, trouble } from "./parts.js";
import { link } from "./route.js";
import { hasEnded, taskLink } from "./task-api.js";
import { explanation, stateBadge } from "./task-parts.js";

/** @typedef {import("./main.js").App} App */
/** @typedef {import("./dom.js").Child} Child */
/**
 * A run in the tree: a task's, a shard's or a hook's.
 * @typedef {{name: string, href: string, job: string, runId: string, state: string, cancelling?: boolean, resolved?: boolean, waiting?: string,
 *   error?: string, spawned?: number, scheduledAt: string, startedAt?: string, awaitSince?: string, endedAt?: string, order?: Child}} Node
 */
/** @typedef {{open: boolean, cursor: string}} Branch how much of a run's children is on show */
/** @typedef {{node: Node, branch?: Branch, feed?: import("./feeds.js").Feed<import("./family.js").Family>, below: Tree[]}} Tree */
/** @typedef {[from: number, to: number]} Span in milliseconds */

/**
 * @param {import("./task-api.js").Task} task
 * @returns {Node}
 */
export const taskNode = (task) => ({ ...task, name: task.key, href: taskLink(task), endedAt: hasEnded(task.state) ? task.endedAt : undefined });

/**
 * @param {App} app
 * @param {Node[]} roots
 */
export function workflow(app, roots) {
  const trees = roots.map((node, i) => grow(app, node, i === 0));
  /** @type {(tree: Tree) => Span[]} */
  const spansIn = ({ node, below }) => [...Object.values(phases(node)), ...below.flatMap(spansIn)];
  const times = trees.flatMap(spansIn).flat();
  /** @type {Span} */
  const whole = times.length ? [Math.min(...times), Math.max(...times)] : [Date.now(), Date.now()];
  return card("Workflow", h("span", { class: "legend" }, ["due", "working", "awaiting"].map((phase) => h("span", {}, h("i", { class: `phase ${phase}` }), ` ${phase}`))),
    h("div", { class: "node scale muted" }, h("span", { class: "track" }, h("span", {}, app.clock.show(new Date(whole[0]).toISOString())), h("span", {}, `+${duration(whole[1] - whole[0])}`))),
    h("ul", { class: "tree" }, trees.map((tree) => item(app, tree, whole, 0))));
}

/**
 * Loads the branches that are open. At first that is one path, down the children that most need attention.
 * @param {App} app
 * @param {Node} node
 * @param {boolean} open
 * @returns {Tree}
 */
function grow(app, node, open) {
  const { job, runId, spawned } = node;
  if (!spawned) return { node, below: [] };
  const branch = app.branches.get(runId) ?? { open, cursor: "" };
  if (!branch.open) return { node, branch, below: [] };
  app.branches.set(runId, branch);
  const wanted = { job, runId, spawned, cursor: branch.cursor };
  const feed = app.feeds.use(`family ${runId}`, [wanted], (signal) => loadFamily(app.client, wanted, signal));
  return { node, branch, feed, below: (feed.value?.children ?? []).map((task, i) => grow(app, taskNode(task), i === 0 && task.state !== "succeeded")) };
}

/**
 * Splits a run's time so far into waiting for its start, working or retrying, and its present wait for children or a signal.
 * @param {Node} node
 * @returns {Record<string, Span>}
 */
function phases({ scheduledAt, startedAt, awaitSince, endedAt }) {
  const end = endedAt ? Date.parse(endedAt) : Date.now();
  const [due, started, awaiting] = [scheduledAt, startedAt, awaitSince].map((time) => (time ? Date.parse(time) : end));
  /** @type {[string, Span][]} */
  const all = [["due", [due, started]], ["working", [started, awaiting]], ["awaiting", [awaiting, end]]];
  // A rerun may start weeks after its fire, which would leave no room for the rest.
  return Object.fromEntries(all.filter(([phase, [from, to]]) => (phase === "working" ? startedAt : from < to && (phase !== "due" || !startedAt))));
}

/**
 * @param {App} app
 * @param {Tree} tree
 * @param {Span} whole
 * @param {number} depth
 * @returns {import("./dom.js").Spec}
 */
function item(app, { node, branch, feed, below }, whole, depth) {
  /** @param {Partial<Branch>} changes */
  const change = (changes) => {
    app.branches.set(node.runId, { open: true, cursor: "", ...changes });
    app.redraw();
  };
  return h("li", { key: node.runId, style: `--depth: ${depth}` },
    h("div", { class: "node" },
      h("div", { class: "who" },
        branch && h("button", { class: "twist", "aria-expanded": branch.open, "aria-label": `Children of ${node.name}`, onclick: () => change({ open: !branch.open }) }),
        h("a", { href: node.href }, node.name), h("small", {}, node.job, Boolean(node.spawned) && `, ${children(node.spawned ?? 0)}`)),
      h("div", { class: "what" }, stateBadge(node), explanation(app, node), node.order),
      timeline(node, whole)),
    feed && h("ul", { "aria-label": `Children of ${node.name}` },
      h("li", { key: "family", class: "family", style: `--depth: ${depth + 1}` }, trouble(feed), feed.value && summary(node, feed.value, branch?.cursor ?? "", change)),
      below.map((tree) => item(app, tree, whole, depth + 1))));
}

/** @param {number} n */
const children = (n) => count(n, "child").replace("childs", "children");

/**
 * @param {Node} node
 * @param {Span} whole
 */
function timeline(node, [first, last]) {
  const spans = Object.entries(phases(node));
  /** @param {number} ms */
  const percent = (ms) => `${(100 * ms) / Math.max(last - first, 1)}%`;
  const text = spans.map(([phase, [from, to]]) => `${phase} for ${duration(to - from)}`).join(", ");
  return h("div", { class: "track", "data-state": node.state === "scheduled" ? "open" : node.state },
    h("div", { class: "lane" }, spans.map(([phase, [from, to]]) => h("i", { key: phase, class: `phase ${phase}`, style: `left: ${percent(from - first)}; width: ${percent(to - from)}` }))),
    h("small", {}, text));
}

/**
 * @param {Node} parent
 * @param {import("./family.js").Family} family
 * @param {string} cursor
 * @param {(changes: Partial<Branch>) => void} change
 */
function summary(parent, { children: shown, counts, next, moreIn }, cursor, change) {
  const states = Object.entries(counts).filter(([, n]) => n > 0).map(([state, n]) => `${number(n)} ${state}`);
  const paged = Boolean(next || cursor);
  return [
    h("span", { class: "muted" }, states.join("; ") || "Its children are no longer kept", paged && `; ${number(shown.length)} shown`),
    moreIn.map((job) => h("a", { key: job, href: link({ job, parent: parent.runId, state: "unsuccessful" }) }, `All in ${job} that did not succeed`)),
    paged && h("span", { class: "buttons" }, stepButton("First", Boolean(cursor), () => change({})), stepButton("Next", Boolean(next), () => change({ cursor: next }))),
  ];
}
