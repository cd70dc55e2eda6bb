"""The moves of the storm, and what must hold once it is over."""

import random
import time
from collections import Counter

from specstatus.errors import ApiError
from specstatus.sandbox import wait_for
from tests.e2e.support.proxy import watches, writes
from tests.e2e.support.space import (
    CRD_FILE,
    CRD_PATH,
    DEPLOYMENT,
    JSON_PATCH,
    STATUS_REMOVAL,
    UNPULLABLE,
    condition,
    container,
    env,
    is_in,
)

NAMES = [f"foo-{number}" for number in range(20)]
REFUSED = {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}
FAULTS = {
    "429": lambda proxy: proxy.refuse(429, retry_after=1),
    "500": lambda proxy: proxy.refuse(500),
    "500 on writes": lambda proxy: proxy.refuse(500, writes()),
    "401": lambda proxy: proxy.refuse(401),
    "403 on watches": lambda proxy: (proxy.refuse(403, watches()), proxy.cut()),
    "410": lambda proxy: (proxy.refuse(410, watches()), proxy.cut()),
    "freeze": lambda proxy: proxy.freeze(),
    "cut": lambda proxy: proxy.cut(),
    "lag": lambda proxy: setattr(proxy, "lag", 0.05),
    "late parents": lambda proxy: [proxy.stall_watches(each) for each in ("foos", "webapps")],
    "late Deployments": lambda proxy: proxy.stall_watches("deployments"),
    "held writes": lambda proxy: proxy.hold(writes("/apis/")),
}


class Storm:
    """On Foos. A subclass for another kind replaces what depends on the kind."""

    def __init__(self, seed, space, start_operator, proxy):
        self.seed = random.randrange(10**6) if seed == "random" else int(seed)
        self.random = random.Random(self.seed)
        self.space, self.proxy = space, proxy
        self.counts = Counter()
        self.operators = [start_operator(via=proxy) for _ in range(2)]
        for name in NAMES:
            self.create(name)

    def moves(self):
        return {
            self.edit: 20, self.scale: 12, self.create: 8, self.delete: 4, self.re_create: 6,
            self.drift: 10, self.delete_child: 4, self.forge: 10, self.write_beside: 5,
            self.disturb: 3, self.heal: 14, self.restart_operator: 1, self.kill_server: 0.15,
            self.lose_subresource: 0.15,
        }  # fmt: skip

    def rage(self, steps, more_moves):
        moves = self.moves() | more_moves
        for _ in range(steps):
            [move] = self.random.choices(list(moves), list(moves.values()))
            name, pause = self.random.choice(NAMES), self.random.expovariate(15)
            try:
                self.counts[move(name) or move.__name__] += 1
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
            time.sleep(pause)  # Paces the load. Nothing is awaited here.

    def create(self, name):
        self.space.create(name, replicas=self.random.randrange(3))

    def edit(self, name):
        changes = [
            {"env": env(A=str(self.random.randrange(3)))},
            {"env": None, "port": None},
            {"port": 80},
            {"image": UNPULLABLE},
            {"image": "one", "resources": None},
            {"image": "two", "resources": None},
            {"resources": REFUSED},
        ]
        self.space.edit(name, **self.random.choice(changes))

    def scale(self, name):
        replicas = self.random.randrange(4)
        self.space.api.merge(f"{self.space.foo_path(name)}/scale", {"spec": {"replicas": replicas}})

    def delete(self, name):
        self.space.delete(name, self.random.choice(["Background", "Foreground", "Orphan"]))

    def re_create(self, name):
        replicas = self.random.randrange(3)
        self.space.delete(name)
        self.space.create(name, replicas=replicas)

    def drift(self, name):
        if self.random.random() < 0.7:
            self.space.edit_child(name, replicas=4)
        else:
            labels = {"app.kubernetes.io/managed-by": None}
            if (child := self.space.child(name)) and child["metadata"].get("ownerReferences"):
                self.space.api.merge(self.space.child_path(name), {"metadata": {"labels": labels}})

    def delete_child(self, name):
        self.space.api.delete(self.space.child_path(name))

    def forge(self, name):
        forgeries = [
            {},
            {"observedGeneration": 999},
            {"replicas": 77},
            {"conditions": [condition("Ready"), condition("Stalled")]},
        ]
        self.space.write_status(name, **self.random.choice(forgeries))

    def write_beside(self, name):
        status = self.space.get(name)["status"]
        others = [c for c in status.get("conditions", []) if c["type"] != "example.com/Audited"]
        self.space.write_status(
            name, hello=name, conditions=[*others, condition("example.com/Audited")]
        )

    def disturb(self, _):
        fault = self.random.choice(list(FAULTS))
        FAULTS[fault](self.proxy)
        return f"fault: {fault}"

    def heal(self, _):
        self.proxy.heal()

    def restart_operator(self, _):
        operator, gently = self.random.choice(self.operators), self.random.random() < 0.5
        # Until Python has started, a signal kills it and no code of ours has a say.
        operator.wait_until_listening()
        operator.stop() if gently else operator.kill()
        operator.start()
        return "fault: SIGTERM" if gently else "fault: SIGKILL"

    def kill_server(self, _):
        self.space.cluster.kill_api_server()
        self.space.cluster.start_api_server()
        return "fault: API server killed"

    def lose_subresource(self, _):
        self.space.api.request("PATCH", CRD_PATH, STATUS_REMOVAL, JSON_PATCH)
        self.space.cluster.kubectl("apply", "-f", CRD_FILE)
        self.space.cluster.kubectl("wait", "--for=condition=Established", "-f", CRD_FILE)
        return "fault: subresource lost"

    def pass_over(self):
        self.proxy.heal()
        for operator in self.operators:
            operator.wait_until_ready()

    def check_every_foo(self):
        try:
            wait_for(lambda: not self._wrong_foos(), "every Foo to be right", 120)
        except TimeoutError:
            wrong = [(foo, self.space.child(foo["metadata"]["name"])) for foo in self._wrong_foos()]
            raise AssertionError(f"Seed {self.seed} left these wrong: {wrong}") from None

    def _wrong_foos(self):
        children = {child["metadata"]["name"]: child for child in self.space.list(DEPLOYMENT)}
        foos = self.space.list(self.space.kind)
        pairs = [(foo, children.get(foo["metadata"]["name"])) for foo in foos]
        return [
            foo
            for foo, child in pairs
            if not (self.is_right(foo, child) or _is_left_to_the_collector(foo, child))
        ]

    def is_right(self, foo, child):
        return _is_right(foo, child)

    def check_quiet(self):
        def a_quiet_spell():
            mark = self.space.cluster.audit.mark()
            for operator in self.operators:
                operator.wait_a_full_watch()
            # A refused Deployment is offered again and again, in case the refusal has gone.
            return not [
                w for w in self.space.writes(mark) if w.resource != "leases" and w.code != 422
            ]

        wait_for(a_quiet_spell, "the operator to fall quiet", 60)
        assert not self._wrong_foos()
        for operator in self.operators:
            operator.wait_until_ready()
            wait_for(lambda o=operator: o.metric(o.plural) == self._count(), "no ghosts")
            assert "Traceback" not in operator.log(), operator.log()

    def _count(self):
        return len(self.space.api.get(self.space.kind.path())["items"])


def _is_left_to_the_collector(foo, child):
    """A kill of the API server can leave a Deployment's own foreground deletion hanging."""
    is_hanging = child and "foregroundDeletion" in child["metadata"].get("finalizers", ())
    return is_hanging and "deletionTimestamp" in foo["metadata"]


def _is_right(foo, child):
    spec, status = foo["spec"], foo["status"]
    owners = (
        [owner["uid"] for owner in child["metadata"].get("ownerReferences", [])] if child else []
    )
    if "deletionTimestamp" in foo["metadata"] or (owners and owners != [foo["metadata"]["uid"]]):
        return False
    if child and not owners and "app.kubernetes.io/managed-by" not in child["metadata"]["labels"]:
        return is_in(foo, "Stalled", "NameTaken")  # Orphaned just after it lost its label.
    if status.get("replicas") != (child["status"].get("replicas", 0) if owners else 0):
        return False
    if "resources" in spec:
        return is_in(foo, "Stalled", "ChildRejected")
    if not owners:
        return False
    main = container(child)
    matches = (
        (child["spec"]["replicas"], main["image"], main.get("env"), "ports" in main)
        == (spec["replicas"], spec["image"], spec.get("env"), "port" in spec)
    ) and "app.kubernetes.io/managed-by" in child["metadata"]["labels"]
    cannot_start = spec["image"] == UNPULLABLE and spec["replicas"] > 0
    return matches and is_in(foo, "Reconciling" if cannot_start else "Ready")
