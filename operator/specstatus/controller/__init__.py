"""A level-triggered controller on kopf, for a kind that has one child of the same name.

kopf event -> cache -> queue -> your reconcile -> child write -> status write
watches.py    cache.py queue.py workers.py        child.py       writer.py
"""

from specstatus.controller.child import Applied
from specstatus.controller.definition import Controller
from specstatus.controller.writer import Writer

__all__ = ["Applied", "Controller", "Writer"]
