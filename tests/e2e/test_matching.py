"""Whether a child matches its manifest, with the server as the judge.

Whenever the operator says that it matches, a dry-run apply changes nothing. And whenever nothing
was changed, the operator writes nothing, also after a restart.
"""

import json
import random
from collections import Counter
from contextlib import suppress
from urllib.parse import urlencode

import pytest
import urllib3
import yaml

from specstatus.errors import ApiError
from specstatus.sandbox import wait_for
from tests.e2e.support.puppet_operator import MODELS, OTHERS
from tests.e2e.support.puppets import Puppet, puppet_operator
from tests.e2e.support.random_manifests import Manifests
from tests.e2e.support.space import APPLY, conditions, is_in

pytestmark = pytest.mark.sandbox_only("it starts an operator of its own")
USUAL = ["Deployment", "StatefulSet", "Service", "ConfigMap", "Secret", "Gadget"]
HASH = "puppets.example.com/manifest-hash"


def essence(body):
    metadata = body["metadata"]
    annotations = metadata.get("annotations", {})
    kept = {key: value for key, value in annotations.items() if "kubernetes.io/" not in key}
    kept.pop("deprecated.daemonset.template.generation", None)
    return body | {"status": None, "metadata": (metadata.get("labels"), kept)}


def apply_as_yaml(api, path, body, query):
    """That is how the server reads it, and YAML has an escape for every character."""
    text = yaml.safe_dump(body, default_style='"', width=10**6, sort_keys=False).encode()
    url = f"{api.credentials.server}{path}?{urlencode(query)}"
    headers = {**api.credentials.headers, "Content-Type": APPLY}
    with urllib3.PoolManager(ssl_context=api.credentials.tls_context()) as pool:
        answer = pool.request("PATCH", url, body=text, headers=headers)
    if answer.status >= 400:
        raise ApiError.from_response(answer.status, answer.data)
    return answer.json()


class Case:
    def __init__(self, space, kind, manifests):
        self.kind, self.manifests, self.api = kind, manifests, space.api
        self.manifest = manifests.of(kind)
        self.puppet = Puppet(space, ["apply", kind, self.manifest])
        self.story = ["created"]

    def move(self):
        draw, live = self.manifests.random.random(), self.puppet.child(self.kind)
        if draw < 0.45 or live is None:
            change = (
                self.manifests.of
                if draw < 0.1
                else lambda k: self.manifests.varied(k, self.manifest)
            )
            self.story = ["the manifest was", self.manifest]
            self.manifest = change(self.kind)
            self.puppet.tell(["apply", self.kind, self.manifest])
            return "manifest changed"
        edited = self.manifests.edited(self.kind, live)
        try:
            self.api.request(
                "PUT", self.puppet.child_path(self.kind), edited, fieldManager="person"
            )
        except ApiError:
            return "edit refused"
        self.story = ["edited from", essence(live), "to", edited.get("spec") or edited]
        return "child edited"

    def dry_run(self, live):
        """The author's manifest, with no more from the operator than its labels and its hash."""
        given, name = self.manifest.get("metadata") or {}, self.puppet.name
        labels = {
            "app.kubernetes.io/managed-by": "puppet-operator",
            "puppets.example.com/puppet": name,
        }
        annotations = live["metadata"].get("annotations", {}) if live else {}
        stamp = {HASH: annotations[HASH]} if HASH in annotations else {}
        metadata = {
            "name": name,
            "labels": (given.get("labels") or {}) | labels,
            "annotations": (given.get("annotations") or {}) | stamp,
        }
        kind = MODELS[self.kind].KIND
        body = self.manifest | {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "metadata": metadata,
        }
        query = {"fieldManager": "puppet-operator", "force": "true", "dryRun": "All"}
        return apply_as_yaml(self.api, self.puppet.child_path(self.kind), body, query)

    def fault(self):
        parent, live = self.puppet.get(), self.puppet.child(self.kind)
        try:
            applied = self.dry_run(live)
        except ApiError as error:
            is_reported = is_in(parent, "Stalled", "ChildRejected")
            return None if is_reported else f"the server says {error}, and the status does not"
        if not is_in(parent, "Ready"):
            return f"not Ready: {conditions(parent).get('Ready')}"
        if live is None or essence(applied) != essence(live):
            return f"Ready over\n{live and essence(live)}\nbut an apply makes\n{essence(applied)}"
        return None

    def report(self, fault):
        managers = (self.puppet.child(self.kind) or {}).get("metadata", {}).get("managedFields")
        return f"{self.kind}: {fault}\n{json.dumps(self.manifest)}\n{self.story}\n{managers}\n"


def settle(cases):
    """Returns a report on each case that does not come right."""
    wrong = dict.fromkeys(cases)

    def all_match():
        nonlocal wrong
        wrong = {case: fault for case in wrong if (fault := case.fault())}
        return not wrong

    with suppress(TimeoutError):
        wait_for(all_match, "the children to match", 30)
    return [case.report(fault) for case, fault in wrong.items()]


@pytest.mark.timeout(3600)
def test_the_server_agrees(request, cluster, space):
    seed, rounds = (request.config.getoption(f"--matching-{name}") for name in ("seed", "rounds"))
    kinds = USUAL if rounds <= 2 else list(dict.fromkeys(USUAL + [kind.name for kind in OTHERS]))
    operator = puppet_operator(
        cluster, "Puppet", f"--namespace={space.name}", env={"OWNS": " ".join(kinds)}
    )
    request.addfinalizer(operator.kill)
    manifests, counts = Manifests(random.Random(seed)), Counter()
    operator.start()
    cases = [Case(space, kind, manifests) for kind in kinds for _ in range(4)]

    def idle_writes_after_a_restart():
        operator.wait_until_idle()
        operator.stop()
        matching = {case.puppet.name: case for case in cases if is_in(case.puppet.get(), "Ready")}
        mark = cluster.audit.mark()
        operator.start()
        operator.wait_until_idle()
        assert operator.metric("reconciles_total") >= len(cases)
        counts["matches judged"] += len(matching)
        return [
            matching[write.name].report(write)
            for write in cluster.audit.requests(mark)
            if write.is_write and write.agent == operator.agent and write.name in matching
        ]

    faults = settle(cases)
    for number in range(rounds):
        if is_down := number % 2:  # So that it decides with no memory.
            operator.stop()
        counts.update(case.move() for case in cases)
        if is_down:
            operator.start()
        faults += settle(cases) + idle_writes_after_a_restart()
        assert not faults, "\n".join(faults)
    print(f"\nSeed {seed}: {dict(counts)}")
    assert counts["matches judged"] > rounds * len(cases) / 2
    assert "Traceback" not in operator.log()
