"""A pattern is read twice: by Python for the model, and by Go for the API server.

Go's syntax is at https://pkg.go.dev/regexp/syntax.
"""

import re

from specstatus.controller.generate.field_path import FieldPath

_MAX_REPEATS = 1000

_ESCAPE = r"\\(?:[0-7]{3}|.)"
_TOKEN = re.compile(
    rf"""{_ESCAPE}
    | \[ \^? \]? (?:\\.|[^\]\\])* \]                     # a class
    | \(\? (?: <?[=!] | P= | [>\#(] | [-a-zA-Z]* )       # the start of a special group
    | (?: [*+?] | \{{ (?:[0-9]+ | [0-9]*,[0-9]*) \}} ) [+?]?  # a repeat
    | .""",
    re.VERBOSE | re.DOTALL,
)
_COUNTED = re.compile(r"\{(?P<least>[0-9]*),?(?P<most>[0-9]*)\}\??")

# Each is matched against one whole token.
_NOT_IN_GO = {
    r"\(\?<?[=!]": "Go has no look-around",
    r"\\[1-9]|\(\?P=|\(\?\(": "Go has no back-reference",
    r"\(\?>|([*+?]|\{.*\})\+": "Go has no atomic group and no possessive repeat",
    r"\(\?#": "Go has no comment",
    r"\(\?.*[aLux].*": "Go has only the flags i, m and s",
    r"\\Z": "Write $",
    r"\\[uUN]|\\[^\x00-\x7f]": "Write the character itself",
}


def pattern_for_server(pattern: str, path: FieldPath) -> str | None:
    """The pattern, or None if Go would read it as a different one."""
    tokens = _TOKEN.findall(pattern)
    for token in tokens:
        _refuse_what_go_lacks(token, path)
    if misread := _misread_by_go(tokens):
        token, way_round = misread
        path.warn(
            f"has a pattern in which Go and Python read {token} differently,"
            " so the CRD leaves the pattern out",
            way_round,
        )
        return None
    if _most_repeats(tokens) > _MAX_REPEATS:
        raise path.error(
            f"its pattern repeats more than Go's limit of {_MAX_REPEATS} times, where nested counts"
            " multiply. Use * or +, with max_length"
        )
    if wider := next(filter(_is_wider_in_go, tokens), None):
        path.warn(
            f"has a pattern in which {wider} knows only ASCII in Go,"
            " so the server accepts text that the model cannot read",
            "List the characters that you allow, as in [!-~]",
        )
    return pattern


def _refuse_what_go_lacks(token: str, path: FieldPath) -> None:
    escapes = _escapes_in_class(token)
    if r"\b" in escapes:
        raise path.error(r"the server cannot read \b in a class of its pattern. Write \x08")
    for part in escapes or [token]:
        for construct, advice in _NOT_IN_GO.items():
            if re.fullmatch(construct, part):
                raise path.error(f"the server cannot read {part} in its pattern. {advice}")


def _misread_by_go(tokens: list[str]) -> tuple[str, str] | None:
    """The first token with another meaning in Go, and the way round."""
    for token in tokens:
        if token.startswith("{,"):
            return token, f"Write {{0{token[1:]}"
        if _COUNTED.fullmatch(token) and re.search(r"\b0[0-9]", token):
            return token, "Write the counts without leading zeros"
        if token.startswith("[") and "[:" in re.sub(_ESCAPE, "_", token[1:]):
            return token, r"List the characters, as in [a-zA-Z0-9], and write \[ for a bracket"
    return None


def _most_repeats(tokens: list[str]) -> int:
    """The largest product of counts that are nested in each other."""
    open_groups = [1]  # For each, the largest product so far.
    last = 1  # That of the character or group to which a count would apply.
    for token in tokens:
        if token.startswith("("):
            open_groups.append(1)
            last = 1
        elif token == ")":
            last = open_groups.pop()
        elif counted := _COUNTED.fullmatch(token):
            last *= max(int(counted["most"] or counted["least"]), 1)
        else:
            last = 1
        open_groups[-1] = max(open_groups[-1], last)
    return open_groups[0]


def _is_wider_in_go(token: str) -> bool:
    r"""Go's \d, \s and \w match fewer characters than Python's, so their opposites match more."""
    wider = (r"\d", r"\s", r"\w") if token.startswith("[^") else (r"\D", r"\S", r"\W", r"\b", r"\B")
    escapes = _escapes_in_class(token) or [token]
    # With its opposite beside it, as in [\s\S], it matches every character in both.
    return any(escape in wider and escape.swapcase() not in escapes for escape in escapes)


def _escapes_in_class(token: str) -> list[str]:
    return re.findall(_ESCAPE, token, re.DOTALL) if token.startswith("[") else []
