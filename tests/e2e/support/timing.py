"""Short timeouts for operators under test, if $SHORT_TIMEOUTS is set."""

import os

from specstatus.controller.settings import Timing

SHORT_TIMEOUTS = Timing(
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
    return SHORT_TIMEOUTS if os.environ.get("SHORT_TIMEOUTS") else Timing()
