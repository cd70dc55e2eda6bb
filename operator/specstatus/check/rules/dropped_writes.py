"""Finds the writes that tried to change a status through the main endpoint, which ignores it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from jsonpath import JSONPointer

from specstatus.check.rules.fields import as_list, dig
from specstatus.resources import Json
from specstatus.terminal import first_few, shorten


@dataclass(frozen=True)
class Write:
    """A request that the server accepted."""

    client: str  # its User-Agent
    manager: str  # empty if it named none
    is_to_status: bool
    sent: Json | list[Json]  # an object, a merge patch, or a JSON patch
    stored: Json  # the object afterwards


@dataclass(frozen=True)
class Dropped:
    write: Write
    fields: list[str]
    is_repeated: bool  # The client then sent the same to /status, so nothing was lost.

    @property
    def fact(self) -> str:
        client, fields = shorten(self.write.client, 80), shorten(first_few(self.fields), 160)
        then = " It then sent the same to /status, which is enough." if self.is_repeated else ""
        return f"{client} sent a change of {fields} to the main endpoint.{then}"


def dropped_writes(
    writes: Sequence[Write], is_operator: Callable[[str], bool], has_subresource: bool
) -> Iterator[Dropped]:
    """`writes` are all those to one object, oldest first.

    If its kind has no status subresource yet, these are the writes that one would drop.
    """
    for index, write in enumerate(writes):
        if write.is_to_status or not is_operator(write.manager):
            continue
        if not has_subresource and write.client.startswith("kopf/"):
            continue  # kopf turns to /status by itself, once there is one.
        # Without the subresource, the write has stored its status, so only earlier versions count.
        history = writes[: index + 1] if has_subresource else writes[:index]
        # A whole object may have been read at any earlier time. The closest version is the one.
        versions = reversed(history) if _is_whole_object(write.sent) else history[-1:]
        if fields := min(
            (_changes(write.sent, one.stored) for one in versions), key=len, default=[]
        ):
            later = (one for one in writes[index:] if one.is_to_status)
            repeat = next((one for one in later if one.client == write.client), None)
            is_repeated = repeat is not None and not _changes(write.sent, repeat.stored)
            yield Dropped(write, fields, is_repeated)


def _is_whole_object(sent: Json | list[Json]) -> bool:
    return isinstance(sent, dict) and "kind" in sent and "metadata" in sent


def _changes(sent: Json | list[Json], stored: Json) -> list[str]:
    """The fields of the stored status that this request would change."""
    if isinstance(sent, list):
        return [field for operation in sent for field in _changes_of_operation(operation, stored)]
    if "status" not in sent:
        return []
    compare = _new_values if _is_whole_object(sent) else _different_values
    return list(compare(sent["status"], stored.get("status"), "status"))


def _changes_of_operation(operation: Json, stored: Json) -> Iterator[str]:
    if operation["op"] == "test" or not f"{operation['path']}/".startswith("/status/"):
        return
    pointer = JSONPointer(operation["path"], unicode_escape=False)
    field = ".".join(map(str, pointer.parts))
    if "value" in operation:
        stored_value = pointer.resolve(stored, default=None)
        yield from _different_values(operation["value"], stored_value, field)
    else:
        yield field


def _different_values(sent: object, stored: object, field: str) -> Iterator[str]:
    """In a patch, every value is meant."""
    if isinstance(sent, dict):
        for key, value in sent.items():
            yield from _different_values(value, dig(stored, key), f"{field}.{key}")
    elif sent != stored:
        yield field


def _new_values(sent: object, stored: object, field: str) -> Iterator[str]:
    """A typed client leaves out the fields that it does not know, and adds empty ones."""
    if isinstance(sent, dict):
        for key, value in sent.items():
            yield from _new_values(value, dig(stored, key), f"{field}.{key}")
    elif isinstance(sent, list):
        if not all(_is_among(item, as_list(stored)) for item in sent):
            yield field
    elif sent != stored and (sent or stored is not None):
        yield field


def _is_among(item: object, stored: list[object]) -> bool:
    return any(not list(_new_values(item, candidate, "item")) for candidate in stored)
