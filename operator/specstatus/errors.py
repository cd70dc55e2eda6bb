"""How a request to the API server fails, and how a call on the library does."""

import re
from collections.abc import Sequence

import msgspec

_ADMISSION = re.compile(
    r"(admission|failed calling) webhook \"|(Validating|Mutating)AdmissionPolicy"
)


class _Cause(msgspec.Struct):
    field: str = ""
    message: str = ""


class _Details(msgspec.Struct, frozen=True):
    causes: tuple[_Cause, ...] = ()


class _Refusal(msgspec.Struct):
    message: str
    details: _Details = _Details()


class ApiError(Exception):
    """The API server refused a request, or never answered it.

    Attributes:
        code: The HTTP status, or 0 if there was no answer.
        message: The server's explanation.
        fields: The fields that validation refused, such as `spec.ports[0].name`.
        causes: What the server says about each of those fields.
    """

    def __init__(
        self, code: int, message: str, fields: Sequence[str] = (), causes: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.fields = fields
        self.causes = causes

    @classmethod
    def from_response(cls, code: int, body: bytes) -> "ApiError":
        try:
            refusal = msgspec.json.decode(body, type=_Refusal)
        except msgspec.DecodeError:  # A proxy's page, not the server's Status.
            return cls(code, f"HTTP {code}: {body[:200].decode(errors='replace').strip()}")
        causes = refusal.details.causes
        return cls(code, refusal.message, [c.field for c in causes], [c.message for c in causes])

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later, with nobody's help."""
        return self.code in (0, 401, 408, 429) or self.code >= 500


def is_from_admission(error: ApiError) -> bool:
    """A webhook picks its own code and words, so neither says anything about the server."""
    return _ADMISSION.search(error.message) is not None


def is_anonymous(error: ApiError) -> bool:
    """The request had no credentials. That is a 403, but no permission is the cure for it."""
    names_nobody = error.code == 403 and 'User "system:anonymous"' in error.message
    return names_nobody and not is_from_admission(error)


class UsageError(ValueError):
    """The author misused the library. One line says how, and no traceback is needed."""


class SandboxError(Exception):
    """The sandbox cannot do its job, or kubectl has failed. The message says why."""
