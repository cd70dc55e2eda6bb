import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from specstatus.backoff import FREE_ATTEMPTS, Backoff
from specstatus.controller.schedule.queue import FAIR_TURN, Priority, Queue
from specstatus.controller.schedule.slots import MOST_PASSES, SLOW_WORKERS, WORKERS, admission

A = ("n", "a")
keys = st.sampled_from([A, ("n", "b"), ("other", "a")])


def take(queue, now, admits=lambda namespace: True):
    queue.release_timers(now)
    return queue.take(now, admits)


def drain(queue, now=0):
    while taken := take(queue, now):
        yield taken[0]
        queue.done(taken[0], now)


def names(keys):
    return "".join(name for _, name in keys)


class QueueMachine(RuleBasedStateMachine):
    """No key runs twice at once, none runs without cause, and none is lost."""

    def __init__(self):
        super().__init__()
        self.queue, self.now = Queue(), 0
        self.owed, self.running = set(), set()

    @rule(key=keys, priority=st.sampled_from(Priority))
    def add(self, key, priority):
        self.queue.add(key, priority, self.now)
        self.owed.add(key)
        assert len(self.queue) <= len(self.owed)

    @rule(seconds=st.sampled_from([0, 0.1, 10]))
    def take(self, seconds):
        self.now += seconds
        if taken := take(self.queue, self.now):
            assert taken[0] not in self.running
            assert taken[1] <= self.now
            self.owed.remove(taken[0])
            self.running.add(taken[0])
        elif self.owed - self.running:
            assert self.queue.next_due(self.now) > self.now

    @precondition(lambda self: self.running)
    @rule(data=st.data(), ask=st.sampled_from([{}, {"back_off_to": 5}, {"again_after": 5}]))
    def finish(self, data, ask):
        key = data.draw(st.sampled_from(sorted(self.running)))
        self.running.remove(key)
        self.queue.done(key, self.now, **ask)
        if ask:
            self.queue.slow_retries(self.now)
            self.owed.add(key)

    @rule(key=keys)
    def forget(self, key):
        if key not in self.running:
            self.queue.forget(key)
            self.owed.discard(key)

    def teardown(self):
        for key in self.running:
            self.queue.done(key, self.now)
        self.running.clear()
        assert sorted(drain(self.queue, self.now + 10)) == sorted(self.owed)


TestQueue = QueueMachine.TestCase


def test_an_edit_goes_ahead_of_the_backlog_even_for_a_key_that_is_in_it():
    queue = Queue()
    for name in "abc":
        queue.add(("n", name), Priority.ROUTINE, 0)
    queue.add(("n", "d"), Priority.EVENT, 0)
    queue.add(("n", "c"), Priority.EDIT, 0)
    assert names(drain(queue)) == "cdab"


def test_namespaces_take_turns_and_one_that_is_not_admitted_is_passed_over():
    queue = Queue()
    for key in [("closed", "z"), *(("busy", name) for name in "abc"), ("quiet", "x")]:
        queue.add(key, Priority.EVENT, 0)
    assert names(take(queue, 0, "closed".__ne__)[0] for _ in range(4)) == "axbc"
    assert (take(queue, 0, "closed".__ne__), len(queue)) == (None, 1)


def test_a_stream_of_edits_does_not_starve_the_backlog():
    queue = Queue()
    queue.add(A, Priority.ROUTINE, 0)
    for number in range(100):
        queue.add(("n", number), Priority.EDIT, 1)
    assert list(drain(queue, 1)).index(A) < FAIR_TURN


def test_only_a_change_that_the_pass_has_not_made_costs_another_turn():
    for version, again in ((6, True), (7, False), (8, True)):
        queue = Queue()
        queue.add(A, Priority.EVENT, 0)
        take(queue, 0)
        queue.add(A, Priority.EVENT, 0, ("child", version))
        queue.add(A, Priority.EVENT, 0, ("child", 7))
        queue.done(A, 0, own_writes={("child", 7)})
        assert bool(take(queue, 0)) == again


def delays(queue, count, now=0, **ask):
    for _ in range(count):
        assert take(queue, now)
        queue.done(A, now, **ask)
        yield queue.next_due(now) - now
        now = queue.next_due(now)


def test_back_off_doubles_up_to_its_limit_and_starts_over_after_an_edit():
    queue, longest = Queue(), (0.2, 0.4, 0.8, 1.6, 3.2, *[5] * 2000)
    queue.add(A, Priority.EVENT, 0)
    for delay, limit in zip(delays(queue, len(longest), back_off_to=5), longest, strict=True):
        assert 0.79 * limit < delay < limit
    queue.add(A, Priority.EDIT, 0)
    assert next(delays(queue, 1, back_off_to=5)) < 0.2


def test_a_timed_pass_comes_after_about_its_time_spread_out_and_never_later():
    queue = Queue()
    queue.add(A, Priority.EVENT, 0)
    found = list(delays(queue, 500, again_after=60))
    assert 47.9 < min(found) < 50
    assert 57 < max(found) < 60


def test_a_thousand_failing_keys_retry_at_a_bounded_rate():
    queue, attempts = Queue(), 0
    for number in range(1000):
        queue.add(("n", number), Priority.ROUTINE, 0)
    for tick in range(6000):
        while taken := take(queue, now := tick / 100):
            attempts += 1
            queue.done(taken[0], now, back_off_to=5)
            queue.slow_retries(now)
    assert 1000 + 10 * 60 < attempts < 1000 + 21 * 60


def test_a_slow_namespace_gives_up_its_workers_but_gains_none():
    started = {("slow", number): 0 for number in range(WORKERS)}
    assert admission(started, 0.1) is None
    admits = admission(started, 1)
    assert (admits("slow"), admits("other")) == (False, True)


def test_slow_namespaces_share_a_limit():
    started = {(f"n{number}", "a"): 0 for number in range(SLOW_WORKERS - 1)}
    assert admission(started, 1)("n0")
    admits = admission(started | {("n0", "b"): 1}, 1)
    assert (admits("n0"), admits("other")) == (False, True)


def test_a_slow_cluster_scoped_parent_holds_up_no_other_until_the_limit_of_all_passes():
    assert admission({("", number): 0 for number in range(MOST_PASSES - 1)}, 1)("")
    assert not admission({("", number): 0 for number in range(MOST_PASSES)}, 1)("")


def test_repairs_slow_down_and_a_calm_forgives_them():
    repairs, now, pauses = Backoff(), 1000, []
    for _ in range(FREE_ATTEMPTS + 7):
        pauses.append(repairs.pause(now, longest=30))
        now += pauses[-1]
        repairs = repairs.counted(now, longest=30)
    assert pauses == [0] * FREE_ATTEMPTS + [
        pytest.approx(n + 0.1) for n in (1, 2, 4, 8, 16, 30, 30)
    ]
    assert repairs.pause(now + 61, longest=30) == 0
    assert repairs.counted(now + 61, longest=30).pause(now + 61, longest=30) == 0
