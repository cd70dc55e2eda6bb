"""Reads YAML or JSON into plain values that remember their lines.

The values are built from the parser's events, because PyYAML's own composer overflows the C stack
on deep nesting, and sets no bound on aliases.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import yaml

from specstatus.check.rules.fields import as_list

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000
_LONG_TEXT = 64  # characters. A longer string counts as several values.

_HELM_ACTION = re.compile(rb"\{\{-?\s*[.$a-z/(]")
# What JSON allows and YAML refuses: an emoji escaped as two halves, and raw control characters
# from U+007F on. An escaped backslash starts no escape.
_ONLY_JSON = re.compile(
    rb"(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|(\x7f|\xc2[\x80-\x9f])|\\\\", re.IGNORECASE
)
_JSON_OBJECT = re.compile(rb'\s*\{\s*"')
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}


class Unreadable(Exception):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line


class Template(Unreadable):
    """A Helm template, which is no fault of its author."""

    def __init__(self, line: int | None) -> None:
        hint = "Pipe in what `helm template CHART --include-crds` prints."
        super().__init__(f"It is a Helm template. {hint}", line)


class Mapping(dict[str, Any]):
    """A dict that knows the line of each key."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


@dataclass(frozen=True)
class Place:
    """A value in a manifest. A missing one is None, at the line of its nearest parent."""

    value: Any
    line: int

    def __getitem__(self, key: str) -> "Place":
        if key in self:
            return Place(self.value[key], self.value.lines[key])
        return Place(None, self.line)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, Mapping) and key in self.value

    def __bool__(self) -> bool:
        return self.value is not None  # Here {} counts: it is what turns a subresource on.

    def names(self) -> list[str]:
        return list(self.value) if isinstance(self.value, Mapping) else []

    def entries(self) -> list["Place"]:
        """The mappings in a list."""
        mappings = (item for item in as_list(self.value) if isinstance(item, Mapping))
        return [Place(item, min(item.lines.values(), default=self.line)) for item in mappings]


def read_documents(stream: BinaryIO, is_json: bool = False, in_chart: bool = False) -> list[Any]:
    """The documents of a stream, without the empty ones."""
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise Unreadable(f"It is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    is_utf16 = b"\0" in data[:4]
    if (is_json and not is_utf16) or _JSON_OBJECT.match(data):
        data = _ONLY_JSON.sub(_as_yaml, data)
    try:
        return [document for document in _Builder(data).documents() if document is not None]
    except yaml.reader.ReaderError as error:
        raise Unreadable(
            f"It is not UTF-8 or UTF-16 text: {error.reason} at byte {error.position}."
        ) from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        lines = data.replace(b"\0", b"").split(b"\n")
        # In other files, braces in a description must not hide a real mistake.
        if not in_chart:
            marks = filter(None, (error.problem_mark, error.context_mark))
            lines = [text for mark in marks for text in lines[mark.line : mark.line + 1]]
        if any(map(_HELM_ACTION.search, lines)):
            raise Template(line) from error
        problem = f"It is not valid YAML or JSON: {error.problem}"
        if error.context and error.context_mark:
            problem += f", {error.context} from line {error.context_mark.line + 1}"
        raise Unreadable(f"{problem}.", line) from error


def _as_yaml(found: re.Match[bytes]) -> bytes:
    if found[1]:
        return str(json.loads(b'"%s"' % found[1].lower())).encode()
    return b"\\x%02x" % found[2][-1] if found[2] else found[0]


class _Builder:
    def __init__(self, data: bytes) -> None:
        self._loader = yaml.CSafeLoader(data)
        self._anchors: dict[str | None, Any] = {}
        self._aliased_values = 0

    def documents(self) -> Iterator[Any]:
        while event := self._loader.get_event():
            if isinstance(event, yaml.NodeEvent):
                self._anchors.clear()
                yield self._value(event, depth=0)

    def _value(self, event: yaml.NodeEvent, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _invalid(f"*{event.anchor} has no anchor, or contains itself", event)
            self._count_aliased(self._anchors[event.anchor], depth, event)
            return self._anchors[event.anchor]
        _check_depth(depth, event)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until_the_end()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _until_the_end(self) -> Iterator[yaml.NodeEvent]:
        while isinstance(event := self._loader.get_event(), yaml.NodeEvent):
            yield event

    def _mapping(self, depth: int) -> Mapping:
        mapping = Mapping()
        for event in self._until_the_end():
            if isinstance(key := self._value(event, depth), list | dict):
                raise _invalid("a key is a mapping or a list", event)
            value = self._value(next(self._until_the_end()), depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and event.implicit[0]:
                _merge(mapping, value, event)
            else:  # Of two equal keys the last wins, as with kubectl.
                name = event.value if isinstance(event, yaml.ScalarEvent) else str(key)
                mapping[name], mapping.lines[name] = value, _line(event)
        return mapping

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        text = event.value
        tag = event.tag or self._loader.resolve(yaml.ScalarNode, text[:100], event.implicit)  # type: ignore[no-untyped-call]
        # To kubectl, a date, a lone `=` and 12:30 are all strings.
        if tag not in _TYPED or ":" in text or len(text) > 100:
            return text
        try:
            return self._loader.yaml_constructors[tag](self._loader, yaml.ScalarNode(tag, text))
        except (ValueError, LookupError):  # Such as 0x_, which only looks like a number.
            return text

    def _count_aliased(self, value: object, depth: int, alias: yaml.Event) -> None:
        _check_depth(depth, alias)
        self._aliased_values += 1 + (len(value) // _LONG_TEXT if isinstance(value, str) else 0)
        if self._aliased_values > MAX_ALIASED_VALUES:
            limit = f"the limit of {MAX_ALIASED_VALUES:,} values"
            raise Unreadable(f"Its aliases expand past {limit}.", _line(alias))
        for inner in [*value, *value.values()] if isinstance(value, dict) else as_list(value):
            self._count_aliased(inner, depth + 1, alias)


def _check_depth(depth: int, event: yaml.Event) -> None:
    if depth > MAX_DEPTH:
        raise Unreadable(f"It nests deeper than the limit of {MAX_DEPTH}.", _line(event))


def _merge(target: Mapping, sources: object, event: yaml.Event) -> None:
    for source in sources if isinstance(sources, list) else [sources]:
        if not isinstance(source, Mapping):
            raise _invalid("<< takes a mapping or a list of mappings", event)
        for key, value in source.items():
            target.setdefault(key, value)
            target.lines.setdefault(key, source.lines[key])


def _invalid(problem: str, event: yaml.Event) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 0
