from hypothesis import given
from hypothesis import strategies as st

from specstatus.controller.watch.cache import TOMBSTONE_SECONDS, Cache

A, B, ELSEWHERE = ("n", "a"), ("n", "b"), ("other", "a")

# What happened on the server, in order: each a write or a deletion, with its resourceVersion.
histories = st.lists(st.tuples(st.sampled_from([A, B, ELSEWHERE]), st.booleans()), max_size=12).map(
    lambda steps: [(key, at, at if alive else None) for at, (key, alive) in enumerate(steps, 1)]
)


def contents(cache):
    return {key: cache.get(key) for key in (A, B, ELSEWHERE) if cache.get(key)}


def alive(history):
    return {key: value for key, value in {k: v for k, _, v in history}.items() if value}


@given(histories, st.data())
def test_any_order_and_any_repeats_end_in_the_servers_state(history, data):
    cache = Cache()
    for key, version, value in data.draw(st.permutations(history * 2)):
        before = cache.version(key)
        assert cache.put(key, version, value, now=0) == (version > before)
    assert contents(cache) == alive(history)


@given(histories, st.sampled_from([None, "n"]), st.data())
def test_a_list_repairs_any_gap_whatever_arrives_late(history, scope, data):
    history = [event for event in history if scope in (None, event[0][0])]
    listed_at = data.draw(st.integers(0, 12))
    past = [event for event in history if event[1] <= listed_at]
    future = history[len(past) :]
    some_of = st.lists(st.sampled_from(history)) if history else st.just([])
    cache, listed = Cache(), alive(past)

    for event in data.draw(some_of):
        cache.put(*event, now=0)
    cache.begin_list(scope)
    assert not cache.complete
    cache.expect(scope, listed)
    cache.end_list(scope, listed_at)
    items = [(key, version, version) for key, version in listed.items()]
    for event in data.draw(st.permutations(items + future + data.draw(some_of))):
        cache.put(*event, now=0)

    assert cache.complete
    assert contents(cache) == alive(history)


def test_a_list_is_incomplete_until_its_items_arrive_and_sweeps_only_its_namespace():
    cache = Cache()
    cache.put(B, 1, "gone", now=0)
    cache.put(ELSEWHERE, 2, "kept", now=0)
    cache.begin_list("n")
    cache.expect("n", {A: 3})
    assert cache.end_list("n", 4) == [B]
    assert not cache.complete
    cache.put(A, 3, "listed", now=0)
    assert cache.complete
    assert sorted(cache.values()) == ["kept", "listed"]


def test_tombstones_expire_but_not_what_was_reborn():
    cache = Cache()
    cache.put(A, 1, None, now=0)
    cache.put(B, 2, None, now=0)
    cache.put(B, 3, "reborn", now=0)
    cache.put(ELSEWHERE, 4, "later", now=TOMBSTONE_SECONDS + 1)
    assert (cache.version(A), cache.get(B)) == (0, "reborn")
