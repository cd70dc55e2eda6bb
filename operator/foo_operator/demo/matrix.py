"""Tries one kubectl verb on one endpoint, and reads back what the server stored."""

import json
from dataclasses import dataclass
from uuid import uuid4

import yaml

from foo_operator.demo.editor import editing
from foo_operator.model import FOO
from specstatus import Json, Kind
from specstatus.plain_json import merged
from specstatus.sandbox import Cluster

TWIN = Kind("try.com/v1alpha1", "Twin", "twins")

VERBS = (
    "create",
    "apply",
    "apply --server-side",
    "patch --type=merge",
    "patch --type=json",
    "patch --type=strategic",
    "edit",
    "replace",
    "scale",
)
CHANGES: dict[str, Json] = {
    "spec": {"spec": {"replicas": 2}},
    "status": {"status": {"hello": "world"}},
    "labels": {"metadata": {"labels": {"tier": "gold"}}},
}


@dataclass(frozen=True)
class Outcome:
    result: str  # stored, dropped or refused
    said: str
    before: Json | None
    after: Json | None


def try_write(
    cluster: Cluster, namespace: str, verb: str, endpoint: str, change: str, kind: Kind = FOO
) -> Outcome:
    """Each call has a new object. No operator may run, or its writes would mix with ours."""
    name, patch = f"cell-{uuid4().hex[:8]}", CHANGES[change]
    manifest = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}
    manifest = merged(manifest, {"spec": {"replicas": 1}})
    before = None if verb == "create" else cluster.api.create(kind.path(namespace), manifest)

    command = [*verb.split(), f"--namespace={namespace}"]
    if endpoint != "main":
        command.append(f"--subresource={endpoint}")
    target, stdin = f"{kind.qualified}/{name}", None
    if verb == "patch --type=json":
        [(top, fields)] = patch.items()
        steps = [{"op": "add", "path": f"/{top}/{key}", "value": fields[key]} for key in fields]
        command += [target, "--patch", json.dumps(steps)]
    elif verb.startswith("patch"):
        command += [target, "--patch", json.dumps(patch)]
    elif verb == "edit":
        command += [target]
    elif verb == "scale":
        command += [target, f"--replicas={patch['spec']['replicas']}"]
    else:
        command += ["--filename=-", *(["--force-conflicts"] if "--server-side" in verb else [])]
        stdin = json.dumps(merged(before if verb == "replace" else manifest, patch))
    run = cluster.kubectl(*command, stdin=stdin, env=editing(patch), check=False)

    after = cluster.api.find(kind.path(namespace, name))
    stored = after is not None and merged(after, patch) == after
    result = "stored" if stored else "refused" if run.returncode else "dropped"
    return Outcome(result, (run.stdout + run.stderr).strip(), before, after)


def twin_crd(foo_crd: bytes) -> Json:
    """Foo's CRD under another name, without the status subresource."""
    crd: Json = yaml.safe_load(foo_crd)
    crd["metadata"] = {"name": TWIN.qualified}
    crd["spec"]["names"] = {"kind": TWIN.name, "plural": TWIN.plural}
    del crd["spec"]["versions"][0]["subresources"]["status"]
    return crd
