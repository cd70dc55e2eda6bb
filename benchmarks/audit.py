"""`specstatus audit` beside `kubectl get -o json`. Linux only: python -m benchmarks.audit"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from specstatus import Kind
from specstatus.sandbox import Sandbox

FOO = Kind("try.com/v1alpha1", "Foo", "foos")
ROUNDS = 3


def audit(count):
    """Yield what was measured and its figure. One Foo is behind, so audit lists them all twice."""
    with Sandbox(controllers=False) as sandbox:
        sandbox.install(Path(__file__).parents[1] / "deploy/crds")
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: _create(sandbox.api, number), range(count)))
        specstatus = Path(sys.executable).with_name("specstatus")
        commands = {
            "`kubectl get -o json`": (0, [sandbox.kubectl_path, "get", "foos", "-A", "-o=json"]),
            "`specstatus audit`": (1, [specstatus, "audit", "-A", "--wait=0"]),
        }
        results = {name: [] for name in commands}
        for _ in range(ROUNDS):
            for name, (code, command) in commands.items():
                results[name].append(_measure(sandbox, command, code))
    medians = []
    for name, rounds in results.items():
        seconds, megabytes = zip(*rounds, strict=True)
        medians.append(median(seconds))
        yield f"{name}, {count:,} Foos", f"{medians[-1]:.1f} s, {max(megabytes):.0f} MB at the peak"
    yield "audit's time as a multiple of kubectl's", f"{medians[1] / medians[0]:.2f}"


def _create(api, number):
    name = f"foo-{number}"
    header = {"apiVersion": FOO.api_version, "kind": FOO.name, "metadata": {"name": name}}
    api.create(FOO.path("default"), header | {"spec": {"replicas": 1}})
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "RolloutComplete",
        "message": "All replicas are updated and available.",
        "observedGeneration": 1,
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    }
    if number:
        status = {"observedGeneration": 1, "replicas": 1, "conditions": [ready]}
        api.merge(f"{FOO.path('default', name)}/status", {"status": status})


def _measure(sandbox, command, expected_code):
    places = {"KUBECONFIG": str(sandbox.kubeconfig), "KUBECACHEDIR": str(sandbox.folder / "cache")}
    started = time.monotonic()
    process = subprocess.Popen(
        command, env=os.environ | places, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != expected_code:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    for what, figure in audit(10_000):
        print(f"{what}: {figure}")
