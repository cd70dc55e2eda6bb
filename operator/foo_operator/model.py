"""The fields of a Foo that the operator reads.

deploy/crds/foos.yaml has the defaults and limits; the server applies them before we see a Foo.
"""

from specstatus import Kind, Model, Resource, Status

FOO = Kind("try.com/v1alpha1", "Foo", "foos")

# The child's selector. It is immutable, so this can never change.
POD_LABEL = "try.com/foo"


class Variable(Model, frozen=True):
    name: str
    value: str = ""


class FooSpec(Model, frozen=True):
    replicas: int
    image: str
    progress_deadline_seconds: int
    command: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    resources: dict[str, dict[str, int | str]] | None = None
    port: int | None = None
    run_as_user: int | None = None


class FooStatus(Status, frozen=True, omit_defaults=True):
    """`hello` is not here: a field that we never send is a field that we never overwrite."""

    replicas: int | None = None
    ready_replicas: int | None = None
    updated_replicas: int | None = None
    available_replicas: int | None = None
    selector: str | None = None


class Foo(Resource, frozen=True, kw_only=True):
    KIND = FOO

    spec: FooSpec
    status: FooStatus = FooStatus()
