"""The author's handle on a pass: all that `reconcile` and `finalize` may do to the cluster."""

import builtins
import functools
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from specstatus.conditions import State
from specstatus.controller.reconcile import deletion, reads, status
from specstatus.controller.reconcile.children import apply_child
from specstatus.controller.reconcile.passes import Pass
from specstatus.errors import UsageError
from specstatus.resources import Json, Object, Status

ObjectT = TypeVar("ObjectT", bound=Object)
T = TypeVar("T")
MethodT = TypeVar("MethodT", bound=Callable[..., Coroutine[Any, Any, Any]])


@dataclass(frozen=True, slots=True)
class Applied(Generic[ObjectT]):
    """What became of a child.

    Attributes:
        child: The child as it is stored, or None if this parent has none of that name.
        obstacle: None if the child exists and matches the manifest. Otherwise it is the State
            that says why not, and you should report it.
    """

    child: ObjectT | None
    obstacle: State | None = None


def _tracked(method: MethodT) -> MethodT:
    """The pass knows of each call, so it notices one that fails or does not finish."""

    @functools.wraps(method)
    def call(writer: "Writer", *arguments: Any, **keywords: Any) -> Any:
        return writer._pass.track(method.__name__, method(writer, *arguments, **keywords))

    return cast(MethodT, call)


class Writer:
    """Handed to `reconcile` and `finalize`, and valid until that function ends.

    A `model` is one of the controller's `owns`, or for `read` and `list` one of its `reads`. A
    `namespace` defaults to the parent's.

    Nothing is written when nothing would change. Any call may raise an exception that ends the
    pass, for example because the server is away or the parent has changed. Let it through: the
    controller reports it and runs the pass again. If you catch it, it still counts as an obstacle.
    """

    def __init__(self, this_pass: Pass) -> None:
        self._pass = this_pass

    @property
    def obstacle(self) -> State | None:
        """The worst obstacle of this pass so far, or None.

        An obstacle is a child that does not match, or a call that failed or has not finished.
        While there is one, `prune` does nothing and Ready cannot be written.
        """
        return self._pass.obstacle

    @_tracked
    async def apply(
        self, model: type[ObjectT], manifest: Json, *, keep: bool | None = None
    ) -> Applied[ObjectT]:
        """Create, update, repair or adopt a child, once in a pass. It does not write in `finalize`.

        Args:
            manifest: The fields that you want. The name and the namespace default to the
                parent's. The kind, the owner and the labels that identify the child are added.
            keep: With True the child has no owner reference, so it outlives its parent, and a later
                parent of the same name gets it. `prune` never deletes it; `delete` does. False
                puts the reference back. With None, a child that is kept stays so.

        Returns:
            The child, and the obstacle if it does not match. A refusal by the server is an
            obstacle, not an exception.
        """
        owned = _declared(self._pass.context.owned, model, "owns")
        return Applied(*await apply_child(self._pass, owned, manifest, keep=keep))

    @_tracked
    async def create(
        self, model: type[ObjectT], manifest: Json, *, keep: bool | None = None
    ) -> Applied[ObjectT]:
        """Like `apply`, but a child that exists keeps its content, and counts as matching.

        Use it for a Job, or for a password that you generate. An adopted child keeps all its
        data. A child that is gone is made again. Call it in every pass, because otherwise
        `prune` deletes the child unless it is kept. Unlike `apply`, this also writes in `finalize`.
        """
        owned = _declared(self._pass.context.owned, model, "owns")
        return Applied(*await apply_child(self._pass, owned, manifest, keep=keep, create_only=True))

    @_tracked
    async def children(self, model: type[ObjectT]) -> builtins.list[ObjectT]:
        """The children of one kind that this controller made or adopted for this parent.

        They are sorted by namespace and name. This pass's own writes are included, and children
        that are being deleted are left out. If `apply` or `create` then finds a child that was
        not among them, as after a restore, it changes none of its content. It adopts the child and
        ends the pass, and the next pass sees it.
        """
        owned = _declared(self._pass.context.owned, model, "owns")
        return await reads.list_children(self._pass, owned)

    @_tracked
    async def delete(self, model: type[Object], name: str, namespace: str | None = None) -> None:
        """Delete one child, if `children` would give it. Otherwise do nothing.

        Unlike `prune`, it also works after an obstacle. A refusal by the server is an obstacle.
        """
        owned = _declared(self._pass.context.owned, model, "owns")
        await deletion.delete(self._pass, owned, name, namespace)

    @_tracked
    async def prune(self) -> None:
        """Delete this parent's children that this pass has neither applied nor created.

        Call it after those calls. It spares kept children, PersistentVolumeClaims,
        PersistentVolumes, Namespaces and CRDs. After an obstacle it does nothing. A deletion that
        the server refuses is an obstacle.
        """
        await deletion.prune(self._pass)

    @_tracked
    async def read(
        self, model: type[ObjectT], name: str, namespace: str | None = None
    ) -> ObjectT | None:
        """Get one object, or None. This parent runs again when it appears, changes or goes."""
        referenced = _declared(self._pass.context.referenced, model, "reads")
        return await reads.read(self._pass, referenced, model, name, namespace)

    @_tracked
    async def list(
        self,
        model: type[ObjectT],
        selector: str = "",
        namespace: str | None = None,
        *,
        all_namespaces: bool = False,
    ) -> builtins.list[ObjectT]:
        """Get all objects that match. This parent runs again when one joins, leaves or changes.

        They are sorted by namespace and name. The list is never incomplete: if it is refused or
        its watch is down, the pass is interrupted.

        Args:
            selector: Labels as for `kubectl get -l`, such as "app=web,tier in (a,b)". The default
                matches every object.
            namespace: One namespace's name. A cluster-scoped parent that gives none lists in all.
            all_namespaces: List in every namespace that the process serves. It is an error beside
                `namespace`.
        """
        referenced = _declared(self._pass.context.referenced, model, "reads")
        return await reads.list_objects(
            self._pass, referenced, model, selector, namespace, all_namespaces
        )

    def serves(self, model: type[Object]) -> bool:
        """False if this kind is `optional` and has no CRD. The parent runs again on a change."""
        definition = self._pass.context.definition
        with self._pass.calling("serves"):
            kind = _declared(definition.owned_kinds | definition.read_kinds, model, "owns or reads")
            return reads.serves(self._pass, kind)

    def event(self, reason: str, message: str, warning: bool = False) -> None:
        """Post an Event on the parent, in the background. Repeats raise the count of one Event.

        `reason` is one CamelCase word. The values of Secrets are removed from `message`.
        """
        with self._pass.calling("event"):
            status.post_authors_event(self._pass, reason, message, warning)

    @_tracked
    async def write_status(
        self,
        state: State,
        observed: Status | None = None,
        *,
        conditions: Mapping[str, State] | None = None,
    ) -> None:
        """Write the parent's whole status in one request. `reconcile` must call it.

        Args:
            state: It becomes the conditions Ready, Reconciling and Stalled.
            observed: Your own status fields. A field that is None is removed. Without this
                argument, they all stay as they are.
            conditions: A State for each type in the controller's `conditions`. The condition is
                True for a `ready` State, and else False. A type that you leave out is removed.
        """
        await status.write_authors_status(self._pass, state, observed, conditions or {})


def _declared(by_model: Mapping[type[Object], T], model: type[Object], argument: str) -> T:
    if not isinstance(model, type) or model not in by_model:
        name = getattr(model, "__name__", type(model).__name__)
        raise UsageError(f"{name} is not declared. Add it to {argument}.")
    return by_model[model]
