from hypothesis import given
from hypothesis import strategies as st

from specstatus import Kind
from specstatus.controller.watch.store import TOMBSTONE_SECONDS, Cache, Store

A, B, ELSEWHERE = ("n", "a"), ("n", "b"), ("other", "a")

# What happened on the server, in order: each a write or a deletion, with its resourceVersion.
histories = st.lists(st.tuples(st.sampled_from([A, B, ELSEWHERE]), st.booleans()), max_size=12).map(
    lambda steps: [(key, at, alive) for at, (key, alive) in enumerate(steps, 1)]
)


def new_store():
    changes = []
    store = Store(Kind("v1", "Thing", "things"), "", lambda body: body["value"])
    store.listeners.append(changes.append)
    return store, changes


def tell(store, key, version, alive=True, listed=False, value=None):
    metadata = {"namespace": key[0], "name": key[1], "resourceVersion": str(version)}
    body = {"metadata": metadata, "value": value or version}
    store.remember(body, deleted=not alive, listed=listed)


def contents(store):
    return {key: store.cache.get(key) for key in (A, B, ELSEWHERE) if store.cache.get(key)}


def living(history):
    return {key: at for key, (at, alive) in {k: rest for k, *rest in history}.items() if alive}


@given(histories, st.data())
def test_any_order_and_any_repeats_end_in_the_servers_state(history, data):
    store, changes = new_store()
    for key, version, alive in data.draw(st.permutations(history * 2)):
        before, told = store.cache.version(key), len(changes)
        tell(store, key, version, alive)
        assert len(changes) - told == (version > before)
    assert contents(store) == living(history)


@given(histories, st.sampled_from([None, "n"]), st.data())
def test_a_list_repairs_any_gap_whatever_arrives_late(history, scope, data):
    history = [event for event in history if scope in (None, event[0][0])]
    listed_at = data.draw(st.integers(0, 12))
    past = [event for event in history if event[1] <= listed_at]
    some_of = st.lists(st.sampled_from(history)) if history else st.just([])
    store, _ = new_store()

    for event in data.draw(some_of):
        tell(store, *event)
    for key, version in living(past).items():
        tell(store, key, version, listed=True)
    store.end_list(scope, listed_at, living(past))
    for event in data.draw(st.permutations(history[len(past) :] + data.draw(some_of))):
        tell(store, *event)

    assert contents(store) == living(history)


def test_a_list_sweeps_only_its_namespace_and_says_what_has_gone():
    store, changes = new_store()
    tell(store, B, 1)
    tell(store, ELSEWHERE, 2)
    store.end_list("n", 4, [])
    assert contents(store) == {ELSEWHERE: 2}
    assert (changes[-1].key, changes[-1].before, changes[-1].after) == (B, 1, None)


def test_a_list_is_news_at_the_same_version_only_if_the_object_reads_differently():
    store, changes = new_store()
    for value in ("plain", "plain", "defaulted"):
        tell(store, A, 1, listed=True, value=value)
    assert [change.after for change in changes] == ["plain", "defaulted"]


def test_tombstones_expire_but_not_what_was_reborn():
    cache = Cache()
    cache.put(A, 1, None, now=0)
    cache.put(B, 2, None, now=0)
    cache.put(B, 3, "reborn", now=0)
    cache.put(ELSEWHERE, 4, "later", now=TOMBSTONE_SECONDS + 1)
    assert (cache.version(A), cache.get(B)) == (0, "reborn")
