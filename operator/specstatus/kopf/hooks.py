"""Wrappers round four parts of kopf, which show a Pass what kopf does and change none of it.

The two storages are public. The two registries are not. But only that of the change handlers can
tell that a handler is about to run, and it gets the body before any filter does. And an event
handler that is registered in the usual way makes kopf watch its resource, even a version that the
operator's handlers do not serve. So pyproject.toml has an upper bound for kopf, and the tests run
on both ends of the range.
"""

import dataclasses
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, cast

import kopf

from specstatus import Json
from specstatus.kopf.passes import Pass

# kopf has one task for each object, and makes its passes there one after another.
this_pass: ContextVar[Pass | None] = ContextVar("this_pass", default=None)


@dataclasses.dataclass
class Followed:
    """The kind of one call. We follow it at whichever version the operator's handlers serve."""

    named: kopf.Resource
    settings: kopf.OperatorSettings
    begin_pass: Callable[..., Pass]
    # Gives a registry that holds only our event handler, for that version.
    event_registry: Callable[[str], kopf.OperatorRegistry]


def follow(registry: kopf.OperatorRegistry, followed: Followed) -> None:
    if not isinstance(handlers := cast(object, registry._changing), _ChangeHandlers):
        handlers = _ChangeHandlers(handlers)
        registry._changing = cast(Any, handlers)
        registry._watching = cast(Any, _EventHandlers(registry._watching, handlers.followed))
    handlers.followed[followed.named.group, followed.named.plural] = followed


def may_have_handlers(registry: kopf.OperatorRegistry, named: kopf.Resource) -> bool:
    """False if each names another group or another plural. Other names are not known yet."""

    def may_match(selector: Any) -> bool:
        name = selector.plural or selector.any_name
        is_plural = isinstance(name, str) and name.endswith("s")
        is_other_name = is_plural and not named.plural.startswith(name.lower())
        return selector.group in (None, named.group) and not is_other_name

    return any(may_match(handler.selector) for handler in registry._changing.get_all_handlers())


class _Wrapper:
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)


class _EventHandlers(_Wrapper):
    def __init__(self, inner: Any, followed: dict[tuple[str, str], Followed]) -> None:
        super().__init__(inner)
        self._followed = followed

    def has_handlers(self, resource: kopf.Resource) -> bool:
        return bool(this_pass.get() or self.inner.has_handlers(resource=resource))

    def get_handlers(self, cause: Any) -> list[Any]:
        handlers = list(self.inner.get_handlers(cause=cause))
        if this_pass.get():
            followed = self._followed[cause.resource.group, cause.resource.plural]
            handlers += followed.event_registry(cause.resource.version)._watching.get_handlers(
                cause
            )
        return handlers


class _ChangeHandlers(_Wrapper):
    def __init__(self, inner: Any) -> None:
        super().__init__(inner)
        self.followed: dict[tuple[str, str], Followed] = {}  # by group and plural

    def get_extra_fields(self, resource: kopf.Resource) -> Any:
        """The first call of each pass. By now no startup handler can set another storage."""
        followed = self.followed.get((resource.group, resource.plural))
        this_pass.set(None)
        if followed and self._is_reported_on(resource, followed.named.version):
            storages: Any = followed.settings.persistence
            if not isinstance(storages.diffbase_storage, _DiffBase):
                storages.diffbase_storage = _DiffBase(storages.diffbase_storage)
                storages.progress_storage = _Progress(storages.progress_storage)
            handlers = [h for h in self.inner.get_all_handlers() if h.selector.check(resource)]
            diffbase, progress = storages.diffbase_storage.inner, storages.progress_storage.inner
            this_pass.set(followed.begin_pass(handlers, diffbase, progress))
        return self.inner.get_extra_fields(resource=resource)

    def _is_reported_on(self, resource: kopf.Resource, named_version: str) -> bool:
        """If the handlers serve several versions, that is only the one that the call names."""
        named = dataclasses.replace(
            resource, version=named_version, preferred=not resource.preferred
        )
        gives_way = resource.version != named_version and self.inner.has_handlers(resource=named)
        return bool(self.inner.has_handlers(resource=resource)) and not gives_way

    def prematch(self, cause: Any) -> Any:
        """Whether any handler's filters let this object through."""
        if not (current := this_pass.get()):
            return self.inner.prematch(cause=cause)
        current.begin(cause)
        current.note_match(matches := self.inner.prematch(cause=cause))
        return matches

    def get_handlers(self, cause: Any) -> Any:
        """Called only if kopf goes on to handle this version."""
        handlers = self.inner.get_handlers(cause=cause)
        if current := this_pass.get():
            current.note_selected([handler.id for handler in handlers])
        return handlers


class _DiffBase(_Wrapper):
    def fetch(self, *, body: kopf.Body) -> Json | None:
        essence: Json | None = self.inner.fetch(body=body)
        current = this_pass.get()
        return current.old_essence(essence, body) if current else essence

    def build(self, *, body: kopf.Body, **arguments: Any) -> Json:
        essence: Json = self.inner.build(body=body, **arguments)
        current = this_pass.get()
        return current.new_essence(essence, body) if current else essence


class _Progress(_Wrapper):
    def fetch(self, *, key: str, body: kopf.Body) -> Any:
        progress = self.inner.fetch(key=key, body=body)
        if current := this_pass.get():
            current.note_fetched(key, progress or {})
        return progress

    def store(self, *, key: str, record: Json, **arguments: Any) -> None:
        self.inner.store(key=key, record=record, **arguments)
        if current := this_pass.get():
            current.note_stored(key, record)

    def flush(self) -> None:
        self.inner.flush()
        if current := this_pass.get():
            current.note_flushed()
