"""Random models and values, with the API server as the judge of each generated CRD.

The CRD installs, a value that the model allows is read back as an equal one, and the model reads
whatever the server accepts. Only a field that `crd` warns of may break the last two.
`make schemas` is the long run.
"""

import json
import re
from collections import Counter
from functools import partial
from random import Random

import msgspec
import pytest
import yaml

from specstatus import Status
from specstatus.errors import ApiError
from specstatus.status import without_nulls
from tests.e2e.support.random_models import RandomModels, allows
from tests.e2e.support.things import Things, struct

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
FIELDS, VALUES = 12, 8
pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", metafunc.config.getoption("--schema-seed").split(","))


def test_the_server_and_the_model_agree(request, cluster, seed):
    tally = Counter()
    for number in range(request.config.getoption("--schema-models")):
        check_a_model(cluster, RandomModels(Random(f"{seed}/{number}")), tally)
    print(dict(tally))
    assert all(tally[case] for case in ("spec", "status", "refused by both")), tally


def check_a_model(cluster, models, tally):
    # Each random field stands alone in a box. So one CRD has many, and they are judged one by one.
    boxes, dry_run = {}, partial(cluster.api.create, CRDS, dryRun="All")
    while len(boxes) < FIELDS:
        field, shape = models.field("value")
        printed = Things(struct(field)).printed
        assert printed.exit_code == 0, (field, printed.stderr, printed.exception)
        crd = stored_or_refusal(dry_run, yaml.safe_load(printed.stdout))
        if isinstance(crd, ApiError):
            assert "must be a valid regular expression" in crd.message, field
            tally["no CRD"] += 1
        else:
            boxes[f"box{len(boxes)}"] = struct(field), shape
    fields = [(name, box | None, None) for name, (box, _) in boxes.items()]
    status = struct(*fields, base=Status)

    with Things(struct(*fields), status).install(cluster) as things:
        warned = set(re.findall(r"The field (\w+\.box\d+)", things.printed.stderr))
        tally["warned"] += len(warned)
        existing = things.create({})
        models.strangeness = 0.1
        for name, (box, shape) in boxes.items():
            for sent in [{}, *({"value": shape.draw()} for _ in range(VALUES))]:
                about = f"{json.dumps(sent)} for {msgspec.inspect.type_info(box)}"
                if f"spec.{name}" not in warned:
                    tally[check_spec(things, name, box, sent, about)] += 1
                if f"status.{name}" not in warned and is_a_value(box, sent):
                    written = status(**{name: msgspec.convert(sent, box)})
                    tally[check_status(things, existing, name, written, about)] += 1


def check_spec(things, name, box, sent, about):
    stored = stored_or_refusal(things.stored, {name: sent})
    if not isinstance(stored, ApiError):
        assert allows(things.model, stored), f"The model cannot read {about}"
    if not is_a_value(box, sent):
        return "refused by both" if isinstance(stored, ApiError) else "mended by the server"
    # msgspec also reads spellings that it would not write, such as a UUID with no dashes.
    value = msgspec.convert(sent, box)
    stored = stored_or_refusal(things.stored, {name: msgspec.to_builtins(value)})
    assert not isinstance(stored, ApiError), f"{stored}: {about}"
    assert getattr(things.read(stored).spec, name) == value, about
    return "spec"


def check_status(things, existing, name, status, about):
    stored = stored_or_refusal(things.stored_with_status, existing, status)
    assert not isinstance(stored, ApiError), f"{stored}: {about}"
    read, written = getattr(things.read(stored).status, name), getattr(status, name)
    # A status holds no key whose value is null, and in a free-form part no warning can say so.
    assert read == written or ("AnyType" in about and plain(read) == plain(written)), about
    return "status"


def is_a_value(box, sent):
    """msgspec counts the items of a set before it drops those that come twice."""
    return allows(box, sent) and allows(box, msgspec.to_builtins(msgspec.convert(sent, box)))


def plain(value):
    return without_nulls(msgspec.to_builtins(value))


def stored_or_refusal(send, *arguments):
    try:
        return send(*arguments)
    except ApiError as error:
        if error.code != 422:
            raise
        return error
