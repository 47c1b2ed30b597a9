// An order is reserved, charged and shipped in turn. When one of those fails for good, the order is undone.

const { Fail, run } = require("./local.js");

const STAGES = ["reserve", "charge", "ship"];
// A stage that failed may still have had its effect, as when its answer was lost. So every stage is undone.
const UNDO = ["recall", "refund", "release"];
/** @type {Map<string, string>} why each order was given up, by runId. Keep this in your database, because a rerun has no checkpoint. */
const givenUp = new Map();

/**
 * Runs one action as a child in each step. The checkpoint says which one the step before began.
 * @param {import("./local.js").Call} call
 */
function order({ runId, input, checkpoint: last, children }) {
  if (children?.failed) {
    const error = `${last} failed: ${children.results[0].error}`;
    if (UNDO.includes(last)) throw new Fail(`${givenUp.get(runId)}; then ${error}; rerun to finish undoing`);
    if (!givenUp.has(runId)) givenUp.set(runId, error);
  }
  const actions = givenUp.has(runId) ? UNDO : STAGES;
  const key = actions[actions.indexOf(last) + 1]; // the first, if last is not among them
  if (key) return { continue: true, checkpoint: key, spawn: [{ job: "fulfil", key, input }], await: "children" };
  if (givenUp.has(runId)) throw new Fail(`${givenUp.get(runId)}; the order was undone`);
  return { shipped: true };
}

/**
 * Does one action, with the runId as its idempotency key. An undo must succeed if there is nothing to undo.
 * @param {import("./local.js").Call} call
 */
function fulfil({ key, input, parent }) {
  // A stage may come late, or be rerun by itself. Hold a lock on the order from this check until the action is done.
  if (STAGES.includes(key) && parent && givenUp.has(parent.runId)) throw new Fail("the order was given up");
  if (key === "ship" && input.to === "Atlantis") throw new Fail("no carrier goes to Atlantis");
  console.log(`${parent?.key}: ${key}`);
  return "done";
}

run({ order, fulfil }, async (sidecar) => {
  await sidecar.command(`task add order order-7 --input '{"to": "Lisbon"}' --wait`);
  await sidecar.command(`task add order order-8 --input '{"to": "Atlantis"}' --wait`);
  await sidecar.command("task get order order-8");
});
