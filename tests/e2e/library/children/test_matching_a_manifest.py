"""Whether a child matches its manifest, with the server as the judge.

Whenever the operator says that it matches, a dry-run apply changes nothing. And whenever nothing
was changed, the operator writes nothing, also after a restart. A refused manifest changes nothing.
A value that only another writer has set is never lost, except in a spec that holds no data.
"""

import json
import random
from collections import Counter
from contextlib import suppress
from urllib.parse import urlencode
from uuid import uuid4

import pytest
import urllib3
import yaml

from specstatus.errors import ApiError
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent, scripted_operator
from tests.e2e.support.random_manifests import LARGE, LARGE_IN_FULL, Manifests, in_full, in_short
from tests.e2e.support.restoring import restore
from tests.e2e.support.scripted_operator import MODELS, OTHERS, report
from tests.e2e.support.space import APPLY, conditions, is_in
from tests.e2e.support.values import not_named_in, values_in

pytestmark = [pytest.mark.sandbox_only("it starts an operator of its own"), pytest.mark.slow]
USUAL = ["Deployment", "StatefulSet", "Service", "ConfigMap", "Secret", "Gadget"]
HASH = "parents.example.com/manifest-hash"
HOLD_NO_DATA = ["Deployment", "StatefulSet", "DaemonSet", "CronJob", "Service"]


async def apply_what_is_given(parent, writer):
    await writer.apply(MODELS[parent.given["kind"]], in_full(parent.given["manifest"]))
    await report(writer)


def essence(body):
    metadata = body["metadata"]
    annotations = metadata.get("annotations", {})
    kept = {key: value for key, value in annotations.items() if "kubernetes.io/" not in key}
    kept.pop("deprecated.daemonset.template.generation", None)
    content = {k: v for k, v in body.items() if k not in ("apiVersion", "kind", "status")}
    return content | {"metadata": {"labels": metadata.get("labels", {}), "annotations": kept}}


def owners(body):
    return {
        (entry["manager"], entry["operation"]): entry["fieldsV1"]
        for entry in body["metadata"].get("managedFields", ())
        if entry.get("subresource") != "status"
    }


def all_that_a_write_could_change(body):
    return body and (essence(body), owners(body), body["metadata"].get("ownerReferences"))


def takes_from_others(live, applied):
    """Whether a value goes, and another writer owns less than before."""
    before, after = owners(live), owners(applied)
    others = before.keys() - {("parent-operator", "Apply")}
    gone = values_in(essence(live)).keys() - values_in(essence(applied)).keys()
    return gone and any(before[other] != after.get(other) for other in others)


def apply_as_yaml(api, path, body, query):
    """That is how the server reads it, and YAML has an escape for every character."""
    text = yaml.safe_dump(body, default_style='"', width=10**6, sort_keys=False)
    url = f"{api.credentials.server}{path}?{urlencode(query)}"
    headers = {**dict(api.credentials.headers), "Content-Type": APPLY}
    with urllib3.PoolManager(ssl_context=api.credentials.tls_context()) as pool:
        payload = text.replace(LARGE, LARGE_IN_FULL).encode()
        answer = pool.request("PATCH", url, body=payload, headers=headers)
    if answer.status >= 400:
        raise ApiError.from_response(answer.status, answer.data)
    return in_short(answer.json())


class Case:
    def __init__(self, space, kind, manifests):
        self.space, self.api, self.kind, self.manifests = space, space.api, kind, manifests
        self.name = f"p{uuid4().hex[:8]}"
        self.path = MODELS[kind].KIND.path(space.name, self.name)
        self.manifest = self.unspoiled = manifests.of(kind)
        self.theirs = {}  # The values that only others have set.
        self.untouched = None  # The child before the operator could answer the last move.
        self.story = ["created"]
        if manifests.random.random() < 0.3:
            backup = manifests.varied(kind, self.manifest)
            self.restore(backup | {"metadata": {}})
            self.note_their_write(None, self.untouched)
        given = {"kind": kind, "manifest": self.manifest}
        self.parent = Parent(space, reconcile=apply_what_is_given, given=given, name=self.name)

    def live(self):
        return in_short(self.api.find(self.path))

    def move(self, is_operator_down):
        draw, live = self.manifests.random.random(), self.live()
        self.untouched = live
        if live is None or draw < 0.45:
            return self.change_manifest(draw)
        if draw < 0.6 and is_operator_down:
            return self.restore_from_a_backup(live)
        return self.edit(live, self.manifests.added_to if draw > 0.8 else self.manifests.edited)

    def change_manifest(self, draw):
        kind, manifests, is_spoiled = self.kind, self.manifests, 0.1 <= draw < 0.22
        self.story = ["the manifest was", self.manifest]
        self.unspoiled = (
            manifests.of(kind) if draw < 0.1 else manifests.varied(kind, self.unspoiled)
        )
        self.manifest = manifests.spoiled(kind, self.unspoiled) if is_spoiled else self.unspoiled
        self.theirs = not_named_in(self.manifest, self.theirs)
        self.parent.give(kind=kind, manifest=self.manifest)
        return "manifest spoiled" if is_spoiled else "manifest changed"

    def edit(self, live, change):
        edited = change(self.kind, live)
        try:
            stored = self.api.request("PUT", self.path, in_full(edited), fieldManager="person")
        except ApiError:
            return "edit refused"
        self.untouched = in_short(stored)
        self.note_their_write(live, self.untouched)
        self.story = ["edited from", essence(live), "to", essence(self.untouched)]
        return "child edited"

    def restore_from_a_backup(self, live):
        self.api.delete(self.path)
        self.space.wait_gone(self.path)
        backup = essence(live)
        backup["metadata"]["labels"] |= self.our_labels()
        self.restore(backup)
        self.note_their_write(live, self.untouched)
        return "child restored"

    def restore(self, content):
        with suppress(ApiError):  # A random manifest may be invalid.
            restore(self.space, self.kind, self.name, **in_full(content))
        self.untouched = self.live()
        self.story = ["restored", content]

    def note_their_write(self, before, after):
        old, new = (values_in(essence(body)) if body else {} for body in (before, after))
        theirs = {
            path: value
            for path, value in new.items()
            if path in self.theirs or path not in old or old[path] != value
            if value != {} and path[-1] not in (HASH, *self.our_labels())
            if path[0] == "metadata" or self.kind not in HOLD_NO_DATA
        }
        self.theirs = not_named_in(self.manifest, theirs)

    def our_labels(self):
        return {
            "app.kubernetes.io/managed-by": "parent-operator",
            "parents.example.com/parent": self.name,
        }

    def dry_run(self, live):
        """The author's manifest, with only our labels, our hash and the maps that we share."""
        given = self.manifest.get("metadata") or {}
        annotations = live["metadata"].get("annotations", {}) if live else {}
        stamp = {HASH: annotations[HASH]} if HASH in annotations and self.kind != "Secret" else {}
        metadata = {
            "name": self.name,
            "labels": (given.get("labels") or {}) | self.our_labels(),
            "annotations": (given.get("annotations") or {}) | stamp,
        }
        shared = {"ConfigMap": ["data", "binaryData"], "Secret": ["data"]}.get(self.kind, [])
        kind = MODELS[self.kind].KIND
        body = self.manifest | {name: self.manifest.get(name) or {} for name in shared}
        body |= {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
        query = {"fieldManager": "parent-operator", "force": "true", "dryRun": "All"}
        return apply_as_yaml(self.api, self.path, body, query)

    def fault(self):
        parent, live = self.parent.get(), self.live()
        values = values_in(essence(live)) if live else {}
        if lost := self.theirs.keys() - {p for p in values if values[p] == self.theirs.get(p)}:
            return f"their values {lost} are lost in {live and essence(live)}"
        if live and self.is_anothers(live):
            is_reported = is_in(parent, "Stalled", "NameTaken")
            change = self.change_in(live, all_that_a_write_could_change)
            return change if is_reported else "it is not ours, but not NameTaken"
        is_in_use = is_in(parent, "Stalled", "FieldInUse")
        try:
            applied = self.dry_run(live)
        except ApiError as error:
            if is_in_use or is_in(parent, "Stalled", "ChildRejected"):
                return self.change_in(live, self.all_but_the_marks)
            return f"the server says {error}, and the status does not"
        if is_in_use and takes_from_others(live, applied):
            return self.change_in(live, self.all_but_the_marks)
        state = ("Stalled", "ChildRejected") if self.stays_headless(applied) else ("Ready",)
        if not is_in(parent, *state):
            return f"not {state}: {conditions(parent).get('Ready')}"
        if live is None or essence(applied) != essence(live):
            return f"{state} over\n{live and essence(live)}\nbut an apply makes\n{essence(applied)}"
        return None

    def is_anothers(self, live):
        """A restored child can lose our labels before the operator has adopted it."""
        metadata = live["metadata"]
        has_our_labels = self.our_labels().items() <= metadata.get("labels", {}).items()
        return not has_our_labels and not metadata.get("ownerReferences")

    def all_but_the_marks(self, body):
        """Our labels and the owner reference are set even if the manifest is then refused."""
        if body is None:
            return None
        content = essence(body)
        labels = content["metadata"]["labels"].items()
        content["metadata"]["labels"] = {k: v for k, v in labels if k not in self.our_labels()}
        owned = {
            (manager, field): below
            for manager, fields in owners(body).items()
            for field, below in fields.items()
            if field != "f:metadata"
        }
        return content, owned

    def change_in(self, live, part):
        before, after = map(part, (self.untouched, live))
        return None if before == after else f"refused, but changed from\n{before}\nto\n{after}"

    def stays_headless(self, applied):
        if self.kind != "Service":
            return False
        return applied["spec"]["clusterIP"] == "None" != self.manifest["spec"].get("clusterIP")

    def report(self, fault):
        managers = (live := self.live()) and owners(live)
        return f"{self.kind}: {fault}\n{json.dumps(self.manifest)}\n{self.story}\n{managers}\n"


def settle(cases):
    """Returns a report on each case that does not come right."""
    wrong = dict.fromkeys(cases)

    def all_match():
        nonlocal wrong
        wrong = {case: fault for case in wrong if (fault := case.fault())}
        return not wrong

    all_match()  # On a loaded machine, this first look alone can use up the time.
    with suppress(TimeoutError):
        wait_for(all_match, "the children to match")
    return [case.report(fault) for case, fault in wrong.items()]


@pytest.mark.timeout(3600)
def test_the_server_agrees(request, cluster, space):
    seed, rounds = (request.config.getoption(f"--matching-{name}") for name in ("seed", "rounds"))
    kinds = USUAL if rounds <= 2 else list(dict.fromkeys(USUAL + [kind.name for kind in OTHERS]))
    operator = scripted_operator(
        cluster, "Parent", f"--namespace={space.name}", env={"OWNS": " ".join(kinds)}
    )
    request.addfinalizer(operator.kill)
    manifests, counts = Manifests(random.Random(seed)), Counter()
    operator.start()
    cases = [Case(space, kind, manifests) for kind in kinds for _ in range(4)]

    def idle_writes_after_a_restart():
        operator.wait_until_idle()
        operator.stop()
        matching = {case.parent.name: case for case in cases if is_in(case.parent.get(), "Ready")}
        mark = cluster.audit.mark()
        operator.start()
        operator.wait_until_idle()
        assert operator.metric("reconciles_total") >= len(cases)
        counts["matches judged"] += len(matching)
        counts["refusals judged"] += len(cases) - len(matching)
        counts["their values judged"] += sum(len(case.theirs) for case in cases)
        return [
            matching[write.name].report(write)
            for write in cluster.audit.requests(mark)
            if write.is_write and write.agent == operator.agent and write.name in matching
        ]

    faults = settle(cases)
    for number in range(rounds):
        if is_down := number % 2:  # So that it decides with no memory.
            operator.stop()
        counts.update(case.move(is_down) for case in cases)
        if is_down:
            operator.start()
        faults += settle(cases) + idle_writes_after_a_restart()
        assert not faults, "\n".join(faults)
    print(f"\nSeed {seed}: {dict(counts)}")
    assert counts["matches judged"] > rounds * len(cases) / 3
    assert counts["refusals judged"] > 0
    assert counts["their values judged"] > 0
    assert "Traceback" not in operator.log()
