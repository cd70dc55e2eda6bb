"""A kind of a test's own, whose CRD comes from the `crd` command."""

from uuid import uuid4

import msgspec
from click.testing import CliRunner

from specstatus import Kind, Model, Resource, Status, ready, status_patch
from specstatus.controller import Controller
from specstatus.controller.process.command import make_crd_command
from specstatus.sandbox import wait_for


def struct(*fields, base=Model):
    """Each field is a name and a type, with or without a default."""
    return msgspec.defstruct("Part", fields, bases=(base,), kw_only=True, frozen=True)


class Things:
    def __init__(self, spec, status=Status):
        self.kind = Kind(f"x{uuid4().hex[:8]}.example.com/v1", "Thing", "things")
        self.model = struct(("spec", spec), ("status", status), base=Resource)
        self.model.KIND = self.kind
        controller = Controller(name="thing", model=self.model, reconcile=print)
        self.printed = CliRunner().invoke(make_crd_command(controller._program()))

    def install(self, cluster):
        assert self.printed.exit_code == 0, self.printed.stderr or self.printed.exception
        self.cluster = cluster
        cluster.kubectl("create", "-f-", stdin=self.printed.stdout)
        wait_for(lambda: cluster.api.find(self.kind.path("default")), "the CRD to be served")
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        self.cluster.api.delete(f"{crds}/{self.kind.qualified}")

    def create(self, spec, **query):
        header = {"apiVersion": self.kind.api_version, "kind": self.kind.name}
        body = header | {"metadata": {"generateName": "thing-"}, "spec": spec}
        return self.cluster.api.create(self.kind.path("default"), body, **query)

    def stored(self, spec):
        """What the server would store for this spec, which is plain JSON."""
        return self.create(spec, dryRun="All")

    def stored_with_status(self, body, status):
        """What the server would store if an operator wrote this Status on the object."""
        values = msgspec.structs.astuple(status)
        fields = dict(zip(status.__struct_encode_fields__, values, strict=True))
        del fields["observedGeneration"], fields["conditions"]
        patch = status_patch(body, ready("Done", ""), fields)
        path = self.kind.path("default", body["metadata"]["name"])
        return self.cluster.api.merge(f"{path}/status", patch, dryRun="All")

    def read(self, body):
        return msgspec.convert(body, self.model)
