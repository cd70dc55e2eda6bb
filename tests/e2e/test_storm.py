"""Random edits and faults at once. The seed fixes the moves, though not how they interleave."""

import pytest

from tests.e2e.support.storm import Storm


@pytest.mark.sandbox_only("it breaks connections and kills processes")
@pytest.mark.timeout(1800)
def test_storm(request, space, start_operator, proxy, recorder):
    storm = Storm(request.config.getoption("--storm-seed"), space, start_operator, proxy)
    print(f"\nStorm with seed {storm.seed}")
    storm.rage(request.config.getoption("--storm-steps"))
    storm.pass_over()
    storm.check_every_foo()
    storm.check_quiet()
    recorder.check()

    moments = [m for history in list(recorder.histories.values()) for m in history.moments]
    judged = sum(
        (moment.writer, moment.body["metadata"]["namespace"]) == ("foo-operator", space.name)
        for moment in moments
    )
    print(f"Seed {storm.seed} passed, with {judged} status writes judged.")
    print(", ".join(f"{count} {move}" for move, count in sorted(storm.counts.items())))
    assert judged > 0
