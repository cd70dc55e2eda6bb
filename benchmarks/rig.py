"""A fresh control plane with objects in it, a contender, and the instruments. Linux only."""

import compileall
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import psutil

from foo_operator.model import FOO
from specstatus.errors import ApiError
from specstatus.kinds import Deployment
from specstatus.sandbox import wait_for
from specstatus.sandbox.processes import free_ports

HERE = Path(__file__).parent
CONTENDERS = ("ours", "the floor", "textbook kopf", "Go", "last release")
RELEASE = "f4fa511"
USER = "system:serviceaccount:default:contender"


class Rig:
    def __init__(self, sandbox, contender):
        self.sandbox, self.contender = sandbox, contender
        self.kind = Deployment.KIND if contender == "Go" else FOO
        sandbox.install(HERE.parent / "deploy/crds")
        # One account for all, so that each meets the same authentication and flow control.
        sandbox.kubectl("create", "serviceaccount", "contender")
        binding = ("create", "clusterrolebinding", "contender", "--clusterrole=cluster-admin")
        sandbox.kubectl(*binding, f"--user={USER}")
        self.kubeconfig = sandbox.kubeconfig_for("default", "contender")
        self.observed = {}  # name: (generation, when it was seen to be observed)
        self.ready = set()
        self._changed = threading.Condition()

    def create(self, names, replicas=1):
        def create_one(name):
            body = {"apiVersion": self.kind.api_version, "kind": self.kind.name}
            spec = {"replicas": replicas}
            if self.kind == Deployment.KIND:
                pod = {"containers": [{"name": "main", "image": "registry.k8s.io/pause:3.10"}]}
                spec["selector"] = {"matchLabels": {"app": name}}
                spec["template"] = {"metadata": {"labels": {"app": name}}, "spec": pod}
            body |= {"metadata": {"name": name}, "spec": spec}
            self.sandbox.api.create(self.kind.path("default"), body)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(create_one, names))

    def watch(self):
        since = self.sandbox.api.get(self.kind.path(), limit=1)["metadata"]["resourceVersion"]
        threading.Thread(target=self._watch, args=[since], daemon=True).start()

    def _watch(self, since):
        with suppress(ApiError):  # The sandbox has closed.
            while True:
                for event in self.sandbox.api.watch(self.kind.path(), since, seconds=3600):
                    metadata, status = event["object"]["metadata"], event["object"]["status"]
                    since, name = metadata["resourceVersion"], metadata["name"]
                    generation = status.get("observedGeneration", 0)
                    with self._changed:
                        if generation > self.observed.get(name, (0,))[0]:
                            self.observed[name] = generation, time.monotonic()
                        if any(
                            c["reason"] == "RolloutComplete" for c in status.get("conditions", [])
                        ):
                            self.ready.add(name)
                        if self._is_met():
                            self._changed.notify()

    def _is_met(self):
        return False

    def wait(self, condition):
        with self._changed:
            self._is_met = condition
            if not self._changed.wait_for(condition, timeout=1800):
                raise TimeoutError(self.sandbox.output("contender")[-2000:])

    def start(self, *flags, program=None):
        programs = Path(sys.executable).parent
        command = {
            "ours": [programs / "foo-operator", "run"],
            "last release": [programs / "foo-operator", "run"],
            "the floor": [sys.executable, HERE / "floor.py"],
            "textbook kopf": [programs / "kopf", "run", "--standalone", "-A", HERE / "textbook.py"],
            "Go": [
                self.sandbox.programs / "kube-controller-manager",
                f"--kubeconfig={self.kubeconfig}",
                "--controllers=deployment",
                "--concurrent-deployment-syncs=16",
                "--kube-api-qps=100000",
                "--kube-api-burst=100000",
                "--leader-elect=false",
                "--secure-port=0",
            ],
        }[self.contender]
        env = {"KUBECONFIG": str(self.kubeconfig)}
        if self.contender == "last release":
            env["PYTHONPATH"] = str(self._unpack_release())
        self.mark, self.started = self.sandbox.audit.mark(), time.monotonic()
        self.process = self.sandbox.spawn("contender", [*(program or command), *flags], env)

    def _unpack_release(self):
        archive, folder = self.sandbox.folder / "release.tar", self.sandbox.folder / "release"
        subprocess.run(["git", "archive", "-o", archive, RELEASE], cwd=HERE.parent, check=True)
        shutil.unpack_archive(archive, folder, filter="data")
        compileall.compile_dir(folder / "operator", quiet=1)
        return folder / "operator"

    def stop(self):
        self.process.terminate()
        return self.process.wait()

    def start_until_ready(self, *flags, program=None):
        """Returns the seconds until /readyz passes."""
        [port] = free_ports(1)
        self.start(f"--listen=127.0.0.1:{port}", *flags, program=program)
        while True:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/readyz"):
                return time.monotonic() - self.started
            assert self.process.poll() is None, self.sandbox.output("contender")
            time.sleep(0.01)

    def time_bare_list(self):
        """Both kinds, 500 a page, decoded."""
        started = time.monotonic()
        for kind in (FOO, Deployment.KIND):
            query = {"limit": 500}
            while more := self.sandbox.api.get(kind.path(), **query)["metadata"].get("continue"):
                query["continue"] = more
        return time.monotonic() - started

    def time_edit(self, name, replicas):
        sent = time.monotonic()
        edited = self.sandbox.api.merge(
            self.kind.path("default", name), {"spec": {"replicas": replicas}}
        )
        self.wait(lambda: self.observed[name][0] >= edited["metadata"]["generation"])
        return self.observed[name][1] - sent

    def wait_until_idle(self):
        """Until the contender uses under 5% of a core for a second."""
        process = psutil.Process(self.process.pid)
        wait_for(lambda: process.cpu_percent(interval=1) < 5, "the contender to idle", 900)

    def writes(self):
        return sum(r.is_write and r.user == USER for r in self.sandbox.audit.requests(self.mark))

    def cpu_seconds(self):
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def megabytes(self, field="VmHWM"):
        """VmHWM is the peak of resident memory, and VmRSS its present size."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6
