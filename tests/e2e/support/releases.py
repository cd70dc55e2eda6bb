"""Earlier releases, from the history, and a program that moves from one to today's library."""

import os
import shutil
import subprocess
import sys

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.space import ROOT

# Each stored objects in a format of its own. THIRD is 0.1.0, and LAST is 0.2.0.
FIRST, SECOND, THIRD, LAST = "c0cbafb", "b754851", "f4fa511", "b7430c0"


def unpack_release(commit, folder):
    if subprocess.run(["git", "archive", "-o", folder / "a.tar", commit], cwd=ROOT).returncode:
        pytest.skip("This checkout lacks the history. Run: git fetch --unshallow")
    shutil.unpack_archive(folder / "a.tar", folder, filter="data")
    return folder


def effective_writes(requests):
    """The resource and the name of each write that the server carried out."""
    return sorted(
        (request.resource, request.name)
        for request in requests
        if request.is_write and request.code < 300 and "dryRun" not in request.uri
    )


class Upgrade:
    """One program, unchanged, under the CRD and the permissions that a release prints for it."""

    def __init__(self, sandbox, release, folder):
        self.sandbox, self.release, self.folder = sandbox, release, folder
        self.examples = release / "examples"
        self.operator = None
        self._released_library = {"PYTHONPATH": f"{release}/operator"}

    def install(self, program):
        self._program, self._name = program, program.stem.replace("_", "-")
        paths = [self.folder / f"{word}.yaml" for word in ("crd", "rbac")]
        for path in paths:
            command = [sys.executable, program, path.stem]
            env = os.environ | self._released_library
            path.write_bytes(subprocess.check_output(command, env=env))
        self.sandbox.install(*paths)

    def start_on_the_release(self, *flags, **variables):
        self._flags, self._variables = flags, variables
        self._start(variables | self._released_library)

    def restart_on_todays_library(self):
        """Returns the writes that this costs."""
        self.operator.wait_until_idle()
        self.operator.stop()
        mark = self.sandbox.audit.mark()
        self._start(self._variables)
        wait_for(lambda: any(self._passes()), "a pass")
        self.operator.wait_until_idle()
        account = f"system:serviceaccount:default:{self._name}"
        requests = [each for each in self.sandbox.audit.requests(mark) if each.user == account]
        assert not [each for each in requests if each.code == 403 and each.resource != "leases"]
        return effective_writes(requests)

    def close(self):
        if self.operator:
            self.operator.kill()
            print(self.operator.log())

    def _start(self, env):
        self.close()
        self.operator = OperatorProcess(
            self.sandbox,
            *self._flags,
            program=[self._program],
            user={"token": self.sandbox.service_account_token("default", self._name)},
            serves=(self._name, None),
            env=env,
        )
        self.operator.start()
        self.operator.wait_until_ready()

    def _passes(self):
        """Each controller of a Manager has its own prefix."""
        samples = self.operator.samples()
        return [sample.value for sample in samples if sample.name.endswith("_reconciles_total")]
