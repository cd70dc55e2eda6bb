"""The example operators, as their readers get them."""

import ast
import importlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from specstatus.sandbox import wait_for
from tests.docs.reader import Reader, tutorial_steps
from tests.e2e.support.backups import BACKUP, ScheduleSpace, intervals
from tests.e2e.support.space import BUSYBOX, EXAMPLES, POD
from tests.on_kind import build_options, kind_program

PROGRAMS = [
    EXAMPLES / name / f"{name.replace('-', '_')}_operator.py"
    for name in ("greeting", "webapp", "postgres-role", "backup", "replicator")
]
each_example = pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.parent.name)


@each_example
@pytest.mark.sandbox_only("it needs no cluster")
def test_it_uses_only_offered_names_and_prints_a_clean_crd(program):
    source = program.read_text()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("specstatus"):
            offered = importlib.import_module(node.module).__all__
            assert {alias.name for alias in node.names} <= set(offered)

    without_psycopg = f"import sys; sys.modules['psycopg'] = None\n{source}"
    crd = subprocess.check_output([sys.executable, "-c", without_psycopg, "crd"], env={})
    specstatus = Path(sys.executable).with_name("specstatus")
    subprocess.run([specstatus, "lint", "--strict", "-"], input=crd, check=True)


@each_example
@pytest.mark.slow
@pytest.mark.sandbox_only("they start a sandbox of their own")
def test_its_own_tests_pass(program):
    pytest_there = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--rootdir=."]
    run = subprocess.run([*pytest_there, "."], cwd=program.parent, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


@pytest.mark.kind_only("it builds an image, and runs real pods")
@pytest.mark.timeout(900)
def test_the_tutorials_operator_runs_on_a_cluster(request, cluster, space, tmp_path):
    *earlier_steps, on_a_cluster = tutorial_steps()
    name = cluster.api.credentials.context.removeprefix("kind-")
    # The suite has made the cluster already, and may have a base image of its own.
    on_this_cluster = [
        (
            language,
            text.replace("--name tutorial", f"--name {name}").replace(
                "docker build", shlex.join(["docker", "build", *build_options()])
            ),
        )
        for language, text in on_a_cluster
    ]
    request.addfinalizer(
        lambda: cluster.kubectl(
            "delete", "-n=default", "site/blog", "deploy/site-operator", check=False
        )
    )
    programs = cluster.kubectl_path.parent, kind_program().parent
    with Reader(tmp_path, *programs, KUBECONFIG=str(cluster.kubeconfig.absolute())) as reader:
        for step in earlier_steps:
            reader.save(step)
        reader.follow(on_this_cluster)
    cluster.kubectl("rollout", "status", "deploy/site-operator", "--timeout=120s")

    space.kubectl("create", "secret", "generic", "login", "--from-literal=PASSWORD=first")
    site = (tmp_path / "site.yaml").read_text() + "  secretName: login\n"
    (tmp_path / "site.yaml").write_text(site)
    space.kubectl("apply", "-f", tmp_path / "site.yaml")
    space.kubectl("wait", "site/blog", "--for=condition=Ready", "--timeout=120s")
    before = space.kubectl("get", "pods", "-o=name").stdout.split()
    space.kubectl("patch", "secret/login", "-p", '{"stringData": {"PASSWORD": "new"}}')
    wait_for(
        lambda: not {*before} & {*space.kubectl("get", "pods", "-o=name").stdout.split()},
        "new pods",
    )
    space.kubectl("wait", "site/blog", "--for=condition=Ready", "--timeout=120s")


@pytest.mark.kind_only("it runs real Jobs")
def test_backups_run_real_jobs(request, cluster, tmp_path):
    program = [sys.executable, EXAMPLES / "backup/backup_operator.py"]
    for word in ("crd", "rbac"):
        cluster.kubectl("apply", "-f-", stdin=subprocess.check_output([*program, word], text=True))
    crds = ("crd/schedules.example.com", "crd/backups.example.com")
    cluster.kubectl("wait", "--for=jsonpath={.status.acceptedNames.kind}", *crds)
    cluster.kubectl("wait", "--for=condition=Established", *crds)

    config = json.loads(cluster.kubectl("config", "view", "--minify", "--raw", "-o=json").stdout)
    token = cluster.service_account_token("default", "backup-operator")
    config["users"][0]["user"] = {"token": token}
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
    operator = subprocess.Popen(program, env=os.environ | {"KUBECONFIG": str(kubeconfig)})
    request.addfinalizer(operator.wait)
    request.addfinalizer(operator.terminate)
    space = ScheduleSpace(cluster, {})
    request.addfinalizer(space.close)

    command = ["sh", "-c", 'echo "Stored $BACKUP_NAME"']
    space.create("a", keep=1, template={"image": BUSYBOX, "command": command})
    space.ready()
    [name] = [backup["metadata"]["name"] for backup in space.list(BACKUP)]
    assert len(space.list(POD)) == 1
    assert space.kubectl("logs", f"job/{name}").stdout == f"Stored {name}\n"

    space.edit(intervalSeconds=next(intervals), template={"command": ["false"]})
    space.stalled("BackupFailed")
    good, _ = space.list(BACKUP)
    assert good["metadata"]["name"] == name
    assert sorted(pod["status"]["phase"] for pod in space.list(POD)) == ["Failed", "Succeeded"]
