"""A case is a program, the inputs that it starts with, and what happens to it then.

The cases of one batch share the operator's processes. So they have the same sequence of moves,
and differ in where each holds its passes and which object each changes.
"""

from dataclasses import dataclass, field

from tests.generated.programs import FAR, KINDS, NAMES, SPEC, Program, child_name, random_program

WATCHES = ("parents", "children", "reads")
CHILD_CHANGES = ("add a note to", "change the value of", "delete", "unlabel", "orphan")
PARENT_CHANGES = ("label", "wipe the status of", "replace", "restore", "move")


@dataclass(frozen=True)
class SetInput:
    place: str  # SPEC, or a kind.
    name: str
    value: str | None  # None removes it.
    is_listed: bool = True  # It has the label that `list` selects.

    def __str__(self):
        if self.value is None:
            return f"remove {self.place} {self.name}"
        unlisted = "" if self.is_listed else ", without the listed label"
        return f"set {self.place} {self.name} to {self.value}{unlisted}"


@dataclass(frozen=True)
class SetKeep:
    keep: bool

    def __str__(self):
        return f"set the spec's keep to {self.keep}"


@dataclass(frozen=True)
class ChangeChild:
    how: str
    kind: str
    name: str
    value: str

    def __str__(self):
        return f"{self.how} {self.kind} {self.name}"


@dataclass(frozen=True)
class ChangeParent:
    how: str
    value: str

    def __str__(self):
        rest = {"restore": " and its children from a backup", "move": " to the other shard"}
        return f"{self.how} the parent{rest.get(self.how, '')}"


@dataclass(frozen=True)
class SetGate:
    closed: int | None

    def __str__(self):
        return "open the gate" if self.closed is None else f"hold passes at gate {self.closed}"


@dataclass(frozen=True)
class HoldWatch:
    process: str  # "leader" or "standby".
    watch: str
    kind: str = ""  # The default is every kind.

    def __str__(self):
        return f"hold back the {self.process}'s watch of {self.kind} {self.watch}".replace(
            "  ", " "
        )


# These moves and HoldWatch concern a whole batch.
RELEASE_WATCHES = "let the watches catch up"
HAND_OVER = "stop the leader, so that the standby takes the Lease"
REST = "open the gate, then let the watches catch up, and check"


def is_shared(move):
    return isinstance(move, HoldWatch | str)


@dataclass
class Inputs:
    """All that decides which children the cluster asks for."""

    items: dict = field(default_factory=dict)  # The last SetInput, by its place and name.
    keep: bool = False

    def record(self, move):
        if isinstance(move, SetKeep):
            self.keep = move.keep
        elif isinstance(move, SetInput) and move.value is None:
            self.items.pop((move.place, move.name), None)
        elif isinstance(move, SetInput):
            self.items[move.place, move.name] = move

    def as_moves(self):
        return (*self.items.values(), *([SetKeep(True)] if self.keep else []))

    def given_by(self, call):
        """The items of a `read` or a `list`, or with None those of the spec."""

        def is_given(item):
            if call is None:
                return item.place == SPEC
            if call.verb == "read":
                return (item.place, item.name) == (call.kind, call.name)
            is_in_scope = call.all_namespaces or item.name != FAR
            return item.place == call.kind and item.is_listed and is_in_scope

        return {item.name: item.value for item in self.items.values() if is_given(item)}

    def asked_for(self, program):
        """The kind and the name of each child."""
        return {
            (write.kind, child_name(write.id, name))
            for write in program.writes
            for name in self.given_by(program.origin(write))
        }


@dataclass(frozen=True)
class Case:
    program: Program
    start: tuple  # The inputs that exist before the parent does.
    moves: tuple  # With None where this case does nothing, while others make a move of their own.

    def __str__(self):
        gates = {move.closed for move in self.moves if isinstance(move, SetGate)}
        first = [*self.start, "create the parent, and wait until it is Ready"]
        moves = [*first, *filter(None, self.moves)]
        return "\n".join(
            [
                "reconcile:",
                *(f"    {line}" for line in self.program.lines(gates)),
                "moves:",
                *(f"    {move}" for move in moves),
            ]
        )


def random_batch(random, size):
    """Each watch of each process is held back in one scene, and none in four more."""
    scenes = [(process, watch) for process in ("leader", "standby") for watch in WATCHES]
    scenes += [("leader", None)] * 3 + [("standby", None)]
    random.shuffle(scenes)
    plan = [move for scene in scenes for move in _random_scene(random, *scene)]
    return [_random_case(random, plan) for _ in range(size)]


def _random_scene(random, process, watch):
    """From rest to rest. A function stands for a move that each case draws for itself.

    A scene is short, because any later pass would hide a change that was missed.
    """
    holds = [HoldWatch(process, watch)] if watch else []
    if holds and random.random() < 0.4:
        other = random.choice(WATCHES)
        kind = "" if other == "parents" else random.choice(KINDS)
        holds.append(HoldWatch(random.choice(["leader", process]), other, kind))
    moves = [_random_gate, _random_change, _random_change, _random_move]
    if process == "standby":
        moves += [HAND_OVER, _random_move]
    if holds and random.random() < 0.3:
        # What a standby knows matters only once it leads.
        earliest = moves.index(HAND_OVER) + 1 if process == "standby" else 2
        moves.insert(random.randint(earliest, len(moves)), RELEASE_WATCHES)
    return [*holds, *moves, REST]


def _random_case(random, plan):
    program, inputs = random_program(random), Inputs()
    for place, name in _inputs_of(program):
        if random.random() < 0.6:
            inputs.record(SetInput(place, name, _random_value(random)))
    start, moves = inputs.as_moves(), []
    for move in plan:
        moves.append(move if is_shared(move) else move(random, program, inputs))
        inputs.record(moves[-1])
    return Case(program, start, tuple(moves))


def _inputs_of(program):
    inputs = []
    for call in program.calls:
        if call.source == SPEC:
            inputs += [(SPEC, name) for name in NAMES]
        elif call.verb == "read":
            inputs.append((call.kind, call.name))
        elif call.verb == "list":
            inputs += [(call.kind, name) for name in NAMES + (FAR,) * call.all_namespaces]
    return sorted(set(inputs))


def _random_value(random):
    return str(random.randrange(1000))


def _random_move(random, program, inputs):
    choices = [_random_gate, _random_change, lambda *_: SetGate(None), lambda *_: None]
    return random.choices(choices, [1, 1, 3, 1])[0](random, program, inputs)


def _random_gate(random, program, inputs):
    """Mostly one between two calls."""
    weights = [4 if 0 < gate < len(program.steps) else 1 for gate in program.gates]
    return SetGate(random.choices(program.gates, weights)[0])


def _random_change(random, program, inputs):
    value, children = _random_value(random), sorted(inputs.asked_for(program))
    [what] = random.choices(["input", "child", "parent"], [4, 4 if children else 0, 2.5])
    if what == "child":
        [how] = random.choices(CHILD_CHANGES, [4, 3, 2, 1, 1])
        return ChangeChild(how, *random.choice(children), value)
    if what == "parent":
        if any(call.keep == "as the spec says" for call in program.calls) and random.random() < 0.6:
            return SetKeep(not inputs.keep)
        return ChangeParent(random.choices(PARENT_CHANGES, [3, 1, 1, 1.5, 2])[0], value)
    place, name = random.choice(_inputs_of(program))
    if (place, name) in inputs.items and random.random() < 0.4:
        return SetInput(place, name, None)
    return SetInput(place, name, value, is_listed=place == SPEC or random.random() < 0.85)
