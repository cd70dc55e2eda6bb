"""The processes of the gated operator: a leader, at times a standby, and the other shard."""

import os
import re
import subprocess
import sys
import time
from collections import Counter

import urllib3

from specstatus.sandbox import wait_for
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.proxy import Proxy
from tests.e2e.support.space import ROOT
from tests.generated import gated_operator
from tests.generated.gated_operator import MODELS, NAME
from tests.generated.subjects import SHARD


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

    def __init__(self, sandbox, shard="a"):
        self.proxy = Proxy(sandbox)
        super().__init__(
            sandbox,
            "--leader-elect",
            "--lease-namespace=default",
            f"--lease-name=shard-{shard}",
            f"--selector={SHARD}={shard}",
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

    def is_busy(self):
        return self.activity()["moving"] or self.metric("queue_depth")


class Operators:
    def __init__(self, sandbox):
        self._sandbox = sandbox
        self.standby = None
        self.start_afresh()

    @property
    def running(self):
        return list(filter(None, (self.other_shard, self.leader, self.standby)))

    @property
    def working(self):
        return [self.leader, self.other_shard]

    def passes(self):
        """The number of each parent's, by its namespace."""
        return sum((Counter(each.activity()["passes"]) for each in self.working), Counter())

    def settle(self):
        """Wait until each pass has ended or is at a gate, and return `passes`.

        This can end too early, and gives up on passes that never stop. No verdict rests on it.
        """
        before = None
        for _ in range(50):
            now = self.passes()
            if now == before and not any(each.is_busy() for each in self.working):
                break
            before = now
            time.sleep(0.15)
        return now

    def start_standby(self):
        self.standby = self.standby or GatedProcess(self._sandbox)

    def hand_over(self):
        self.leader.close()
        self.leader, self.standby = self.standby, None
        wait_for(lambda: self.leader.metric("leader"), "the standby to lead", 120)

    def close(self):
        for process in reversed(self.running):
            process.close()
        self.leader = self.standby = self.other_shard = None

    def start_afresh(self):
        self.leader = GatedProcess(self._sandbox)
        self.other_shard = GatedProcess(self._sandbox, "b")
