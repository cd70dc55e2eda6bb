"""Where in a model a type stands, so that an error or a warning can name the field."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from specstatus.errors import UsageError

Warn = Callable[[str], None]


@dataclass(frozen=True)
class FieldPath:
    text: str  # Such as .spec.ports[].name
    on_warning: Warn
    records: tuple[type, ...] = ()  # The classes that contain this field.

    @property
    def is_in_status(self) -> bool:
        return self.text.startswith(".status.")

    def field(self, record: type, name: str) -> "FieldPath":
        return replace(self, text=f"{self.text}.{name}", records=(*self.records, record))

    def items(self) -> "FieldPath":
        return replace(self, text=f"{self.text}[]")

    def values(self) -> "FieldPath":
        return replace(self, text=f"{self.text}.*")

    def warn(self, difference: str, way_round: str) -> None:
        """The CRD can be installed, but here it does not say what the type says."""
        self.on_warning(f"The field {self.text.lstrip('.')} {difference}. {way_round}.")

    def error(self, why: str) -> UsageError:
        return UsageError(f"A CRD cannot express the field {self.text.lstrip('.')}: {why}.")
