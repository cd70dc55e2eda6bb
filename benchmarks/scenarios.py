"""What is measured. Each scenario has a control plane of its own."""

import statistics
import subprocess
import sys
import time

from benchmarks.rig import HERE, USER, Rig
from foo_operator.model import FOO
from specstatus.sandbox import Sandbox

EDITS = 200
REST_SECONDS = 60


def names(count, start=0):
    return [f"foo-{number:05}" for number in range(start, start + count)]


def race(contender, count):
    """A cold start over `count` objects, and then single edits."""
    with Sandbox(controllers=False) as sandbox:
        rig = Rig(sandbox, contender)
        rig.create(names(count))
        rig.watch()
        rig.start()
        rig.wait(lambda: len(rig.observed) == count)
        seconds = max(at for _, at in rig.observed.values()) - rig.started
        rig.wait_until_idle()
        result = {
            "seconds": seconds,
            "cpu": rig.cpu_seconds(),
            "megabytes": rig.megabytes(),
            "writes": rig.writes() / count,
        }
        edits = []
        for number in range(EDITS):
            edits.append(1000 * rig.time_edit(f"foo-{number % count:05}", 2 + number // count))
            time.sleep(0.02)  # So that no edit waits for the tail of the one before.
        p99 = statistics.quantiles(edits, n=100)[98]
        return result | {"edit": statistics.median(edits), "edit_p99": p99}


def life(count):
    """Ours alone, beside the real controllers, so that the Foos become Ready."""
    with Sandbox() as sandbox:
        rig = Rig(sandbox, "ours")
        rig.watch()
        rig.create(["settled"], replicas=0)
        rig.start()
        rig.wait(lambda: rig.ready)
        rig.stop()

        rig.create(names(count), replicas=0)
        rig.start()
        rig.wait(lambda: len(rig.observed) > 1)
        edits = [rig.time_edit("settled", number % 2) for number in range(1, 11)]
        waiting = count + 1 - len(rig.observed)
        yield f"Slowest of 10 edits while over {waiting:,} Foos wait", f"{max(edits):.2f} s"

        rig.wait(lambda: len(rig.ready) > count)
        rig.wait_until_idle()
        yield f"Peak memory until {count:,} Foos are Ready", f"{rig.megabytes():.0f} MB"

        rig.mark, cpu = sandbox.audit.mark(), rig.cpu_seconds()
        time.sleep(REST_SECONDS)
        share = (rig.cpu_seconds() - cpu) / REST_SECONDS
        yield f"At rest for {REST_SECONDS} s", f"{rig.writes()} writes, {share:.2%} of a core"

        stopping = time.monotonic()
        code = rig.stop()
        yield "SIGTERM", f"exit {code} after {time.monotonic() - stopping:.1f} s"

        yield from _restarts(rig)


def _restarts(rig):
    rounds, writes, peak = [], 0, 0
    for replicas in (2, 3, 4):
        empty = rig.start_until_ready("--namespace=kube-public")
        rig.stop()
        least = empty + rig.time_bare_list()
        edited = rig.sandbox.api.merge(
            FOO.path("default", "settled"), {"spec": {"replicas": replicas}}
        )
        rig.start()
        rig.wait(lambda e=edited: rig.observed["settled"][0] == e["metadata"]["generation"])
        rounds.append((rig.observed["settled"][1] - rig.started, least))
        rig.wait_until_idle()
        requests = rig.sandbox.audit.requests(rig.mark)
        writes += sum(r.is_write and r.user == USER and r.name != "settled" for r in requests)
        peak = max(peak, rig.megabytes())
        rig.stop()
    ours, least = (statistics.median(column) for column in zip(*rounds, strict=True))
    yield "A restart, until an edit made meanwhile is observed", f"{ours:.1f} s"
    yield "A start with no Foos, and a bare list of both kinds", f"{least:.1f} s"
    yield "The first as a multiple of the second", ", ".join(f"{a / b:.2f}" for a, b in rounds)
    yield "Writes and peak memory of those restarts", f"{writes} writes, {peak:.0f} MB"


def secrets(_):
    """The web app, which reads Secrets, with and without many that it does not need."""
    program = [sys.executable, HERE.parent / "examples/webapp/webapp_operator.py"]
    with Sandbox(controllers=False) as sandbox:
        sandbox.kubectl("apply", "-f-", stdin=subprocess.check_output([*program, "crd"], text=True))
        rig = Rig(sandbox, "ours")
        rig.start_until_ready(program=program)
        yield "Peak memory with no Secrets", f"{rig.megabytes():.0f} MB"
        for name in names(2000):
            body = {"metadata": {"name": name}, "stringData": {"a": "x" * 100_000}}
            sandbox.api.create("/api/v1/namespaces/default/secrets", body)
        yield "After 2,000 of 100 kB were created", f"{rig.megabytes():.0f} MB"
        rig.stop()
        rig.start_until_ready(program=program)
        yield "After a restart beside them", f"{rig.megabytes():.0f} MB"


def churn(count, batch=100):
    """Foos come and go, with their Deployments. Memory should not remember them."""
    with Sandbox() as sandbox:
        rig = Rig(sandbox, "ours")
        rig.watch()
        rig.start()
        for done in range(batch, count + 1, batch):
            rig.create(names(batch, done), replicas=0)
            rig.wait(lambda done=done: len(rig.ready) == done)
            sandbox.api.delete(FOO.path("default"))
            if done % (count // 5) == 0:
                yield (
                    f"Memory after {done:,} Foos came and went",
                    f"{rig.megabytes('VmRSS'):.1f} MB",
                )
