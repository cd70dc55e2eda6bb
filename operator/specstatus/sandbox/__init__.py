"""A real local control plane. It needs the `sandbox` extra, and neither Docker nor root."""

from specstatus.errors import ApiError, SandboxError
from specstatus.sandbox.cluster import Cluster
from specstatus.sandbox.control_plane import Sandbox
from specstatus.sandbox.programs import fetch
from specstatus.sandbox.wait import wait_for

__all__ = ["ApiError", "Cluster", "Sandbox", "SandboxError", "fetch", "wait_for"]
