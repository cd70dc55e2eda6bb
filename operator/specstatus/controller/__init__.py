"""A level-triggered controller on kopf. docs/architecture.md draws its layers.

event -> cache -> queue -> your reconcile -> child writes -> status write
"""

from specstatus.controller.process.controller import Controller, Manager
from specstatus.controller.reconcile.writer import Applied, Writer

__all__ = ["Applied", "Controller", "Manager", "Writer"]
