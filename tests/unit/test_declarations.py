"""A mistake in a Controller or a Manager ends the program with one line that names it."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from specstatus import Kind, Model, Resource
from specstatus.controller import Controller, Manager
from specstatus.kinds import ConfigMap, Namespace, Secret


class Small(Resource, frozen=True, kw_only=True):
    KIND = Kind("example.com/v1", "Small", "smalls")


class ClusterParent(Resource, frozen=True, kw_only=True):
    KIND = Kind("example.com/v1", "ClusterParent", "clusterparents", namespaced=False)


class NoObject(Model, frozen=True):
    pass


async def reconcile(parent, writer):
    raise AssertionError("No pass may start.")


@asynccontextmanager
async def lifespan():
    yield


SMALL = Controller(name="small-operator", model=Small, reconcile=reconcile)
CLUSTER_PARENT = Controller(name="clusterparent-operator", model=ClusterParent, reconcile=reconcile)


def both(*controllers):
    return Manager(name="both", controllers=controllers)


@pytest.mark.parametrize(
    ("program", "arguments", "says"),
    [
        (
            CLUSTER_PARENT,
            ["--namespace=a"],
            "ClusterParent is cluster-scoped, so leave out --namespace.",
        ),
        (CLUSTER_PARENT, ["rbac", "--namespace=a"], "leave out --namespace"),
        (replace(SMALL, owns=[Namespace]), [], "Small is namespaced, so it cannot own Namespace"),
        (replace(SMALL, owns=Secret), [], "owns takes a list of models."),
        (replace(SMALL, reads=[NoObject]), [], "NoObject must be a subclass of Object that sets"),
        (replace(SMALL, conditions=["Ready"]), [], "Ready is always written"),
        (replace(SMALL, conditions=["example..com/Up"]), [], "is no condition type"),
        (replace(SMALL, conditions=["A" * 317]), [], "is no condition type"),
        (replace(SMALL, name="My Operator"), [], "'My Operator' is no name for a controller."),
        (replace(SMALL, name="Small"), ["rbac"], "'Small' is no name for a ServiceAccount."),
        (replace(SMALL, name="Small"), ["--leader-elect"], "'Small' is no name for a Lease."),
        (replace(SMALL, resync=0), [], "resync is a number of seconds above 0"),
        (
            replace(SMALL, owns=[Secret], optional=[ConfigMap]),
            [],
            "ConfigMap is optional, but it is in neither owns nor reads.",
        ),
        (replace(SMALL, permissions=[{"verbs": "get"}]), [], "permissions takes a list of RBAC"),
        (replace(SMALL, lifespan=lifespan()), [], "Pass the function, and do not call it."),
        (both(), [], "controllers takes a list of one or more Controllers."),
        (replace(both(SMALL), name="My Shop"), [], "'My Shop' is no name for a ServiceAccount."),
        (
            both(SMALL, replace(CLUSTER_PARENT, name=SMALL.name)),
            [],
            "have the name small-operator.",
        ),
        (both(SMALL, replace(SMALL, name="second")), [], "have the kind smalls.example.com"),
        (
            both(SMALL, replace(CLUSTER_PARENT, name="small.operator")),
            [],
            "start with small_operator.",
        ),
        (both(SMALL, CLUSTER_PARENT), ["--namespace=a"], "ClusterParent is cluster-scoped"),
        (
            both(SMALL, CLUSTER_PARENT),
            ["--selector=a"],
            "several controllers cannot be split by labels",
        ),
    ],
)
def test_a_mistake_gets_one_line(monkeypatch, capsys, program, arguments, says):
    monkeypatch.setattr("sys.argv", ["operator.py", *arguments])
    monkeypatch.setenv("KUBECONFIG", "/dev/null")
    with pytest.raises(SystemExit) as exit:
        program.main()
    code = exit.value.code
    [line] = [code] if isinstance(code, str) else capsys.readouterr().err.splitlines()
    assert code
    assert says in line
