"""What a handler is asked about, which is all that its success can prove."""

import inspect
from collections.abc import Mapping
from typing import Any

import kopf


def is_within(name: str, parent: str) -> bool:
    """Whether it is that handler, or a subhandler of it at any depth."""
    return f"{name}/".startswith(f"{parent}/")


def registered_for(name: str, handlers: list[Any]) -> Any:
    """A subhandler's name starts with its parent's. A field handler's ends with its field."""
    parents = (handler for handler in handlers if is_within(name, handler.id))
    return max(parents, key=lambda handler: len(handler.id), default=None)


def is_same_function(one: Any, other: Any) -> bool:
    return bool(one and other) and (one.fn, one.param) == (other.fn, other.param)


def gets_whole_spec(handler: Any) -> bool:
    return handler.field in (None, ("spec",))


def concerns_spec(handler: Any) -> bool:
    return handler.field is None or handler.field[0] not in ("metadata", "status")


def covers(handler: Any, other: Any) -> bool:
    """Whether it is asked about all of the spec that the other one is. That one may be None."""
    if gets_whole_spec(handler) or other is None:
        return True
    return bool((other.field or ())[: len(handler.field)] == handler.field)


def acts_on_changes(handler: Any) -> bool:
    """It may apply only what has changed. After a new label, that is nothing of the spec."""
    return not inspect.signature(handler.fn).parameters.keys().isdisjoint({"diff", "old"})


def applies_present_spec(handler: Any, handlers: list[Any]) -> bool:
    """Whether it does so whatever it is called for. One that only resumes may do anything."""
    creates_or_updates = any(
        is_same_function(handler, other)
        and other.reason in (kopf.Reason.CREATE, kopf.Reason.UPDATE)
        for other in handlers
    )
    return creates_or_updates and gets_whole_spec(handler) and not acts_on_changes(handler)


def part_for(handler: Any, essence: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """The essence with only the field of a field handler."""
    if handler is None or gets_whole_spec(handler):
        return essence
    part: Any = essence
    for name in handler.field:
        part = part.get(name) if isinstance(part, Mapping) else None
    for name in reversed(handler.field):
        part = {name: part}
    return dict(part)
