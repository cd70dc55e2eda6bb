"""The operator under test: a process on the sandbox, a pod on kind."""

import json
import re
import signal
import sys
from pathlib import Path
from uuid import uuid4

import pytest
import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from specstatus.sandbox import wait_for
from specstatus.sandbox.cluster import write_kubeconfig
from specstatus.sandbox.processes import free_ports
from tests.e2e.support.space import DEPLOY, DEPLOYMENT, PLAIN_KOPF, POD, ROOT

INSTRUMENTED_FOO = Path(__file__).with_name("instrumented_foo.py")


class Operator:
    agent, plural = "foo-operator", "foos"
    posts_events = True

    def readyz(self):
        """The text of /readyz, or None while nothing answers."""
        answer = self.fetch("/readyz")
        if answer is None:
            return None
        assert (answer[0] == 200) == (answer[1] == "ok\n"), answer
        return answer[1].strip()

    def wait_until_ready(self):
        self.wait_until_it_says("ok", lambda said: said == "ok")

    def wait_until_unready(self, text=""):
        return self.wait_until_it_says(text, lambda said: said != "ok" and text in said)

    def wait_until_it_says(self, text, check):
        try:
            return wait_for(lambda: (said := self.readyz()) and check(said) and said, text, 90)
        except TimeoutError:
            raise AssertionError(f"/readyz says {self.readyz()!r}, not {text!r}") from None

    def samples(self):
        families = text_string_to_metric_families(self.fetch("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        return sum(
            sample.value
            for sample in self.samples()
            if sample.name in (name, f"{self.agent.replace('-', '_')}_{name}")
            if labels.items() <= sample.labels.items()
        )

    def wait_until_idle(self):
        self.wait_until_ready()
        wait_for(lambda: self.metric("oldest_work_age_seconds") == 0, "no work to be due")

    def wait_until_logged(self, text):
        wait_for(lambda: text in self.log(), f"the log to say {text!r}", 90)


class OperatorProcess(Operator):
    def __init__(
        self,
        sandbox,
        *flags,
        short_timeouts=False,
        via=None,
        user=None,
        account="foo-operator",
        env=None,
        program=None,
        serves=("foo-operator", "foos"),
    ):
        self.sandbox = sandbox
        self.name = f"operator-{uuid4().hex[:8]}"
        user = user or {"token": sandbox.service_account_token("foo-system", account)}
        path = sandbox.folder / f"{self.name}.kubeconfig"
        write_kubeconfig(path, (via or sandbox).server, sandbox.authority, user)
        self.env = {
            "KUBECONFIG": str(path),
            "SHORT_TIMEOUTS": "1" * short_timeouts,
            "PYTHONPATH": str(ROOT),
        }
        self.env |= env or {}
        self.agent, self.plural = serves
        program = program or (
            [INSTRUMENTED_FOO] if short_timeouts or env else ["-m", "foo_operator", "run"]
        )
        self.command = [sys.executable, *program, "--listen=127.0.0.1:0", *flags]
        self.process = None
        self.log_starts = 0

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        if self.process is None:
            self.log_starts = len(self.log())
            self.process = self.sandbox.spawn(self.name, self.command, self.env)

    def stop(self):
        if process := self.process:
            self.process = None
            process.terminate()
            assert process.wait(30) == 0, self.log()

    def kill(self):
        if process := self.process:
            self.process = None
            process.kill()
            process.wait()

    def kill_and_measure(self):
        """Its peak memory, in MB."""
        if sys.platform != "linux":
            self.kill()
            pytest.skip("Only Linux tells a process's own peak.")
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        self.kill()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6

    def wait_until_listening(self):
        wait_for(lambda: self.fetch("/healthz"), "the operator to listen")

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def log(self):
        try:
            return self.sandbox.output(self.name)
        except FileNotFoundError:
            return ""

    def fetch(self, path):
        assert self.running, self.log()
        address = re.search(r"Listening on ([\d.]+:\d+)", self.log()[self.log_starts :])
        if not address:
            return None
        answer = urllib3.request("GET", f"http://{address[1]}{path}", timeout=30)
        return answer.status, answer.data.decode()

    def wait_a_full_watch(self):
        """A time at rest, measured by the operator: until a watch has run out and been renewed."""
        mark = self.sandbox.audit.mark()

        def renewals():
            return sum(
                (request.agent, request.verb, request.resource)
                == (self.agent, "watch", self.plural)
                for request in self.sandbox.audit.requests(mark)
            )

        # The log has a line for the start of each watch, and one for its end.
        wait_for(lambda: renewals() >= 4, "two renewals of the watch", 120)


class PlainKopf(Operator):
    posts_events = False

    def wait_until_ready(self):
        """kopf has only a liveness endpoint."""
        wait_for(lambda: self.fetch("/healthz"), "kopf to be alive", 90)


class PlainKopfProcess(PlainKopf, OperatorProcess):
    """With the overlay's permissions, but under an account of its own beside the Controller's."""

    def __init__(self, sandbox, *flags, via=None, env=None, beside=()):
        """`beside` are files that kopf loads before Foo's module."""
        role = yaml.safe_load((PLAIN_KOPF / "permissions.yaml").read_bytes())
        self.account = f"plain-kopf-{uuid4().hex[:8]}"
        metadata = {"name": self.account}
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
        binding = {
            "apiVersion": role["apiVersion"],
            "kind": "ClusterRoleBinding",
            "metadata": metadata,
            "roleRef": {"kind": "ClusterRole", "apiGroup": "rbac.authorization.k8s.io", **metadata},
            "subjects": [{"kind": "ServiceAccount", "namespace": "foo-system", **metadata}],
        }
        manifests = yaml.safe_dump_all([role | {"metadata": metadata}, account, binding])
        sandbox.kubectl("apply", "--namespace=foo-system", "-f-", stdin=manifests)
        super().__init__(sandbox, via=via, account=self.account, env=env)
        self.flags = [*(flags or ["--all-namespaces"]), *beside]

    def set_in_kubeconfig(self, cluster):
        path = Path(self.env["KUBECONFIG"])
        config = json.loads(path.read_text())
        config["clusters"][0]["cluster"] |= cluster
        path.write_text(json.dumps(config))

    def last_words(self):
        """The last line that it printed before it exited with an error."""
        assert self.process.wait(120) == 1, self.log()
        return self.log().strip().splitlines()[-1]

    def start(self):
        """Like a kubelet, this also starts it again after it has exited."""
        if not self.running:
            self.process, self.address = None, f"http://127.0.0.1:{free_ports(1)[0]}"
            self.command = [sys.executable, "-m", "kopf", "run", "--standalone"]
            self.command += [*self.flags, f"--liveness={self.address}/healthz"]
            self.command += ["-m", "foo_operator.handlers"]
            super().start()

    def stop(self):
        if self.running:
            self.wait_until_ready()  # Before that, it does not yet catch SIGTERM.
        super().stop()

    def fetch(self, path):
        assert self.running, self.log()
        try:
            answer = urllib3.request("GET", self.address + path, timeout=30, retries=False)
        except urllib3.exceptions.NewConnectionError:
            return None
        return answer.status, answer.data.decode()


class OperatorPod(Operator):
    install = DEPLOY

    def __init__(self, cluster):
        self.cluster = cluster

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace=foo-system", *arguments, **options)

    def pods(self):
        return [
            pod["metadata"]["name"] for pod in self.cluster.api.get(POD.path("foo-system"))["items"]
        ]

    def is_installed(self):
        found = self.cluster.api.get(DEPLOYMENT.path("foo-system", "foo-operator"))
        return self.install == (
            PLAIN_KOPF if "foo_operator.handlers" in str(found["spec"]) else DEPLOY
        )

    def start(self):
        if not self.is_installed():
            self.kubectl("apply", "-k", self.install)
            self.kubectl("rollout", "status", "deploy/foo-operator", "--timeout=120s")
        elif not self.pods():
            self.kubectl("scale", "deploy/foo-operator", "--replicas=1")

    def stop(self):
        if self.is_installed() and self.pods():
            self.kubectl("scale", "deploy/foo-operator", "--replicas=0")
            wait_for(lambda: not self.pods(), "the operator's pod to go")

    kill = stop

    def log(self):
        return "".join(self.kubectl("logs", pod, check=False).stdout for pod in self.pods())

    def fetch(self, path):
        pods = self.pods()
        if len(pods) != 1:
            return None
        url = f"{POD.path('foo-system', pods[0])}:8080/proxy{path}"
        run = self.kubectl("get", "--raw", url, check=False)
        return None if run.returncode else (200, run.stdout)


class PlainKopfPod(PlainKopf, OperatorPod):
    install = PLAIN_KOPF
