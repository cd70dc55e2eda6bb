"""The record's rules alone, over far more orders of events than a storm on a server can reach."""

import random

from specstatus.kopf.record import NO_SPEC, Attempt, Record, digest

FIELDS = "abc"


class Operator:
    """One create and one update handler for each field. An update acts only on its diff."""

    def __init__(self, dice):
        self.dice, self.world, self.essences = dice, {}, {}
        self.record = Record("owner", NO_SPEC, [NO_SPEC])
        self.edit(dict.fromkeys(FIELDS, 0))

    def edit(self, spec):
        self.spec, self.digest = spec, digest({"spec": spec})
        self.essences[self.digest] = {"spec": spec}

    def is_ready(self):
        record = self.record
        return record.next_base(self.digest) is None and record.handled == self.digest

    def step(self, outcomes):
        """One pass of kopf."""
        record, base = self.record, self.record.next_base(self.digest)
        if base is None:
            return
        if record.spec != self.digest:
            record.begin(self.digest, self.essences)
            return
        verb = "create" if base == NO_SPEC else "update"
        finished = {*record.succeeded, *(h for h, last in record.attempts.items() if last.final)}
        due = [field for field in FIELDS if f"{verb}-{field}" not in finished]
        if not due:
            record.end_cycle(base)
            return

        field, outcome = self.dice.choice(due), self.dice.choice(outcomes)
        if base == NO_SPEC or self.essences[base]["spec"][field] != self.spec[field]:
            self.world[field] = self.spec[field] if outcome == "success" else "half done"
        if outcome == "success":
            record.note_success(f"{verb}-{field}", base, self.essences)
        elif outcome != "kill":
            record.note_attempt(f"{verb}-{field}", Attempt("spec", "No.", outcome == "permanent"))


def test_ready_is_true_whenever_it_is_claimed_and_comes_once_the_trouble_ends():
    outcomes, claims = ["success"] * 7 + ["temporary", "permanent", "kill"], 0
    for seed in range(300):
        dice = random.Random(seed)
        operator = Operator(dice)
        for _ in range(200):
            if dice.random() < 0.15:
                operator.edit(operator.spec | {dice.choice(FIELDS): dice.randrange(3)})
            else:
                operator.step(outcomes)
            if operator.is_ready() and not operator.record.attempts:
                claims += 1
                assert operator.world == operator.spec, seed

        operator.edit(operator.spec | {"a": 9})
        for _ in range(200):
            operator.step(["success"])
        assert operator.is_ready(), seed
        assert operator.world == operator.spec, seed
    assert claims > 1000
