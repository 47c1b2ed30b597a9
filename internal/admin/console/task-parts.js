// Small pieces that the views of tasks and workflows share.

import { h } from "./dom.js";
import { badge } from "./parts.js";
import { readable } from "./words.js";

/** @typedef {import("./main.js").App} App */
/** @typedef {{state: string, cancelling?: boolean, resolved?: boolean}} Standing */

/** @param {Standing} run */
export const stateBadge = ({ state, cancelling, resolved }) =>
  badge(state === "scheduled" ? "open" : resolved ? "resolved" : state, `${state}${cancelling ? ", cancelling" : resolved ? ", resolved" : ""}`);

/**
 * Says what a run waits for, and why it failed.
 * @param {App} app
 * @param {{waiting?: string, error?: string}} run
 */
export const explanation = (app, { waiting, error }) => [
  waiting && h("div", { key: "waiting" }, `Waits for ${app.say(waiting)}`),
  error && h("div", { key: "error", class: "error brief" }, readable(error)),
];
