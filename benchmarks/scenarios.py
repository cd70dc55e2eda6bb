"""What is measured. Each scenario has a control plane of its own."""

import statistics
import time

from benchmarks.rig import Rig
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
        rig.process.terminate()
        rig.process.wait()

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
        rig.process.terminate()
        code = rig.process.wait()
        yield "SIGTERM", f"exit {code} after {time.monotonic() - stopping:.1f} s"

        rig.start()
        rig.time_edit("settled", 1)
        seconds = time.monotonic() - rig.started
        rig.wait_until_idle()
        requests = sandbox.audit.requests(rig.mark)
        writes = sum(
            r.is_write and r.agent == "foo-operator" and r.name != "settled" for r in requests
        )
        yield (
            "A restart",
            f"{writes} writes, at work after {seconds:.1f} s, {rig.megabytes():.0f} MB",
        )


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
