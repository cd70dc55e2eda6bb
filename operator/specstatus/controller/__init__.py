"""A level-triggered controller on kopf, for a kind that has one child of the same name.

kopf event -> cache -> queue -> your reconcile -> child write -> status write
watches.py    cache.py queue.py workers.py        child.py       writer.py
"""

from specstatus.controller.process.controller import Controller
from specstatus.controller.reconcile.children import Applied
from specstatus.controller.reconcile.writer import Writer

__all__ = ["Applied", "Controller", "Writer"]
