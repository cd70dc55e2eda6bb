"""Label selectors. The server evaluates them; we only check the syntax and learn the keys."""

import re
from dataclasses import dataclass

DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}(?:\.{DNS_LABEL})*"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:(?=[^/]{{1,253}}/){DNS_NAME}/)?{_WORD}"
_VALUE = rf" *(?:{_WORD} *)?"
_TEST = rf" *(?:==?|!=){_VALUE}| *[<>] *[0-9]{{1,18}}| +(?:in|notin) *\({_VALUE}(?:,{_VALUE})*\)"
_REQUIREMENT = re.compile(rf"! *({_KEY})|({_KEY})(?:{_TEST})?")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(]*\))")


@dataclass(frozen=True)
class Selector:
    text: str = ""
    keys: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, text: str) -> "Selector":
        if not text.strip():
            return cls()
        keys = set()
        for requirement in _COMMA_OUTSIDE_BRACKETS.split(text):
            match = _REQUIREMENT.fullmatch(requirement.strip(" "))
            if not match:
                raise ValueError(
                    f"{requirement!r} is not a label requirement."
                    " Write key=value, key!=value, 'key in (a,b)', key or '!key'."
                )
            keys.add(match[1] or match[2])
        return cls(text, frozenset(keys))
