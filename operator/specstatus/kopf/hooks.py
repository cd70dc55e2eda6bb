"""Wrappers round three parts of kopf, which show a Pass what kopf does and change none of it.

The two storages are public. The registry of change handlers is not, but only it can tell that a
handler is about to run, and it gets the body before any filter does. So pyproject.toml has an
upper bound for kopf, and the tests run on both ends of the range.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, cast

import kopf

from specstatus import Json
from specstatus.kopf.passes import Pass

# kopf has one task for each object, and makes its passes there one after another.
this_pass: ContextVar[Pass | None] = ContextVar("this_pass", default=None)


def follow(
    registry: kopf.OperatorRegistry,
    resource: kopf.Resource,
    settings: kopf.OperatorSettings,
    begin_pass: Callable[..., Pass],
) -> None:
    if not isinstance(handlers := cast(object, registry._changing), _Handlers):
        handlers = _Handlers(handlers)
        registry._changing = cast(Any, handlers)
    handlers.followed[resource] = settings, begin_pass


class _Wrapper:
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)


class _Handlers(_Wrapper):
    def __init__(self, inner: Any) -> None:
        super().__init__(inner)
        self.followed: dict[kopf.Resource, tuple[Any, Callable[..., Pass]]] = {}

    def get_extra_fields(self, resource: kopf.Resource) -> Any:
        """The first call of each pass. By now no startup handler can set another storage."""
        if resource in self.followed:
            settings, begin_pass = self.followed[resource]
            storages = settings.persistence
            if not isinstance(storages.diffbase_storage, _DiffBase):
                storages.diffbase_storage = _DiffBase(storages.diffbase_storage)
                storages.progress_storage = _Progress(storages.progress_storage)
            handlers = [h for h in self.inner.get_all_handlers() if h.selector.check(resource)]
            diffbase, progress = storages.diffbase_storage.inner, storages.progress_storage.inner
            this_pass.set(begin_pass(handlers, diffbase, progress))
        return self.inner.get_extra_fields(resource=resource)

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
