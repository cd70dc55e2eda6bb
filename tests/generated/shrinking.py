"""Leaves out of a failing case all that its fault does not need."""

from dataclasses import replace

from tests.generated.cases import REST, Inputs, is_shared

# A case that fails only in a race gets more than one chance.
COPIES = 2


def shrink(failures, run):
    """Returns a small case with the fault that these failures have in common.

    `run` takes cases that have the same shared moves, and gives a Failure or None for each.
    """

    def try_all(cases):
        results = run([case for case in cases for _ in range(COPIES)]) if cases else []
        same = [each and each.fault.check == failures[0].fault.check and each for each in results]
        return [next(filter(None, same[n : n + COPIES]), None) for n in range(0, len(same), COPIES)]

    starts = [*(_last_scene(failure.case) for failure in failures[:3]), failures[0].case]
    failure = next(filter(None, (try_all([case])[0] for case in starts)), None)
    if failure is None:  # It takes a race that does not recur.
        return failures[0]
    return _without_shared_moves(_without_own_parts(failure, try_all), try_all)


def _without_shared_moves(failure, try_all):
    """Each try takes a batch of its own, so only the last scene is worth it."""
    for from_end in range(len(_last_scene(failure.case).moves), 1, -1):
        moves = list(failure.case.moves)
        if from_end <= len(moves) and is_shared(moves.pop(-from_end)):
            failure = try_all([replace(failure.case, moves=tuple(moves))])[0] or failure
    return failure


def _last_scene(case):
    """It starts with the inputs that the earlier scenes have left."""
    first = max((n + 1 for n, move in enumerate(case.moves[:-1]) if move == REST), default=0)
    inputs = Inputs()
    for move in (*case.start, *case.moves[:first]):
        inputs.record(move)
    return replace(case, start=inputs.as_moves(), moves=case.moves[first:])


def _without_own_parts(failure, try_all):
    """One batch tries each removal alone. The next combines more and more of those that worked."""
    while True:
        removals = list(_removals(failure.case))
        results = try_all([remove(failure.case) for remove in removals])
        possible = [remove for remove, result in zip(removals, results, strict=True) if result]
        if not possible:
            return failure
        combined = [possible[0](failure.case)]
        for remove in possible[1:]:
            combined.append(remove(combined[-1]))
        *_, failure = filter(None, [next(filter(None, results)), *try_all(combined[1:])])


def _removals(case):
    """Functions that each take one call, first input or own move out of a case."""

    def without_call(call):
        return lambda case: replace(case, program=case.program.without(call))

    def without_input(move):
        return lambda case: replace(case, start=tuple(m for m in case.start if m != move))

    def without_move(n):
        return lambda case: replace(case, moves=(*case.moves[:n], None, *case.moves[n + 1 :]))

    yield from map(without_call, reversed(case.program.calls))
    yield from map(without_input, case.start)
    yield from (without_move(n) for n, m in enumerate(case.moves) if m and not is_shared(m))
