"""The server stores JSON that is nested deeper than Python can read. It must not stop a list."""

import re
from typing import Any

import msgspec

# Far more than any real object has, and far less than Python's limit.
DEEPEST = 200
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]')


def decode(data: bytes | bytearray | msgspec.Raw, type: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=type)
    except RecursionError:
        return msgspec.json.decode(cut_short(bytes(data)), type=type)


def cut_short(data: bytes) -> bytes:
    """With null in place of all that is too deep."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in b"[{":
            depth += 1
            if depth == DEEPEST:
                kept += [data[start : token.start()], b"null"]
        elif token[0] in b"]}":
            if depth == DEEPEST:
                start = token.end()
            depth -= 1
    return b"".join([*kept, data[start:]])
