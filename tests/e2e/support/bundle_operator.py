"""Makes the child that a Bundle describes. It must also run on the library of commit b754851."""

import json
import os

from specstatus import Kind, Model, Object, Resource, kinds, ready, rollout_state
from specstatus.controller import Controller


class Gadget(Object, frozen=True):
    KIND = Kind("gadgets.example.com/v1", "Gadget", "gadgets")


class Job(Object, frozen=True):
    KIND = Kind("batch/v1", "Job", "jobs")


class Claim(Object, frozen=True):
    KIND = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")


WORKLOADS = [kinds.Deployment, kinds.StatefulSet]
OWNED = [kinds.ConfigMap, kinds.Secret, kinds.Service, *WORKLOADS, Gadget, Job, Claim]
MODELS = {model.KIND.name: model for model in OWNED}


class Spec(Model, frozen=True):
    kind: str
    manifest: str  # As JSON, with $bytes and $set for what JSON lacks.
    verb: str = "apply"  # Or "create", which b754851 does not have.
    keep: bool = False  # From 0.2.0.
    is_left_out: bool = False


class Bundle(Resource, frozen=True, kw_only=True):
    KIND = Kind(f"example.com/{os.environ.get('BUNDLE_VERSION', 'v1')}", "Bundle", "bundles")

    spec: Spec


def with_python_types(found):
    if "$bytes" in found:
        return found["$bytes"].encode()
    return frozenset(found["$set"]) if "$set" in found else found


async def reconcile(bundle, writer):
    if bundle.spec.is_left_out:
        await writer.write_status(ready("Done", ""))
        return
    options = {"keep": True} if bundle.spec.keep else {}
    manifest = json.loads(bundle.spec.manifest, object_hook=with_python_types)
    applied = await getattr(writer, bundle.spec.verb)(MODELS[bundle.spec.kind], manifest, **options)
    await writer.prune()
    is_workload = MODELS[bundle.spec.kind] in WORKLOADS
    state = rollout_state(applied.child, bundle) if is_workload else ready("Done", "")
    await writer.write_status(writer.obstacle or state)


async def finalize(bundle, writer):
    return None


if __name__ == "__main__":
    Controller(
        name="bundle-operator", model=Bundle, owns=OWNED, reconcile=reconcile, finalize=finalize
    ).main()
