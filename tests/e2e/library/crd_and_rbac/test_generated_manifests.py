"""`crd` and `rbac`: what they print, the server takes, and it means what the model says."""

import datetime
import decimal
import enum
from typing import Annotated, Any, Literal
from uuid import uuid4

import msgspec
import pytest
import yaml
from click.testing import CliRunner
from msgspec import Meta

from specstatus import Kind, Model, Resource
from specstatus.controller import Controller
from specstatus.controller.process.command import make_crd_command, make_rbac_command
from specstatus.errors import ApiError
from specstatus.kinds import ConfigMap, Secret
from specstatus.sandbox import wait_for


class Colour(enum.Enum):
    YES = "y"
    LARGE = "1e3"


class Inner(Model, frozen=True):
    depth: int = 2
    note: str | None = None


class Everything(Model, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=5, pattern="^[a-z]+$", description="A: b")]
    maybe: int | None
    share: Annotated[float, Meta(gt=0, le=1)] = 0.5
    colour: Colour = Colour.YES
    level: Literal[1, 2] = 1
    on: bool = False
    port: int | str = "http"
    tags: Annotated[frozenset[str], Meta(max_length=2)] = frozenset()
    inner: Inner = Inner()
    many: tuple[Inner, ...] = ()
    by_name: dict[str, Inner] | None = None
    free: dict[str, Any] | None = None
    blob: bytes = b"hi"
    when: datetime.datetime | None = None


class Loop(Model, frozen=True):
    again: "Loop | None" = None


def printed(make_command, spec=Inner, *arguments, group="example.com", **options):
    model = msgspec.defstruct("Thing", [("spec", spec)], bases=(Resource,), kw_only=True)
    model.KIND = Kind(f"{group}/v1", "Thing", "things")
    controller = Controller(name="thing", model=model, reconcile=print, **options)
    return CliRunner().invoke(make_command(controller._program()), arguments)


def test_the_server_defaults_and_limits_as_the_model_does(request, cluster):
    group = f"x{uuid4().hex[:8]}.example.com"
    cluster.kubectl("apply", "-f-", stdin=printed(make_crd_command, Everything, group=group).stdout)
    request.addfinalizer(
        lambda: cluster.kubectl("delete", "crd", f"things.{group}", "--wait=false")
    )
    path, least = f"/apis/{group}/v1/namespaces/default/things", {"name": "a", "maybe": None}
    wait_for(lambda: cluster.api.find(path), "the CRD to be served")

    def stored(**spec):
        body = {"apiVersion": f"{group}/v1", "kind": "Thing", "metadata": {"name": "a"}}
        return cluster.api.create(path, body | {"spec": least | spec}, dryRun="All")

    thing = stored()
    assert thing["status"] == {"observedGeneration": -1}
    assert {"share": 0.5, "colour": "y", "inner": {"depth": 2}}.items() <= thing["spec"].items()
    assert msgspec.convert(thing["spec"], Everything) == Everything("a", None)
    rich = {"colour": "1e3", "port": 80, "free": {"a": [{"b": 1}]}, "byName": {"a": {"depth": 1}}}
    assert rich.items() <= stored(**rich)["spec"].items()
    wrongs = {"name": ["", "abcdef", "A", None], "share": [0, 1.1], "colour": ["z"], "level": [3]}
    for name, values in (wrongs | {"tags": [["a", "a"], [*"abc"]], "when": ["noon"]}).items():
        for value in values:
            with pytest.raises(ApiError, match=f"spec.{name}"):
                stored(**{name: value})


@pytest.mark.parametrize(
    "type",
    [
        int | bool,
        tuple[int, str],
        dict[int, str],
        decimal.Decimal,
        complex,
        Loop,
        Inner | Loop,
        Literal["a", 1],
        list[str | list[str]],
    ],
    ids=str,
)
def test_a_type_that_a_crd_cannot_express_is_named(type):
    run = printed(make_crd_command, msgspec.defstruct("Spec", [("odd_one", type)], bases=(Model,)))
    assert (run.exit_code, run.stdout) == (1, "")
    assert "the field spec.oddOne" in run.stderr


def permissions(*arguments, **options):
    documents = yaml.safe_load_all(printed(make_rbac_command, Inner, *arguments, **options).stdout)
    return {
        (document["metadata"].get("namespace"), rule["resources"][0]): " ".join(rule["verbs"])
        for document in documents
        for rule in document.get("rules", ())
    }


def test_the_permissions_follow_the_declaration():
    least = {
        (None, "things"): "list watch",
        (None, "things/status"): "patch",
        (None, "events"): "create patch",
        ("default", "leases"): "get create update",
    }
    assert permissions() == least
    assert permissions(finalize=print) == least | {(None, "things"): "list watch patch"}
    assert permissions(owns=[ConfigMap], reads=[Secret, ConfigMap]) == least | {
        (None, "things/finalizers"): "update",
        (None, "configmaps"): "get list watch create patch delete",
        (None, "secrets"): "get list watch",
    }
    assert {place for place, _ in permissions("-n", "a", "-n", "b")} == {"a", "b"}
    assert ("ops", "leases") in permissions("-n", "a", "--account-namespace", "ops")
