"""Short timeouts for operators under test, if $HASTY is set."""

import os

from specstatus.controller.settings import Timing

HASTY = Timing(
    request=5,
    write=5,
    connect=2,
    watch=2,
    soon=0.5,
    retry=1,
    recheck=1,
    contested=4,
    collector=3,
    stuck=15,
    lease=6,
    lease_poll=0.25,
)


def timing():
    return HASTY if os.environ.get("HASTY") else Timing()
