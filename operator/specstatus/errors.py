"""How a request to the API server fails."""

import msgspec


class _Refusal(msgspec.Struct):
    message: str


class ApiError(Exception):
    """The server refused a request, or (with code 0) never answered it."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    @classmethod
    def from_response(cls, code: int, body: bytes) -> "ApiError":
        try:
            return cls(code, msgspec.json.decode(body, type=_Refusal).message)
        except msgspec.DecodeError:  # A proxy's page, not the server's Status.
            return cls(code, f"HTTP {code}: {body[:200].decode(errors='replace').strip()}")

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed later with nobody's help."""
        return self.code in (0, 401, 408, 429) or self.code >= 500
