"""Seeded edits, reverts, failures and kills. Ready never stands over work that is not done."""

import random
import time
from pathlib import Path

import pytest

from specstatus.sandbox import wait_for
from tests.kopf.support import holding

SOURCE = Path(__file__).with_name("stormy_operator.py")
FIELDS = "abcd"


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["default", "status"])
def test_storm(request, group, storage):
    seed = request.config.getoption("--storm-seed")
    seed = str(random.randrange(10**6)) if seed == "random" else seed
    print(f"--storm-seed={seed}")
    dice = random.Random(seed)
    group.install("accounts")
    env = {"SEED": seed, "STORAGE": storage}
    accounts = []

    def start():
        group.start(SOURCE, **env)
        accounts.append(newest := group.create("accounts", **dict.fromkeys(FIELDS, 0)))
        wait_for(lambda: holding(newest.get()), "the operator to start")

    start()
    accounts += [group.create("accounts", **dict.fromkeys(FIELDS, 0)) for _ in range(4)]
    earlier = {}
    for step in range(1, 2 * request.config.getoption("--storm-steps")):
        account, roll = dice.choice(accounts), dice.random()
        spec = account.get()["spec"]
        if step % 50 == 0:
            group.kill()
            # Nothing records a handler that was killed, so the next start must find a change.
            for other in accounts:
                other.edit(a=100 + step)
                other.history()  # The server keeps the versions only for a while.
            start()
        elif roll < 0.1:
            account.label(step=str(step))
        elif roll < 0.4:
            account.edit(**earlier.get(account, {}))
        else:
            account.edit(**{name: dice.randrange(3) for name in dice.sample(FIELDS, 2)})
        earlier[account] = spec
        time.sleep(dice.random() / 10)  # It spreads the edits over the stages of a cycle.

    (group.folder / "calm").touch()
    for account in accounts:
        account.edit(a=8)  # kopf may hide this from a handler that it counts as finished.
        wait_for(lambda a=account: is_observed(a.get()), "the handlers to finish")
        account.edit(a=9)
        account.reaches("Ready")

    reasons = []
    for account in accounts:
        history = account.history()
        for at, body in enumerate(history):
            found = holding(body) or {}
            reasons.append(found.get("reason"))
            if found.get("type") == "Ready":
                assert body["status"].get("world") == body["spec"], story(history[: at + 1])
    assert {"HandlerRetrying", "HandlerFailed", "Handled"} <= set(reasons)
    print(f"Ready was shown at {reasons.count('Handled')} of {len(reasons)} versions.")


def is_observed(body):
    return body["status"]["observedGeneration"] == body["metadata"]["generation"]


def story(history):
    return "\n".join(
        f"{body['spec']} {body['status'].get('world')} {(holding(body) or {}).get('reason')}"
        for body in history[-40:]
    )
