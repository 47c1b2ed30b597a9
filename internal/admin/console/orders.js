// What all orders share: the role that they need, the reason that they take, and ids.

import { ask, field } from "./dialog.js";
import { h, patch } from "./dom.js";
import { button } from "./parts.js";

/** Makes the id that lets an order be repeated. crypto.randomUUID would need HTTPS. */
export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * A button that leads to an order. views.css hides it from a token that may not give it.
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {import("./dom.js").Props} [props] may lower "data-needs" to "submit"
 */
export const orderButton = (label, onclick, props) => button(label, onclick, { "data-needs": "operate", ...props });

/**
 * Asks before an order. Its values then include `reason`.
 * @param {import("./dialog.js").Question} question
 */
export function askOrder(question) {
  const reason = field("Reason", h("input", { name: "reason", placeholder: "optional" }), "Recorded with the name of your token.");
  const { fields } = question;
  ask({ ...question, fields: () => [...[typeof fields === "function" ? fields() : fields].flat(2), reason] });
}

/**
 * Says in the header whose token this is, and lets the buttons of its role show.
 * @param {import("./main.js").App} app
 */
export function drawCaller(app) {
  /** @type {import("./feeds.js").Feed<{name: string, role: string}>} */
  const { value: caller } = app.feeds.use("caller", [], (signal) => app.client.get("v1/caller", {}, signal));
  document.body.dataset.role = caller?.role ?? "";
  patch(/** @type {HTMLElement} */ (document.getElementById("caller")),
    caller && caller.name !== "anonymous" && [caller.name, h("span", { class: "tag" }, caller.role)]);
}
