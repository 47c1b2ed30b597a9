// Dialogs and toasts. They live outside the page, so its updates never disturb them.

import { h, patch, rememberFocus } from "./dom.js";
import { button } from "./parts.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {Record<string, string>} Values what the fields hold, by name */
/**
 * @typedef {object} Preview
 * @property {Child} content what the order would do
 * @property {string} [confirm] the label of the button that goes ahead; unset if there is nothing to do
 * @property {string} [typed] what must be typed to go ahead, where a slip would cost much
 */
/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} text what will happen
 * @property {Child | (() => Child)} [fields]
 * @property {string} confirm the label of the button that goes ahead
 * @property {boolean} [danger] work or records may be lost, so a stray Enter must not confirm
 * @property {(values: Values, redraw: () => void) => void} [changed] is told of every change to a field
 * @property {(values: Values) => Promise<Preview>} [preview] must have been shown for the same values before submit is called
 * @property {(values: Values) => Promise<unknown>} submit its error keeps the dialog open.
 *   After an InDoubt it must be safe to call again with the same values.
 */

/** What a Question's submit throws if its order may have been done. */
export class InDoubt extends Error {}

/**
 * Opens a modal dialog, and gives the function that draws it again. It belongs to
 * the page on show, so it closes when the address changes. That gives the focus back.
 * @param {string} title
 * @param {(close: () => void) => Child} content
 * @param {() => void} [closed]
 */
export function show(title, content, closed) {
  const refocus = rememberFocus();
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const close = () => dialog.close();
  dialog.ariaLabel = title;
  addEventListener("hashchange", close);
  dialog.onclose = () => {
    removeEventListener("hashchange", close);
    dialog.remove();
    refocus();
    closed?.();
  };
  const draw = () => patch(dialog, h("h2", {}, title), content(close));
  draw();
  dialog.showModal();
  // A browser would focus the box around the fields, if that scrolls.
  if (!dialog.querySelector("[autofocus]")) /** @type {HTMLElement | null} */ (dialog.querySelector("input, select, textarea"))?.focus();
  return draw;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {HTMLFormElement} form */
const valuesOf = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));

/**
 * Identifies what a form would order. Its reason changes nothing of that.
 * @param {HTMLFormElement} form
 */
const orderIn = (form) => JSON.stringify({ ...valuesOf(form), reason: undefined });

/**
 * Asks before an order. If the dialog is left while the order is under way or in
 * doubt, the page keeps a note of it, from which it can be repeated.
 * @param {Question} question
 */
export function ask({ title, text, fields, confirm, danger, changed, preview, submit }) {
  /** @type {"" | "preview" | "order"} */
  let busy = "";
  let failure = "";
  /** @type {Values | undefined} the values of an order that may have been done */
  let inDoubt;
  /** @type {Preview & {order: string} | undefined} */
  let shown;
  let open = true;
  const note = document.createElement("p");

  /**
   * @param {Values} values
   * @param {() => void} [done]
   */
  async function attempt(values, done) {
    [busy, failure] = ["order", ""];
    update();
    try {
      await submit(values);
      [busy, inDoubt] = ["", undefined];
      done?.();
    } catch (error) {
      busy = "";
      if (error instanceof InDoubt) inDoubt = values;
      if (!inDoubt) failure = `Not done: ${messageOf(error)}`;
      else if (error instanceof InDoubt) failure = `Unknown whether it was done: ${messageOf(error)}. Repeating it from here is safe.`;
      else failure = `The repeat was not done: ${messageOf(error)}. It is still unknown whether the first try was.`;
    }
    update();
  }

  /**
   * @param {HTMLFormElement} form
   * @param {NonNullable<Question["preview"]>} load
   */
  async function showPreview(form, load) {
    const order = orderIn(form);
    [busy, failure, shown] = ["preview", "", undefined];
    update();
    try {
      const loaded = await load(valuesOf(form));
      if (order === orderIn(form)) shown = { ...loaded, order };
    } catch (error) {
      failure = `Not done: ${messageOf(error)}`;
    }
    busy = "";
    update();
    /** @type {HTMLElement | null} */ (form.querySelector(".preview"))?.focus(); // so that a second Enter orders nothing
  }

  /**
   * @param {HTMLFormElement} form
   * @param {() => void} close
   */
  function goAhead(form, close) {
    if (inDoubt) return attempt(inDoubt, close);
    if (preview && (!shown?.confirm || shown.order !== orderIn(form))) return showPreview(form, preview);
    const typed = /** @type {HTMLInputElement | null} */ (form.querySelector(".preview input"));
    if (!typed || typed.value.replace(/[\s,.]/g, "") === shown?.typed) return attempt(valuesOf(form), close);
    failure = `Not done: type ${shown?.typed} to confirm.`;
    update();
    typed.focus();
  }

  /** @param {Event & {target: HTMLInputElement}} event */
  function oninput({ target }) {
    if (!target.form || !target.name) return;
    failure = "";
    if (shown?.order !== orderIn(target.form)) shown = undefined;
    changed?.(valuesOf(target.form), update);
    update();
  }

  function update() {
    if (open) return draw();
    const [refocus, repeated] = [rememberFocus(), inDoubt];
    if (busy !== "order" && !failure) note.remove();
    else if (!note.isConnected) document.getElementById("toasts")?.append(note);
    const dismiss = () => {
      failure = "";
      update();
    };
    patch(note, `${title}. `, busy ? "Still working: leaving the question does not stop it." : [failure,
      h("span", { class: "buttons" }, repeated && button("Repeat", () => attempt(repeated)), button("Dismiss", dismiss))]);
    refocus();
  }

  const draw = show(title, (close) => {
    /** @param {SubmitEvent & {target: HTMLFormElement}} event */
    function onsubmit(event) {
      event.preventDefault();
      if (!busy) goAhead(event.target, close);
    }
    const label = busy ? "Working…" : inDoubt ? "Repeat" : preview ? (shown?.confirm ?? "Preview") : confirm;
    return h("form", { onsubmit, oninput, autocomplete: "off" },
      h("div", { class: "question" },
        h("p", {}, text),
        h("fieldset", { disabled: Boolean(inDoubt) }, typeof fields === "function" ? fields() : fields),
        shown && h("div", { class: "preview notice", tabindex: -1, role: "status" }, shown.content,
          shown.typed && field(`Type ${shown.typed} to confirm`, h("input", { inputmode: "numeric" })))),
      h("p", { key: "failure", class: "error", role: "alert" }, failure),
      h("div", { class: "buttons" },
        button("Back", close, { autofocus: danger && !preview }),
        h("button", {
          class: danger && label !== "Preview" ? "primary danger" : "primary", autofocus: !danger && !fields, "aria-disabled": Boolean(busy),
          onclick(event) {
            if (preview && event.detail > 1) event.preventDefault(); // a double click on Preview orders nothing
          },
        }, label)));
  }, () => {
    open = false;
    if (!busy && !inDoubt) failure = "";
    update();
  });
}

/**
 * @param {string} label
 * @param {import("./dom.js").Spec} control
 * @param {string} [hint]
 */
export const field = (label, control, hint) => h("label", {}, h("span", {}, label), control, hint && h("small", {}, hint));

/** @param {string} message */
export function toast(message) {
  const note = document.createElement("p");
  note.textContent = message;
  document.getElementById("toasts")?.append(note);
  setTimeout(() => note.remove(), 10_000);
}
