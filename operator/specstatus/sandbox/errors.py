"""How the sandbox fails."""


class SandboxError(Exception):
    """The sandbox cannot do its job; the message says why."""
