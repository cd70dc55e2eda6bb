"""The costs of Foo's two operators, for docs/foo.md. Run: python -m benchmarks.two_foos"""

import compileall
import statistics
import sys
from pathlib import Path

import click

from benchmarks.rig import HERE, USER, Rig
from benchmarks.scenarios import names
from specstatus.sandbox import Sandbox

PROGRAMS = Path(sys.executable).parent
OPERATORS = {
    "handlers.py": [PROGRAMS / "kopf", "run", "--standalone", "-A", "-m", "foo_operator.handlers"],
    "reconcile.py": [PROGRAMS / "foo-operator", "run"],
}


def measure(program, count):
    """Beside the real controllers, so that the Foos become Ready. They have no pods."""

    def requests_for_each_foo():
        made = rig.sandbox.audit.requests(rig.mark)
        return sum(request.user == USER and bool(request.name) for request in made) / count

    with Sandbox() as sandbox:
        rig = Rig(sandbox, "ours")
        rig.watch()
        rig.create(names(count), replicas=0)
        rig.start(program=program)
        rig.wait(lambda: len(rig.ready) == count)
        rig.wait_until_idle()
        yield "Until all are Ready: CPU seconds", rig.cpu_seconds()
        yield "Until all are Ready: requests for each Foo", requests_for_each_foo()
        yield "Until all are Ready: peak memory in MB", rig.megabytes()

        rig.stop()
        rig.start(program=program)
        rig.time_edit(names(count)[-1], replicas=1)
        rig.wait_until_idle()
        yield "A restart: CPU seconds", rig.cpu_seconds()
        yield "A restart: requests for each Foo", requests_for_each_foo()


@click.command()
@click.option("--count", type=click.IntRange(1), default=500)
@click.option("--rounds", type=click.IntRange(1), default=3)
def main(count, rounds):
    compileall.compile_dir(HERE.parent / "operator", quiet=1)  # As an install does.
    figures = {}
    for number in range(rounds):
        # The machine's speed drifts, so neither always goes first.
        for name in reversed(OPERATORS) if number % 2 else OPERATORS:
            for what, figure in measure(OPERATORS[name], count):
                figures.setdefault(what, {}).setdefault(name, []).append(figure)
                click.echo(f"Round {number + 1}, {name}. {what}: {figure:.1f}", err=True)
    print(f"| {count:,} Foos | {' | '.join(OPERATORS)} |\n|---|---|---|")
    for what, by_name in figures.items():
        medians = (f"{statistics.median(by_name[name]):.1f}" for name in OPERATORS)
        print(f"| {what} | {' | '.join(medians)} |")


if __name__ == "__main__":
    main()
