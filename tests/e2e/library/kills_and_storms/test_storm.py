"""Random edits and faults at once. The seed fixes the moves, though not how they interleave."""

from functools import partial

import pytest

from tests.e2e.support.backup_storm import BackupStorm
from tests.e2e.support.backups import BackupRecorder, ScheduleSpace, install_backups
from tests.e2e.support.hostility import HostileTenant
from tests.e2e.support.recorder import Recorder
from tests.e2e.support.storm import Storm
from tests.e2e.support.webapp_storm import AppSpace, WebAppRules, WebAppStorm, install_webapp

pytestmark = [
    pytest.mark.sandbox_only("it breaks connections and kills processes"),
    pytest.mark.timeout(1800),
]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", metafunc.config.getoption("--storm-seed").split(","))


def weather(request, storm, recorder, more_moves):
    print(f"\nStorm with seed {storm.seed}")
    storm.rage(request.config.getoption("--storm-steps"), more_moves)
    storm.pass_over()
    storm.check_every_foo()
    storm.check_quiet()
    recorder.check()

    moments = [m for history in list(recorder.histories.values()) for m in history.moments]
    ours = storm.space.agent, storm.space.name
    judged = sum((m.writer, m.body["metadata"]["namespace"]) == ours for m in moments)
    print(f"Seed {storm.seed} passed, with {judged} status writes judged.")
    print(", ".join(f"{count} {move}" for move, count in sorted(storm.counts.items())))
    assert judged > 0


@pytest.mark.slow
def test_foos_beside_a_hostile_tenant(
    request, seed, space, new_space, start_operator, proxy, recorder, start_webhook
):
    tenant = HostileTenant(new_space(), start_webhook)
    storm = Storm(seed, space, partial(start_operator, *space.election), proxy)
    weather(request, storm, recorder, {lambda _: tenant.move(storm.random): 3})
    assert tenant.webhook.calls > 20


@pytest.mark.slow
def test_the_web_app(request, seed, cluster, start_operator, proxy):
    options, space = install_webapp(cluster), AppSpace(cluster, {})
    request.addfinalizer(space.close)
    recorder = Recorder(cluster.api, WebAppRules())
    request.addfinalizer(recorder.stop)
    space.kubectl("create", "secret", "generic", "one")
    flags = ("--leader-elect", "--lease-namespace=default", f"--lease-name={space.name}")
    storm = WebAppStorm(seed, space, partial(start_operator, *flags, **options), proxy)
    weather(request, storm, recorder, {})
    assert not any("hidden-" in operator.log() for operator in storm.operators)


@pytest.mark.slow
def test_backups(request, seed, cluster, start_operator, proxy):
    options, space = install_backups(cluster), ScheduleSpace(cluster, {})
    request.addfinalizer(space.close)
    recorder = BackupRecorder(space)
    request.addfinalizer(recorder.stop)
    flags = ("--leader-elect", "--lease-namespace=default", f"--lease-name={space.name}")
    storm = BackupStorm(seed, space, partial(start_operator, *flags, **options), proxy, recorder)
    weather(request, storm, recorder, {})
    runs, deletions = storm.check_promises()
    print(f"{runs} backups ran once each, and {deletions} were rightly deleted.")
    assert runs > 0
    assert deletions > 0
