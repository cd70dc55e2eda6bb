"""Random `reconcile` functions miss no change and lose no child, whatever happens during a pass.

Passes are held at gates between their calls. Meanwhile an input, a child or the parent changes, the
parent is restored or moves to another shard, a watch is held back, or the Lease is handed over.
Whenever all is at rest again, each parent must be truly Ready, no child that was asked for all
along may have been deleted, and no generated key replaced. At the end, a fresh process must write
nothing. A seed fixes the cases, though not how their requests interleave.
"""

from random import Random

import pytest

from specstatus.sandbox import Sandbox
from tests.generated.batches import Batch
from tests.generated.cases import random_batch
from tests.generated.checks import FRESH_WRITE
from tests.generated.operators import Operators, install
from tests.generated.shrinking import shrink

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
CASES = 48
PATIENCE_IN_SHRINKING = 6


def pytest_generate_tests(metafunc):
    first = metafunc.config.getoption("--generated-seed")
    metafunc.parametrize(
        "seed", range(first, first + metafunc.config.getoption("--generated-seeds"))
    )


@pytest.fixture(scope="module")
def sandbox():
    """With no garbage collector, only the operator and the test delete anything."""
    with Sandbox(controllers=False) as running:
        install(running)
        yield running


@pytest.fixture(scope="module")
def operators(sandbox):
    operators = Operators(sandbox)
    yield operators
    operators.close()


def test_no_change_is_missed_and_no_child_is_lost(sandbox, operators, seed):
    def example_of(check):
        def run(cases):
            batch = Batch(sandbox, operators, cases, PATIENCE_IN_SHRINKING)
            return batch.run(with_fresh_process=check == FRESH_WRITE)

        return str(shrink([each for each in failures if each.fault.check == check], run))

    cases = random_batch(Random(seed), CASES)
    failures = list(filter(None, Batch(sandbox, operators, cases).run()))
    if failures:
        faults = "\n".join(str(failure.fault) for failure in failures)
        examples = map(example_of, sorted({failure.fault.check for failure in failures}))
        summary = f"{len(failures)} of {CASES} cases fail:\n{faults}"
        pytest.fail("\n\n".join([summary, *examples]), pytrace=False)
