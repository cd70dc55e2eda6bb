"""Random `reconcile` functions, as data.

A program works on items, which have a name and a value. They come from the parent's spec, or from
objects that it reads or lists. `apply` and `create` make one child for each item of an earlier
call, and their children are items in turn. All that the calls were shown goes into the status. An
`apply` may also give each child a random key, which it keeps if `children` shows it.

Every program comes to rest on a correct controller. That is why `prune` runs alone and after the
last write, and why no manifest depends on a child that the pass may delete.
"""

import msgspec

SPEC = "spec"
KINDS = ("ConfigMap", "Secret")
NAMES = ("a", "b", "c")
FAR = "far"  # The name of an item in another namespace.


class Call(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    verb: str
    kind: str = ""
    source: str = ""  # SPEC, or the call whose items this one takes.
    target: str = ""  # For `delete` and `read child`: the call that makes those children.
    name: str = ""  # For `read` and `read child`.
    keep: str = ""  # "always", or "as the spec says".
    all_namespaces: bool = False
    has_key: bool = False  # For `apply`.

    @property
    def is_write(self):
        return self.verb in ("apply", "create")

    def __str__(self):
        keep = f", keep {self.keep}" if self.keep else ""
        key = ", with the key that children() shows or else a new one" if self.has_key else ""
        arguments = {
            "read": f"{self.kind} {self.name}",
            "read child": f"{self.kind} {child_name(self.target, self.name)}",
            "list": self.kind + (", in all namespaces" if self.all_namespaces else ""),
            "children": self.kind,
            "apply": f"{self.kind} {self.id}-X for each X in {self.source}{keep}{key}",
            "create": f"{self.kind} {self.id}-X for each X in {self.source}{keep}",
            "delete": f"{self.kind} {self.target}-X for each X not in {self.source}",
            "prune": "",
        }
        return f"{self.id} = {self.verb.split()[0]}({arguments[self.verb]})"


class Program(msgspec.Struct, frozen=True):
    """The calls of one step run concurrently. Gate N is before step N."""

    steps: tuple[tuple[Call, ...], ...]

    @property
    def calls(self):
        return [call for step in self.steps for call in step]

    @property
    def writes(self):
        return [call for call in self.calls if call.is_write]

    @property
    def gates(self):
        """The last two are before and after the status is written."""
        return range(len(self.steps) + 2)

    @property
    def prunes(self):
        return any(call.verb == "prune" for call in self.calls)

    def deletes_for(self, write):
        return any(call.verb == "delete" and call.target == write.id for call in self.calls)

    def is_before(self, first, second):
        step_of = {call.id: n for n, step in enumerate(self.steps) for call in step}
        return step_of[first.id] < step_of[second.id]

    def origin(self, call):
        """The `read` or `list` whose items decide which children a write makes, or None."""
        by_id = {each.id: each for each in self.calls}
        while call and call.is_write:
            call = by_id.get(call.source)
        return call

    def children_shown_by(self, call):
        """The writes and item names whose children a `children` or `read child` can give."""
        return [
            (write, name)
            for write in self.writes
            if write.kind == call.kind and call.target in ("", write.id)
            for name in (*NAMES, FAR)
            if call.name in ("", name)
        ]

    def without(self, removed):
        """Calls that need the removed one go too. Empty steps stay, so gates keep their numbers."""
        smaller = Program(tuple(tuple(c for c in step if c != removed) for step in self.steps))
        for call in smaller.calls:
            if removed.id in (call.source, call.target):
                smaller = smaller.without(call)
        return smaller

    def lines(self, gates):
        texts = [" together with ".join(map(str, step)) for step in self.steps]
        for gate, text in enumerate([*texts, "write_status(all that the calls gave)", ""]):
            if gate in gates:
                yield f"-- gate {gate} --"
            if text:
                yield text


def child_name(write_id, item):
    return f"{write_id}-{item}"


def random_program(random):
    program = Program(())
    for number in range(1, random.randint(2, 4) + 1):
        program = _with_call(random, program, _random_producer(random, program, number))
    if not program.writes:
        program = _with_call(random, program, _random_write(random, program, number + 1))
    for number in range(6, 6 + random.randint(2, 4)):
        program = _with_call(random, program, _random_consumer(random, program, number))
    return program


def _random_producer(random, program, number):
    verb, kind = random.choice(["read", "list", "write", "write"]), random.choice(KINDS)
    if verb == "read":
        return Call(f"read{number}", verb, kind, name=random.choice(NAMES))
    if verb == "list":
        return Call(f"list{number}", verb, kind, all_namespaces=random.random() < 0.3)
    return _random_write(random, program, number)


def _random_write(random, program, number):
    verb, kind = random.choice(["apply", "create"]), random.choice(KINDS)
    earlier = [call.id for call in program.calls]
    source = random.choice([SPEC, *earlier, *earlier])
    keep = random.choices(["", "always", "as the spec says"], [4, 1, 1])[0]
    has_key = verb == "apply" and random.random() < 0.5
    return Call(f"{verb}{number}", verb, kind, source=source, keep=keep, has_key=has_key)


def _random_consumer(random, program, number):
    write = random.choice(program.writes)
    verb = random.choice(["children", "children", "read child", "delete", "prune", "prune"])
    if verb == "children":
        return Call(f"children{number}", verb, write.kind)
    if verb == "read child":
        return Call(f"read{number}", verb, write.kind, target=write.id, name=random.choice(NAMES))
    if verb == "delete":
        origin = program.origin(write)
        source = origin.id if origin else SPEC
        return Call(f"delete{number}", verb, write.kind, source=source, target=write.id)
    return Call(f"prune{number}", verb)


def _with_call(random, program, call):
    """It goes anywhere after the calls that it needs, alone or beside others."""

    def is_needed(other):
        return other.id == call.source or (call.verb == "prune" and other.is_write)

    steps = list(program.steps)
    first = max((n + 1 for n, step in enumerate(steps) if any(map(is_needed, step))), default=0)
    place = random.randint(first, len(steps))
    may_join = place < len(steps) and "prune" not in (call.verb, steps[place][0].verb)
    if may_join and random.random() < 0.4:
        steps[place] += (call,)
    else:
        steps.insert(place, (call,))
    return Program(tuple(steps))
