"""Our reading of a label selector agrees with the server's."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from specstatus.controller.watch.selector import Selector
from specstatus.errors import ApiError
from specstatus.kinds import ConfigMap

PIECES = [
    "a",
    "B.c",
    "x.io/k",
    "=",
    "==",
    "!=",
    "!",
    " in ",
    " notin ",
    "(",
    ")",
    ",",
    " ",
    ">",
    "1",
]
USUAL = ["a=b", "a!=b", "a", "!a", "a in (b, c),x.io/k notin (d)", "a=", " a = b , c ", "a>1"]


def server_accepts(cluster, text):
    try:
        cluster.api.get("/api/v1/namespaces/default/configmaps", labelSelector=f"ours=1,{text}")
    except ApiError:
        return False
    return True


def test_the_usual_forms_are_accepted_with_their_keys(cluster):
    assert all(server_accepts(cluster, text) and Selector.parse(text).keys for text in USUAL)
    assert Selector.parse("a in (b,c),!d,x.io/k!=e").keys == {"a", "d", "x.io/k"}


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).filter(str.strip))
@example("in=a")
@example("a=in")
@example("a in (notin)")
@example("a=b&watch=true")
@example(f"a={'v' * 64}")
def test_nothing_that_we_accept_is_refused_by_the_server(cluster, text):
    try:
        Selector.parse(text)
    except ValueError:
        return
    assert server_accepts(cluster, text)


def test_we_match_the_same_objects_as_the_server(space):
    values = [None, "", "b", "c", "1", "2", "x" * 63, "9" * 30]
    for number, value in enumerate(values):
        labels = {} if value is None else {"a": value, "c": "d"}
        metadata = {"name": f"n{number}", "labels": labels}
        space.api.create(f"{space.path}/configmaps", {"metadata": metadata})
    everything = space.list(ConfigMap.KIND)
    for text in [*USUAL, "", "a==b", "a!=", "a<2", "a in ()", "a in (b,)", "a notin (b, 1),c"]:
        selector = Selector.parse(text)
        ours = [each for each in everything if selector.matches(each["metadata"].get("labels", {}))]
        assert ours == space.list(ConfigMap.KIND, labelSelector=text), text
