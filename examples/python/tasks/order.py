"""An order is reserved, charged and shipped in turn. When one of those fails for good, the order is undone."""

from __future__ import annotations

from local import Call, Fail, Sidecar, say

STAGES = ["reserve", "charge", "ship"]
# A stage that failed may still have had its effect, as when its answer was lost. So every stage is undone.
UNDO = ["recall", "refund", "release"]
# Why each order was given up, by runId. Keep this in your database, because a rerun has no checkpoint.
given_up: dict[str, str] = {}


def order(call: Call) -> object:
    """Run one action as a child in each step. The checkpoint says which one the step before began."""
    run_id, last = call["runId"], call["checkpoint"]
    if last and call["children"]["failed"]:
        error = f"{last} failed: {call['children']['results'][0]['error']}"
        if last in UNDO:
            raise Fail(f"{given_up[run_id]}; then {error}; rerun to finish undoing")
        given_up.setdefault(run_id, error)
    actions = UNDO if run_id in given_up else STAGES
    left = actions[actions.index(last) + 1 :] if last in actions else actions
    if left:
        child = {"job": "fulfil", "key": left[0], "input": call["input"]}
        return {"continue": True, "checkpoint": left[0], "spawn": [child], "await": "children"}
    if run_id in given_up:
        raise Fail(f"{given_up[run_id]}; the order was undone")
    return {"shipped": True}


def fulfil(call: Call) -> object:
    """Do one action, with the runId as its idempotency key. An undo must succeed if there is nothing to undo."""
    # A stage may come late, or be rerun by itself. Hold a lock on the order from this check until the action is done.
    if call["key"] in STAGES and call["parent"]["runId"] in given_up:
        raise Fail("the order was given up")
    if call["key"] == "ship" and call["input"]["to"] == "Atlantis":
        raise Fail("no carrier goes to Atlantis")
    say(f"{call['parent']['key']}: {call['key']}")
    return "done"


if __name__ == "__main__":
    with Sidecar({"order": order, "fulfil": fulfil}) as sidecar:
        sidecar.command("""task add order order-7 --input '{"to": "Lisbon"}' --wait""")
        sidecar.command("""task add order order-8 --input '{"to": "Atlantis"}' --wait""")
        sidecar.command("task get order order-8")
