"""The processes of the gated operator: a leader, and at times a standby."""

import os
import re
import subprocess
import sys
import time

import urllib3

from specstatus.sandbox import wait_for
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.proxy import Proxy
from tests.e2e.support.space import ROOT
from tests.generated import gated_operator
from tests.generated.gated_operator import MODELS, NAME


def install(sandbox):
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    for word in ("crd", "rbac"):
        command = [sys.executable, gated_operator.__file__, word]
        path = sandbox.folder / f"{word}.yaml"
        path.write_bytes(subprocess.check_output(command, env=env))
        sandbox.install(path)


def is_watch_of(request, watch, kind):
    plural = request.path.rpartition("/")[2]
    if plural == "parents":
        return watch == "parents"
    # Only the watch of children selects by a label.
    role = "children" if request.query.get("labelSelector") else "reads"
    return role == watch and (not kind or MODELS[kind].KIND.plural == plural)


class GatedProcess(OperatorProcess):
    """It has a proxy of its own, so that its watches can be held back."""

    def __init__(self, sandbox):
        self.proxy = Proxy(sandbox)
        super().__init__(
            sandbox,
            "--leader-elect",
            "--lease-namespace=default",
            via=self.proxy,
            user={"token": sandbox.service_account_token("default", NAME)},
            program=[gated_operator.__file__],
            serves=(NAME, "parents"),
        )
        self.start()
        self.wait_until_ready()
        port = re.search(r"The gates are on port (\d+)", self.log())[1]
        self._gates = f"http://127.0.0.1:{port}"

    def close(self):
        self.stop()
        self.proxy.close()

    def hold_watch(self, watch, kind):
        self.proxy.stall_watches(when=lambda request: is_watch_of(request, watch, kind))

    def close_gates(self, gates):
        urllib3.request("PUT", self._gates, json=gates, timeout=60)

    def activity(self):
        return urllib3.request("GET", self._gates, timeout=60).json()

    def settle(self):
        """Wait until each pass has ended or is at a gate, and return the number of each parent's.

        This can end too early, and gives up on passes that never stop. No verdict rests on it.
        """
        before = None
        for _ in range(50):
            now = self.activity()
            if now == before and not now["moving"] and not self.metric("queue_depth"):
                break
            before = now
            time.sleep(0.15)
        return now["passes"]


class Operators:
    def __init__(self, sandbox):
        self._sandbox = sandbox
        self.leader, self.standby = GatedProcess(sandbox), None

    @property
    def running(self):
        return list(filter(None, (self.leader, self.standby)))

    def start_standby(self):
        self.standby = self.standby or GatedProcess(self._sandbox)

    def hand_over(self):
        self.leader.close()
        self.leader, self.standby = self.standby, None
        wait_for(lambda: self.leader.metric("leader"), "the standby to lead", 120)

    def close(self):
        for process in reversed(self.running):
            process.close()
        self.leader = self.standby = None

    def start_afresh(self):
        self.leader = GatedProcess(self._sandbox)
