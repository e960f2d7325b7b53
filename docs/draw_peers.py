"""Draws images/peers.svg from a run of benchmarks/peers.py, and prints the run's tables."""

import argparse
import json
import math
import statistics
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parent
RECOMPUTERS = ("DuckDB", "Polars")
NAMES = {"differential": "differential-dataflow"}
UNITS = [(1, "s"), (1e-3, "ms"), (1e-6, "µs")]

# The picture has no background, so each colour must stand out from both white and black.
INK, OURS, THEIRS = "#767d87", "#d9600f", "#3f83cf"
LEFT, PANEL, GAP, TOP, ROW = 150, 216, 26, 44, 36

Costs = dict[str, float]
Results = dict[str, dict[str, Costs | str]]


def duration(seconds: float) -> str:
    rounded = float(f"{seconds:.2g}")
    size, unit = next((each for each in UNITS if rounded >= each[0]), UNITS[-1])
    return f"{rounded / size:.3g} {unit}"


def times(shapes: dict[str, Costs | str], figure: str) -> list[float]:
    return [costs[figure] for costs in shapes.values() if isinstance(costs, dict)]


def table(results: Results, figure: str, title: str) -> str:
    shapes = list(next(iter(results.values())))
    lines = [[title, *(f"`{shape}`" for shape in shapes), "Geometric mean"]]
    for who, outcomes in results.items():
        cells = [duration(c[figure]) if isinstance(c, dict) else c for c in outcomes.values()]
        known = times(outcomes, figure)
        mean = duration(statistics.geometric_mean(known)) if len(known) == len(shapes) else ""
        lines.append([NAMES.get(who, who), *cells, mean])
    head, *body = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([head, "|---|" + "--:|" * (len(shapes) + 1), *body])


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{words}</text>'


def middle(row: int) -> float:
    return TOP + (row + 0.5) * ROW


@dataclass
class Axis:
    """Logarithmic, between two powers of ten."""

    left: float
    lowest: int
    highest: int

    def x(self, seconds: float) -> float:
        return self.left + PANEL * (math.log10(seconds) - self.lowest) / (
            self.highest - self.lowest
        )


def panel(results: Results, figure: str, title: str, left: float) -> list[str]:
    powers = [math.log10(t) for shapes in results.values() for t in times(shapes, figure)]
    lowest, bottom = math.floor(min(powers)), TOP + ROW * len(results)
    axis = Axis(left, lowest, max(lowest + 1, math.ceil(max(powers))))
    parts = [text(left + PANEL / 2, TOP - 18, title, style='font-size="14" font-weight="600"')]
    area = f"M{left} {TOP - 6}h{PANEL}V{bottom}H{left}z"
    parts.append(f'<path d="{area}" opacity="0.08"/>')
    for power in range(axis.lowest, axis.highest + 1):
        x = axis.x(10**power)
        parts.append(f'<path d="M{x:.1f} {TOP - 6}V{bottom}" stroke="{INK}" opacity="0.22"/>')
        if power % 2 == 0:
            parts.append(text(x, bottom + 15, duration(10**power), style='font-size="11"'))
    for row, (who, shapes) in enumerate(results.items()):
        known, y = times(shapes, figure), middle(row) + 5
        colour, mean = OURS if who == "everview" else THEIRS, statistics.geometric_mean(known)
        ends = f"M{axis.x(min(known)):.1f} {y}H{axis.x(max(known)):.1f}"
        parts.append(f'<path d="{ends}" stroke="{colour}" stroke-width="3" opacity="0.55"/>')
        parts.append(f'<circle cx="{axis.x(mean):.1f}" cy="{y}" r="5" fill="{colour}"/>')
        parts.append(text(axis.x(mean), y - 9, duration(mean), style=f'fill="{colour}"'))
    return parts


def chart(results: Results, figures: dict[str, str], rows: int) -> str:
    results = {who: shapes for who, shapes in results.items() if times(shapes, "one_row")}
    width, height = LEFT + len(figures) * (PANEL + GAP), TOP + ROW * len(results) + 52
    parts = []
    for row, (who, shapes) in enumerate(results.items()):
        style = f'fill="{OURS}" font-weight="600"' if who == "everview" else ""
        name, finished = NAMES.get(who, who), len(times(shapes, "one_row"))
        note = "recomputes" if who in RECOMPUTERS else ""
        note = f"{finished} of {len(shapes)} shapes" if finished < len(shapes) else note
        parts.append(text(LEFT - 14, middle(row) + (3 if note else 9), name, "end", style))
        if note:
            parts.append(text(LEFT - 14, middle(row) + 15, note, "end", 'font-size="10.5"'))
    for column, (figure, title) in enumerate(figures.items()):
        parts += panel(results, figure, title, LEFT + column * (PANEL + GAP))
    caption = f"{rows:,} rows. A dot is the geometric mean of the shapes, and a line their range."
    parts.append(text(width / 2, height - 8, caption))
    root = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'font-family="system-ui, sans-serif" font-size="12.5" fill="{INK}" role="img">'
    )
    title = "<title>The time of a change and of a backfill, in everview and its peers</title>"
    return "\n".join([root, title, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run", nargs="?", type=Path, default=DOCS.parent / "benchmarks/results/peers.json"
    )
    parser.add_argument("--to", type=Path, default=DOCS / "images/peers.svg")
    args = parser.parse_args()
    run = json.loads(args.run.read_text(encoding="utf-8"))
    figures = {
        "one_row": "One row",
        "batch": f"{run['batch']:,} rows",
        "load_and_backfill": "Load and backfill",
    }
    args.to.parent.mkdir(exist_ok=True)
    args.to.write_text(chart(run["results"], figures, run["rows"]), encoding="utf-8")
    for figure, title in (figures | {"backfill": "Backfill alone"}).items():
        print(table(run["results"], figure, title), end="\n\n")


if __name__ == "__main__":
    main()
