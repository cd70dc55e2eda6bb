from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from specstatus.controller.reconcile.memory import FREE_REPAIRS, Memory
from specstatus.controller.schedule.queue import FAIR_TURN, Lane, Queue

keys = st.sampled_from("abc")


class QueueMachine(RuleBasedStateMachine):
    """No key runs twice at once, none runs without cause, and none is lost."""

    def __init__(self):
        super().__init__()
        self.queue, self.now = Queue(), 0
        self.owed, self.running = set(), set()

    @rule(key=keys, lane=st.sampled_from(Lane))
    def add(self, key, lane):
        self.queue.add(key, lane, self.now)
        self.owed.add(key)
        assert len(self.queue) <= len(self.owed)

    @rule(seconds=st.sampled_from([0, 0.1, 10]))
    def take(self, seconds):
        self.now += seconds
        if taken := self.queue.take(self.now):
            assert taken[0] not in self.running
            assert taken[1] >= 0
            self.owed.remove(taken[0])
            self.running.add(taken[0])
        elif self.owed - self.running:
            assert self.queue.next_due() > self.now

    @precondition(lambda self: self.running)
    @rule(data=st.data(), fails=st.booleans())
    def finish(self, data, fails):
        key = data.draw(st.sampled_from(sorted(self.running)))
        self.running.remove(key)
        self.queue.done(key, self.now, retry_within=5 if fails else None)
        if fails:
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


def drain(queue, now=0):
    while taken := queue.take(now):
        yield taken[0]
        queue.done(taken[0], now)


def test_an_edit_goes_ahead_of_the_backlog_even_for_a_key_that_is_in_it():
    queue = Queue()
    for key in "abc":
        queue.add(key, Lane.LISTED, 0)
    queue.add("d", Lane.EVENT, 0)
    queue.add("c", Lane.EDIT, 0)
    assert "".join(drain(queue)) == "cdab"


def test_a_stream_of_edits_does_not_starve_the_backlog():
    queue = Queue()
    queue.add("old", Lane.LISTED, 0)
    for number in range(100):
        queue.add(number, Lane.EDIT, 1)
    assert list(drain(queue, 1)).index("old") < FAIR_TURN


def test_an_echo_of_our_own_write_costs_no_turn():
    queue = Queue()
    queue.add("a", Lane.EVENT, 0)
    queue.take(0)
    queue.add("a", Lane.EVENT, 0)
    queue.done("a", 0, saw_all=True)
    assert queue.take(0) is None


def test_back_off_doubles_up_to_its_limit_and_starts_over_after_an_edit():
    def fail():
        nonlocal now
        assert queue.take(now)
        queue.done("a", now, retry_within=5)
        delay, now = queue.next_due() - now, queue.next_due()
        return delay

    queue, now = Queue(), 0
    queue.add("a", Lane.EVENT, now)
    for longest in (0.2, 0.4, 0.8, 1.6, 3.2, *[5] * 2000):
        assert 0.79 * longest < fail() < 1.01 * longest
    queue.add("a", Lane.EDIT, now)
    assert fail() < 0.21


def test_a_thousand_failing_keys_retry_at_a_bounded_rate():
    queue, attempts = Queue(), 0
    for number in range(1000):
        queue.add(number, Lane.LISTED, 0)
    for tick in range(6000):
        while taken := queue.take(now := tick / 100):
            attempts += 1
            queue.done(taken[0], now, retry_within=5)
            queue.slow_retries(now)
    assert 1000 + 10 * 60 < attempts < 1000 + 21 * 60


def test_repairs_slow_down_and_a_calm_forgives_them():
    memory, now, pauses = Memory("uid"), 1000, []
    for _ in range(FREE_REPAIRS + 7):
        pauses.append(memory.pause_before_repair(now, longest=30))
        now += pauses[-1]
        memory.count_repair(now)
    assert pauses == [0] * FREE_REPAIRS + [1, 2, 4, 8, 16, 30, 30]
    assert memory.pause_before_repair(now + 61, longest=30) == 0
    memory.count_repair(now + 61)
    assert memory.pause_before_repair(now + 61, longest=30) == 0
