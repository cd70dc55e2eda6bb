"""`make bench`. docs/performance.md has the method."""

import compileall
from collections import defaultdict
from pathlib import Path

import click

from benchmarks import report, scenarios
from benchmarks.audit import audit
from benchmarks.lists import lists
from benchmarks.rig import CONTENDERS, HERE

TABLES = {
    # First, while this process is small: Linux counts its memory in the peak of what it starts.
    "audit": audit,
    "life": scenarios.life,
    "churn": scenarios.churn,
    "secrets": scenarios.secrets,
    "lists": lists,
}
PARTS = (*TABLES, "race")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--count", "counts", type=click.IntRange(500), multiple=True, default=(1000, 10000))
@click.option("--rounds", type=click.IntRange(1), default=3)
@click.option("--against", type=click.Choice(CONTENDERS[1:]), multiple=True, default=CONTENDERS[1:])
@click.option("--plot", type=click.Path(path_type=Path), default="build/performance.png")
def main(parts, counts, rounds, against, plot):
    """Run these parts of the benchmark, or all of them. All but race take the highest count."""
    compileall.compile_dir(HERE.parent / "operator", quiet=1)  # As an install does.
    for part, measure in TABLES.items():
        if part in (parts or PARTS):
            print(f"\n| {part} | |\n|---|---|")
            for what, figure in measure(max(counts)):
                print(f"| {what} | {figure} |", flush=True)
    if "race" in (parts or PARTS):
        contenders = ["ours", *against]
        results = {count: defaultdict(list) for count in sorted(counts)}
        for count, by_contender in results.items():
            for number in range(1, rounds + 1):
                # The machine's speed drifts, so nobody always goes first.
                for contender in contenders if number % 2 else reversed(contenders):
                    by_contender[contender].append(result := scenarios.race(contender, count))
                    progress = f"{count:,}, round {number}, {contender}: {result['seconds']:.1f} s"
                    click.echo(progress, err=True)
            report.print_table(count, by_contender)
        report.plot(results, plot)


if __name__ == "__main__":
    main()
