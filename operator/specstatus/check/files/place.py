"""A value in a manifest, with its line."""

from dataclasses import dataclass
from typing import Any

from specstatus.check.files.documents import Mapping
from specstatus.check.rules.reading import as_list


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
