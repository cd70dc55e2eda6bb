"""A pattern is read twice: by Python for the model, and by Go for the API server.

The server itself refuses a pattern that Go cannot compile. Here are those that it would accept,
and read differently. Go's syntax is at https://pkg.go.dev/regexp/syntax.
"""

import re

from specstatus.controller.generate.field_path import FieldPath

_ESCAPE = r"\\(?:[0-7]{3}|.)"
_TOKEN = re.compile(
    rf"""{_ESCAPE}
    | \[ \^? \]? (?:\\.|[^\]\\])* \]                     # a class
    | \{{ (?:[0-9]+ | [0-9]*,[0-9]*) \}}                 # a count
    | .""",
    re.VERBOSE | re.DOTALL,
)


def pattern_for_server(pattern: str, path: FieldPath) -> str | None:
    """The pattern, or None if Go would read it as a different one."""
    tokens = _TOKEN.findall(pattern)
    if misread := _misread_by_go(tokens):
        token, way_round = misread
        path.warn(
            f"has a pattern in which Go and Python read {token} differently,"
            " so the CRD leaves the pattern out",
            way_round,
        )
        return None
    if wider := next(filter(_is_wider_in_go, tokens), None):
        path.warn(
            f"has a pattern in which {wider} knows only ASCII in Go,"
            " so the server accepts text that the model cannot read",
            "List the characters that you allow, as in [!-~]",
        )
    return pattern


def _misread_by_go(tokens: list[str]) -> tuple[str, str] | None:
    """The first token with another meaning in Go, and the way round."""
    for token in tokens:
        if token.startswith("{,"):
            return token, f"Write {{0{token[1:]}"
        if token.startswith("{") and re.search(r"\b0[0-9]", token):
            return token, "Write the counts without leading zeros"
        if token.startswith("[") and "[:" in re.sub(_ESCAPE, "_", token[1:]):
            return token, r"List the characters, as in [a-zA-Z0-9], and write \[ for a bracket"
    return None


def _is_wider_in_go(token: str) -> bool:
    r"""Go's \d, \s and \w match fewer characters than Python's, so their opposites match more."""
    wider = (r"\d", r"\s", r"\w") if token.startswith("[^") else (r"\D", r"\S", r"\W", r"\b", r"\B")
    escapes = re.findall(_ESCAPE, token, re.DOTALL)
    # With its opposite beside it, as in [\s\S], it matches every character in both.
    return any(escape in wider and escape.swapcase() not in escapes for escape in escapes)
