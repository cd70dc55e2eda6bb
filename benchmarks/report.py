"""Tables and a plot, from the results of the rounds."""

from statistics import median

COLUMNS = {
    "seconds": ("Converged, s", ".1f"),
    "cpu": ("CPU, s", ".1f"),
    "megabytes": ("Peak, MB", ".0f"),
    "writes": ("Writes each", ".1f"),
    "edit": ("Edit, ms", ".1f"),
    "edit_p99": ("Edit p99, ms", ".0f"),
}
COMPARED = ("seconds", "edit")


def print_table(count, rounds_by_contender):
    """Medians with their ranges. A ratio is the median of the ratios within each round."""
    titles = [title for title, _ in COLUMNS.values()]
    titles += [
        f"Ours as a multiple: {COLUMNS[field][0].partition(',')[0].lower()}" for field in COMPARED
    ]
    print(f"\n| {count:,} objects | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    for contender, rounds in rounds_by_contender.items():
        cells = [
            _spread([result[field] for result in rounds], form, ranged=field in COMPARED)
            for field, (_, form) in COLUMNS.items()
        ]
        for field in COMPARED:
            pairs = zip(rounds_by_contender["ours"], rounds, strict=True)
            ratios = [ours[field] / theirs[field] for ours, theirs in pairs]
            cells.append("" if contender == "ours" else _spread(ratios, ".2f", ranged=True))
        print(f"| {contender} | {' | '.join(cells)} |")


def _spread(values, form, ranged):
    extent = f" ({min(values):{form}} to {max(values):{form}})" if ranged else ""
    return f"{median(values):{form}}{extent}"


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = {"seconds": "Seconds until converged", "megabytes": "Peak memory, MB"}
    for axes, (field, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for contender in next(iter(results.values())):
            medians = [median(r[field] for r in results[count][contender]) for count in results]
            axes.plot(list(results), medians, marker="o", label=contender)
        axes.set(title=title, xlabel="Objects", xlim=0, ylim=0)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
