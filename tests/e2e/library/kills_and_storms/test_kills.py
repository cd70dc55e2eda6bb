"""A kill at any point loses nothing.

Each scenario first runs uncut, which tells how many writes it takes. Then it runs once for each
smaller number of writes, and the operator is killed and started again. Every run must end as the
uncut one did, down to who owns which field. Each child also holds another writer's data.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from uuid import uuid4

import pytest

from specstatus.kinds import ConfigMap, Secret
from specstatus.sandbox import wait_for
from tests.e2e.support.cutting import Budgets
from tests.e2e.support.parents import Parent, scripted_operator
from tests.e2e.support.restoring import restore
from tests.e2e.support.scripted_operator import CONTROLLERS, KINDS, MODELS, finalize, report
from tests.e2e.support.space import container, is_in

pytestmark = [pytest.mark.sandbox_only("it kills an operator of its own"), pytest.mark.slow]
WITH_A_FINALIZER = replace(CONTROLLERS["Parent"], finalize=finalize)
HASH = "parents.example.com/manifest-hash"
ONE, TWO = "MQ==", "Mg=="
THEIRS = {
    "ConfigMap": ("data", "theirs", "kept"),
    "Secret": ("data", "theirs", "a2VwdA=="),
    "Gadget": ("spec", "text", "kept"),
    "Deployment": ("spec", "minReadySeconds", 3),
    "StatefulSet": ("spec", "minReadySeconds", 3),
    "Job": ("spec", "activeDeadlineSeconds", 3600),
}
FINISHING = "finishes-at-once"  # An image.


async def apply_and_prune(parent, writer):
    for kind, manifest in parent.given.items():
        await writer.apply(MODELS[kind], manifest)
    await writer.prune()
    await report(writer)


async def write_each(parent, writer, write, **options):
    for kind, manifest in parent.given.items():
        await write(MODELS[kind], manifest, **options)
    await report(writer)


async def apply_only(parent, writer):
    await write_each(parent, writer, writer.apply)


async def apply_kept(parent, writer):
    await write_each(parent, writer, writer.apply, keep=True)


async def apply_no_longer_kept(parent, writer):
    await write_each(parent, writer, writer.apply, keep=False)


async def create_only(parent, writer):
    await write_each(parent, writer, writer.create)


async def create_kept(parent, writer):
    await write_each(parent, writer, writer.create, keep=True)


async def create_no_longer_kept(parent, writer):
    await write_each(parent, writer, writer.create, keep=False)


async def generate_a_password(parent, writer):
    await writer.create(Secret, {"stringData": {"password": uuid4().hex}})
    await writer.create(ConfigMap, {"data": {"a": "new"}})
    await writer.prune()
    await report(writer)


async def keep_the_password(parent, writer):
    found = await writer.children(Secret)
    password = found[0].data["password"] if found else uuid4().hex
    await writer.apply(Secret, {"stringData": {"password": password}})
    await report(writer)


async def delete_what_is_not_given(parent, writer):
    for kind in THEIRS:
        if kind in parent.given:
            await writer.apply(MODELS[kind], parent.given[kind])
        else:
            await writer.delete(MODELS[kind], parent.metadata.name)
    await report(writer)


async def prune_everything(parent, writer):
    await writer.prune()
    if not writer.obstacle:
        left = [*await writer.children(ConfigMap), *await writer.children(Secret)]
        print(f"{parent.metadata.name} is finalized: {len(left)} left", flush=True)
    return writer.obstacle


async def save_and_delete(parent, writer):
    """Copies the ConfigMap into a Secret, and only then deletes it."""
    sources = await writer.children(ConfigMap)
    saved = await writer.create(Secret, {"stringData": sources[0].data if sources else {}})
    if not writer.obstacle:
        await writer.delete(ConfigMap, parent.metadata.name)
    if not writer.obstacle:
        print(f"{parent.metadata.name} is finalized: saved {sorted(saved.child.data)}", flush=True)
    return writer.obstacle


def pods(**fields):
    labels = {"app": "a"}
    pod = {"containers": [{"name": "main", "image": "app", **fields}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    return {"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}}


def job(image, ttl):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}
    spec = {"template": {"spec": pod}} | ({} if ttl is None else {"ttlSecondsAfterFinished": ttl})
    return {"Job": {"spec": spec}}


def workloads(**replicas):
    spec = {name: value for name, value in pods()["spec"].items() if name != "replicas"}
    return {key: {"spec": spec | replicas} for key in ("Deployment", "StatefulSet")}


FIRST = {
    "ConfigMap": {"data": {"a": "1", "b": "1"}},
    "Secret": {"data": {"a": ONE, "b": ONE}},
    "Gadget": {"spec": {"left": "1", "nested": {"a": {"b": 1}}}},
    "Deployment": pods(command=["old"]),
}
SECOND = {
    "ConfigMap": {"data": {"a": "2"}},
    "Secret": {"data": {"a": TWO}},
    "Gadget": {"spec": {"left": "2"}},
    "Deployment": pods(args=["new"]),
}
FULL = FIRST | {"Deployment": pods(resources={"limits": {"cpu": "1"}})}
EMPTIED = {
    "ConfigMap": {"data": {}},
    "Secret": {"data": {}},
    "Gadget": {"spec": {"left": "2", "nested": {}}},
    "Deployment": pods(resources={"limits": {}}),
}
REFUSED = {
    "Secret": {"data": {"a": TWO, "not a key": TWO}},
    "Gadget": {"spec": {"left": "2", "filled": {}}},
    "Deployment": pods(image=""),
}
TCP_PROBE = pods(readinessProbe={"tcpSocket": {"port": 80}})


def only(manifests, *kinds):
    return {kind: manifests[kind] for kind in kinds}


def contains(found, wanted):
    """An empty map is met only by one that holds none of our keys."""
    if isinstance(wanted, dict):
        ours = (found or {}).keys() - {"theirs"}
        return all(contains((found or {}).get(k), v) for k, v in wanted.items()) and (
            bool(wanted) or not ours
        )
    if isinstance(wanted, list):
        return len(found or ()) == len(wanted) and all(map(contains, found, wanted))
    return found == wanted


@dataclass
class Scenario:
    name: str
    act: Callable  # The operator's writes are counted from here.
    after: dict  # The children that must then exist, and a part of each.
    before: dict | None = None  # The manifests of a parent that is Ready at the start.
    prepare: Callable = lambda run: None
    also: Callable = lambda run: True  # What else must hold at the end.
    state: tuple = ("Ready",)
    farewell: str | None = None  # What finalize must say, if the parent is deleted.
    functions: dict = field(default_factory=dict)


def create(manifests):
    return lambda run: run.create_parent(manifests)


def edit(manifests):
    return lambda run: run.parent.give(**manifests)


def switch_to(reconcile, manifests):
    return lambda run: run.parent.switch_to(reconcile, **manifests)


def restored(manifests):
    def prepare(run):
        for kind, manifest in manifests.items():
            block, key, value = THEIRS[kind]
            content = manifest | {block: manifest[block] | {key: value}}
            metadata = {"annotations": {HASH: "0123"}}
            restore(run.space, kind, run.name, metadata=metadata, **content)
            run.uids[kind] = run.child(kind)["metadata"]["uid"]

    return prepare


def made_by_the_earlier_operator(run):
    owner = {"apiVersion": run.parent.kind.api_version, "kind": "Parent", "name": run.name}
    metadata = {"name": run.name, "ownerReferences": [owner | {"uid": run.parent.uid}]}
    body = pods(command=["old"]) | {"metadata": metadata}
    path = MODELS["Deployment"].KIND.path(run.space.name)
    run.space.api.create(path, body, fieldManager="earlier")
    run.add_their_data()


def drift(run):
    """It adds no field, since only a process that saw the drift would remove that."""
    run.merge("ConfigMap", {"data": {"a": "drift"}})
    run.merge("Secret", {"data": {"a": None}})
    run.merge("Gadget", {"spec": {"nested": {"a": {"b": 2}}}})
    run.merge("Deployment", pods(command=["drift"]))


def roll_out_the_second(run):
    def wait_for_revision(number):
        def revision():
            annotations = run.child("Deployment")["metadata"]["annotations"]
            return annotations.get("deployment.kubernetes.io/revision")

        wait_for(lambda: revision() == number, f"revision {number}")

    wait_for_revision("1")
    run.parent.give(**only(SECOND, "Deployment")).wait()
    wait_for_revision("2")


def undo(run):
    run.space.kubectl("rollout", "undo", f"deploy/{run.name}")


def set_their_probe(run):
    run.merge("Deployment", pods(readinessProbe={"httpGet": {"port": 80}, "periodSeconds": 7}))


def wipe_managed_fields(run):
    for kind in FIRST:
        run.merge(kind, {"metadata": {"managedFields": [{}]}})


def owns_every_child(run):
    return all(
        THEIRS[kind][0] in str(owners(child).get("parent-operator Apply"))
        for kind, child in run.children().items()
    )


def main_container(run):
    return container(run.child("Deployment"))


def is_kept(run):
    return not any("ownerReferences" in child["metadata"] for child in run.children().values())


def is_owned(run):
    return all("ownerReferences" in child["metadata"] for child in run.children().values())


def has_no_ttl(run):
    return "ttlSecondsAfterFinished" not in run.child("Job")["spec"]


def has_finished_with_no_ttl(run):
    return has_no_ttl(run) and run.child("Job")["status"].get("succeeded") == 1


def keep_scenarios(verb, plain, kept, no_longer_kept):
    """The manifest changes too, which only `apply` follows."""
    first, second = only(FIRST, "Secret", "Deployment"), only(SECOND, "Secret", "Deployment")
    common = {"before": first, "after": second if verb == "apply" else first}
    yield Scenario(
        f"keep is added to {verb}",
        functions={"reconcile": plain},
        act=switch_to(kept, second),
        also=is_kept,
        **common,
    )
    yield Scenario(
        f"keep is dropped from {verb}",
        functions={"reconcile": kept},
        act=switch_to(no_longer_kept, second),
        also=is_owned,
        **common,
    )


def ttl_scenarios(verb, reconcile):
    functions = {"reconcile": reconcile}
    yield Scenario(
        f"{verb} of a Job with a TTL",
        functions=functions,
        act=create(job(FINISHING, ttl=0)),
        after=job(FINISHING, ttl=None),
        also=has_finished_with_no_ttl,
    )
    yield Scenario(
        f"{verb} adopts a Job with a TTL",
        functions=functions,
        prepare=restored(job("app", ttl=3600)),
        act=create(job("app", ttl=3600)),
        after=job("app", ttl=None),
        also=has_no_ttl,
    )
    yield Scenario(
        f"a Job from {verb} gets its TTL",
        functions=functions,
        before=job(FINISHING, ttl=3600),
        act=edit({}),
        after=job(FINISHING, ttl=3600),
    )


def refused_edit(kind):
    before = only(FIRST | {"Gadget": {"spec": {"left": "1", "filled": {"a": "1"}}}}, kind)
    return Scenario(
        f"a refused edit of a {kind}",
        before=before,
        act=edit(only(REFUSED, kind)),
        after=before,
        state=("Stalled", "ChildRejected"),
    )


SCENARIOS = [
    Scenario("a create", act=create(FIRST), after=FIRST),
    Scenario("an edit", before=FIRST, act=edit(SECOND), after=SECOND),
    Scenario("an edit that empties maps", before=FULL, act=edit(EMPTIED), after=EMPTIED),
    *map(refused_edit, REFUSED),
    Scenario("a repair", before=FIRST, act=drift, after=FIRST),
    Scenario(
        "a rollout undo",
        before=only(FIRST, "Deployment"),
        prepare=roll_out_the_second,
        act=undo,
        after=only(SECOND, "Deployment"),
        also=lambda run: "command" not in main_container(run),
    ),
    Scenario(
        "a field that excludes ours",
        before={"Deployment": pods()},
        prepare=set_their_probe,
        act=edit({"Deployment": TCP_PROBE}),
        after={"Deployment": TCP_PROBE},
        also=lambda run: main_container(run)["readinessProbe"]["periodSeconds"] == 7,
    ),
    Scenario(
        "wiped managedFields",
        before=FIRST,
        act=wipe_managed_fields,
        after=FIRST,
        also=owns_every_child,
    ),
    Scenario("an adoption", prepare=restored(FIRST), act=create(SECOND), after=SECOND),
    Scenario(
        "a move from another operator",
        before=only(FIRST, "ConfigMap"),
        prepare=made_by_the_earlier_operator,
        act=edit(only(SECOND, "ConfigMap", "Deployment")),
        after=only(SECOND, "ConfigMap", "Deployment"),
        also=lambda run: "command" not in main_container(run),
    ),
    Scenario(
        "a restored key",
        functions={"reconcile": keep_the_password},
        prepare=restored({"Secret": {"data": {"password": ONE}}}),
        act=create({}),
        after={"Secret": {"data": {"password": ONE}}},
    ),
    Scenario("a prune", before=FIRST, act=edit(only(FIRST, "Secret")), after=only(FIRST, "Secret")),
    Scenario(
        "a finalizer",
        before=only(FIRST, "ConfigMap", "Secret"),
        act=lambda run: run.parent.delete(),
        after={},
        farewell="0 left",
    ),
    Scenario(
        "writer.create",
        functions={"reconcile": generate_a_password},
        act=create({}),
        after={"Secret": {"kind": "Secret"}, "ConfigMap": {"data": {"a": "new"}}},
    ),
    Scenario(
        "writer.create that adopts",
        functions={"reconcile": generate_a_password},
        prepare=restored(only(FIRST, "ConfigMap") | {"Secret": {"data": {"password": ONE}}}),
        act=create({}),
        after=only(FIRST, "ConfigMap") | {"Secret": {"kind": "Secret"}},
    ),
    Scenario(
        "writer.create in finalize",
        functions={"finalize": save_and_delete},
        before=only(FIRST, "ConfigMap"),
        act=lambda run: run.parent.delete(),
        after={},
        farewell="saved ['a', 'b', 'theirs']",
    ),
    Scenario(
        "writer.delete",
        functions={"reconcile": delete_what_is_not_given},
        before=FIRST,
        act=edit(only(SECOND, "Secret")),
        after=only(SECOND, "Secret"),
    ),
    *keep_scenarios("apply", apply_only, apply_kept, apply_no_longer_kept),
    *keep_scenarios("create", create_only, create_kept, create_no_longer_kept),
    Scenario(
        "replicas leave the manifest",
        before=workloads(replicas=2),
        act=edit(workloads()),
        after=workloads(replicas=2),
    ),
    *ttl_scenarios("apply", apply_only),
    *ttl_scenarios("create", create_only),
]


def owners(child):
    return {
        f"{entry['manager']} {entry['operation']}": entry["fieldsV1"]
        for entry in child["metadata"].get("managedFields", ())
        if entry.get("subresource") != "status"
    }


class Run:
    """One parent that goes through one scenario. Its children have its name."""

    def __init__(self, space, operator, scenario, writes=float("inf")):
        self.space, self.operator, self.scenario, self.writes = space, operator, scenario, writes
        self.name = f"p{uuid4().hex[:8]}"
        self.uids = {}  # Of the children that have had the other writer's data.
        self.first_password = None

    def __str__(self):
        return f"{self.scenario.name}, cut off after {self.writes} writes"

    def create_parent(self, manifests):
        functions = {"reconcile": apply_and_prune, "finalize": prune_everything}
        functions |= self.scenario.functions
        self.parent = Parent(self.space, name=self.name, given=manifests, **functions)

    def path(self, kind):
        return MODELS[kind].KIND.path(self.space.name, self.name)

    def child(self, kind):
        return self.space.api.find(self.path(kind))

    def children(self):
        kinds = {*self.scenario.after, *(self.scenario.before or ())}
        return {kind: child for kind in sorted(kinds) if (child := self.child(kind))}

    def merge(self, kind, patch, manager="meddler"):
        self.space.api.merge(self.path(kind), patch, fieldManager=manager)

    def add_their_data(self):
        """Only once to each child, so that a loss stays visible."""
        for kind, child in self.children().items():
            if kind == "Secret":
                self.first_password = self.first_password or child.get("data", {}).get("password")
            if kind not in self.uids:
                self.uids[kind] = child["metadata"]["uid"]
                block, key, value = THEIRS[kind]
                self.merge(kind, {block: {key: value}}, manager="them")

    def has_ended(self):
        scenario, parent = self.scenario, self.space.api.find(self.parent.path)
        if scenario.farewell:
            said = f"{self.name} is finalized: {scenario.farewell}"
            return parent is None and said in self.operator.log()
        if not is_in(parent, *scenario.state):
            return False
        children = self.children()
        is_as_asked = children.keys() == scenario.after.keys()
        return is_as_asked and contains(children, scenario.after) and scenario.also(self)

    def end(self):
        """All that must not depend on the cut. After a deletion, has_ended has said it all."""
        if self.scenario.farewell:
            return {}
        self.add_their_data()
        end = {"finalizers": self.parent.get()["metadata"].get("finalizers")}
        for kind, child in self.children().items():
            block, key, value = THEIRS[kind]
            assert child[block].get(key) == value, f"{self}: their data is gone from {child}"
            assert child["metadata"]["uid"] == self.uids[kind], f"{self}: the {kind} was replaced"
            metadata = child["metadata"]
            end[kind] = child | {"status": None, "metadata": owners(child)}
            end[kind] |= {name: metadata.get(name) for name in ("labels", "ownerReferences")}
            # The hash depends on the parent, and a Deployment's revision on the timing.
            end[kind]["has a hash"] = HASH in metadata.get("annotations", {})
        text = json.dumps(end).replace(self.name, "NAME").replace(self.parent.uid, "UID")
        if "Job" in end:  # The server puts its uid into its selector.
            text = text.replace(self.uids["Job"], "JOB")
        if self.first_password:
            text = text.replace(f'"password": "{self.first_password}"', '"password": "the first"')
        return json.loads(text)


def start(runs, operator, budgets):
    for run in runs:
        if run.scenario.before:
            run.create_parent(run.scenario.before)
    for run in runs:
        if run.scenario.before:
            run.parent.wait()
            run.add_their_data()
        run.scenario.prepare(run)
    operator.wait_until_idle()
    for run in runs:
        run.budget = budgets.give(run.name, run.writes)
        run.scenario.act(run)
        if run.writes == float("inf"):  # At once, before the retries of a refusal add up.
            wait_for_each([run], Run.has_ended)
            run.needed = run.budget.spent


def wait_for_each(runs, check):
    waiting = list(runs)

    def is_none_left():
        waiting[:] = [run for run in waiting if not check(run)]
        return not waiting

    with suppress(TimeoutError):
        wait_for(is_none_left, "the runs")
    assert not waiting, "\n\n".join(
        f"{run}\n{run.space.api.find(run.parent.path)}\n{run.children()}" for run in waiting
    )


@pytest.fixture
def operator(cluster, space, proxy):
    """With a finalizer, which needs one more permission."""
    variant = f"{__name__}:WITH_A_FINALIZER"
    env = {"OWNS": " ".join(THEIRS)}
    operator = scripted_operator(
        cluster, "Parent", f"--namespace={space.name}", controller=variant, env=env, via=proxy
    )
    space.kubectl("create", "role", "finalizer", "--verb=patch", "--resource=parents")
    account = "--serviceaccount=default:parent-operator"
    space.kubectl("create", "rolebinding", "finalizer", "--role=finalizer", account)
    operator.start()
    operator.wait_until_ready()
    yield operator
    operator.kill()
    for parent in space.list(KINDS["Parent"]):
        path = KINDS["Parent"].path(space.name, parent["metadata"]["name"])
        space.api.merge(path, {"metadata": {"finalizers": None}})


@pytest.mark.timeout(900)
def test_every_cut_run_ends_as_the_uncut_one(cluster, space, proxy, operator):
    cluster.node.complete(FINISHING)
    budgets, mark = Budgets(proxy), cluster.audit.mark()
    uncut = [Run(space, operator, scenario) for scenario in SCENARIOS]
    start(uncut, operator, budgets)
    operator.wait_until_idle()
    ends = {run.scenario.name: run.end() for run in uncut}
    print({run.scenario.name: run.needed for run in uncut})

    cut = [Run(space, operator, run.scenario, n) for run in uncut for n in range(run.needed)]
    start(cut, operator, budgets)
    # A lost race costs a write, so a run may need fewer writes than the uncut one.
    wait_for_each(cut, lambda run: run.budget.is_cut or run.has_ended())
    assert {run.scenario.name for run in cut if run.budget.is_cut} == ends.keys()
    operator.kill()
    proxy.heal()
    for run in cut:
        run.add_their_data()

    operator.start()
    operator.wait_until_idle()
    wait_for_each(uncut + cut, Run.has_ended)
    operator.wait_until_idle()
    for run in uncut + cut:
        assert run.end() == ends[run.scenario.name], str(run)
    requests = [each for each in cluster.audit.requests(mark) if each.namespace == space.name]
    assert not [each.name for each in requests if (each.verb, each.resource) == ("delete", "pods")]
    assert "Traceback" not in operator.log()
