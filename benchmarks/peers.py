"""everview against six peers on five shapes of query, at a million rows and one thread.

Each contender is a program that takes a folder and a shape. The folder has the tables, the shape's
SQL, and steps that each delete or insert a range of `victims.csv`. The program prints, as JSON, the
`seconds` of its backfill and of each step, and its final `rows`, which must be DuckDB's. It adds
`load` if it fills the table before the backfill. One that recomputes gives that time instead,
and one that cannot run prints only why it is `absent`.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.csv
import shapes
from contenders import workload
from engines import check, in_duckdb
from measure import command_line, report, scaled

HERE = Path(__file__).parent
RESULTS = HERE / "results" / "peers.json"
BATCH = 1000
HEADINGS = ["one row, µs", "batch, µs", "backfill, ms", "with load"]


@dataclass(frozen=True)
class Effort:
    """How many runs a contender makes, and how many rows and batches each deletes and puts back."""

    runs: int
    singles: int
    batches: int


FULL, ONCE, BRIEF = Effort(5, 100, 3), Effort(1, 100, 3), Effort(1, 20, 1)


@dataclass(frozen=True)
class Contender:
    command: list[str | Path]
    effort: Effort


@dataclass(frozen=True)
class Costs:
    """In seconds. A change includes receiving the view's, and a backfill a first change."""

    one_row: float
    batch: float
    backfill: float
    load_and_backfill: float


Results = dict[str, dict[str, Costs | str]]
"""For each contender and shape, the costs or the reason that there are none."""


def contenders(circuits: Path, python: Path) -> dict[str, Contender]:
    def script(name: str) -> Path:
        return HERE / "contenders" / f"with_{name}.py"

    return {
        "everview": Contender([sys.executable, script("everview")], FULL),
        "dbsp": Contender([circuits, "dbsp"], FULL),
        "differential": Contender([circuits, "differential"], FULL),
        "DuckDB": Contender([sys.executable, script("duckdb")], ONCE),
        "Polars": Contender([sys.executable, script("polars")], ONCE),
        "Pathway": Contender([python, script("pathway")], BRIEF),
        "Turso": Contender([python, script("turso")], BRIEF),
    }


def write_workload(folder: Path, tables: shapes.Tables, effort: Effort, batch: int) -> None:
    singles = [(n, n + 1) for n in range(effort.singles)]
    batches = [
        (n, n + batch) for n in range(len(singles), len(singles) + effort.batches * batch, batch)
    ]
    steps = [
        (weight, *rows)
        for phase in (singles[-1:], singles, batches)
        for weight in (-1, 1)
        for rows in phase
    ]
    # Some rows end deleted and others put back, so that ignoring either kind fails the check.
    steps += [(-1, 0, batches[0][1]), (1, batches[0][1] // 2, batches[0][1])]
    files = tables | {
        "victims": shapes.victims(tables["deliveries"], batches[-1][1]),
        "steps": pa.table(list(zip(*steps, strict=True)), names=["weight", "start", "stop"]),
    }
    folder.mkdir()
    for name, rows in files.items():
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(rows, folder / f"{name}.csv", options)
    for shape, query in shapes.QUERIES.items():
        (folder / f"{shape}.sql").write_text(query, encoding="utf-8")


def costs_of(output: dict[str, Any], effort: Effort) -> Costs:
    if "recomputation" in output:
        return Costs(*[output["recomputation"]] * 4)
    seconds, load = output["seconds"], output.get("load", 0)
    backfill, changes, singles = sum(seconds[:3]), seconds[3:-2], 2 * effort.singles
    one_row, batch = statistics.mean(changes[:singles]), statistics.mean(changes[singles:])
    return Costs(one_row, batch, backfill, load + backfill)


def attempt(
    contender: Contender, shape: str, folder: Path, oracle: duckdb.DuckDBPyConnection
) -> Costs | str:
    if not Path(contender.command[0]).exists():
        return "not installed"
    output = json.loads(subprocess.check_output([*contender.command, folder, shape]))
    if "absent" in output:
        return output["absent"]
    check("it", output["rows"], oracle, shapes.QUERIES[shape])
    return costs_of(output, contender.effort)


def race(field: dict[str, Contender], names: list[str], rows: int) -> Results:
    """Contenders take turns on each shape, so that noise falls on all alike."""
    tables, results = shapes.tables(rows), {who: {} for who in field}
    with tempfile.TemporaryDirectory() as temporary:
        folders, oracles = {}, {}
        for effort in {each.effort for each in field.values()}:
            folder = folders[effort] = Path(temporary) / str(len(folders))
            write_workload(folder, tables, effort, min(BATCH, rows // 10))
            oracles[effort] = in_duckdb(workload.read(folder, "inner_join").final_tables(), 1)

        def run(who: str, shape: str) -> Costs | str:
            effort = field[who].effort
            try:
                return attempt(field[who], shape, folders[effort], oracles[effort])
            except (subprocess.CalledProcessError, AssertionError) as failure:
                if who == "everview":
                    raise
                print(f"{who} on {shape}: {failure}", file=sys.stderr)
                return "wrong answer" if isinstance(failure, AssertionError) else "failed"

        for shape in names:
            runs = {who: [] for who in field}
            for turn in range(FULL.runs if rows >= shapes.ROWS else 1):
                for who in field:
                    if turn < field[who].effort.runs:
                        runs[who].append(run(who, shape))
            print(f"{shape:<20}" + "".join(f"{heading:>14}" for heading in HEADINGS))
            for who in field:
                results[who][shape] = best(runs[who])
                print(f"  {who:<18}{described(results[who][shape])}", flush=True)
    return results


def best(runs: list[Costs | str]) -> Costs | str:
    """A virtual machine can take ten times as long over memory that its host had taken back."""
    if reasons := [run for run in runs if isinstance(run, str)]:
        return reasons[0]
    return Costs(*(min(getattr(r, f.name) for r in runs) for f in fields(Costs)))


def described(costs: Costs | str) -> str:
    if isinstance(costs, str):
        return costs
    figures = (
        costs.one_row * 1e6,
        costs.batch * 1e6,
        costs.backfill * 1e3,
        costs.load_and_backfill * 1e3,
    )
    return "".join(f"{figure:>14,.1f}" for figure in figures)


def compare(results: Results) -> None:
    def leads(peer: str, figure: str) -> dict[str, float]:
        ours, theirs = results.get("everview", {}), results.get(peer, {})
        return {
            shape: getattr(theirs[shape], figure) / getattr(costs, figure)
            for shape, costs in ours.items()
            if isinstance(theirs.get(shape), Costs)
        }

    for peer in ("dbsp", "differential"):
        if reasons := {it for it in results.get(peer, {}).values() if isinstance(it, str)}:
            print(f"the targets against {peer} ({', '.join(sorted(reasons))}): MISSED")
    labels = {"one_row": "one row", "batch": "a batch", "backfill": "backfill"}
    labels["load_and_backfill"] = "load and backfill"
    # dbsp keeps the table, so it is matched with our load too. differential-dataflow does not.
    for figure in labels:
        for shape, lead in leads("dbsp", figure).items():
            report(f"times faster than dbsp: {labels[figure]}, {shape}", lead, at_least=1)
    for figure, label in labels.items():
        if each := leads("differential", figure).values():
            mean, target = statistics.geometric_mean(each), figure in ("batch", "backfill")
            report(f"times faster than differential: {label}, mean", mean, at_least=target or None)


def save(results: Results, rows: int, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    saved = {"rows": rows, "batch": min(BATCH, rows // 10), "results": results}
    path.write_text(json.dumps(saved, default=asdict, indent=1), encoding="utf-8")


def main() -> None:
    circuits, python = (
        HERE / "circuits/target/release/circuits",
        HERE.parent / ".venv/peers/bin/python",
    )
    parser, everyone = command_line(__doc__), list(contenders(circuits, python))
    parser.add_argument("--only", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--shape", nargs="+", choices=shapes.QUERIES, default=list(shapes.QUERIES))
    parser.add_argument("--circuits", type=Path, default=circuits, help="the Rust peers' program")
    parser.add_argument("--python", type=Path, default=python, help="with Pathway and Turso")
    parser.add_argument("--save", type=Path, default=RESULTS, help="for docs/draw_peers.py")
    args = parser.parse_args()
    field = contenders(args.circuits, args.python)
    rows = scaled(shapes.ROWS, args.scale, at_least=1000)
    results = race({who: field[who] for who in args.only}, args.shape, rows)
    compare(results)
    save(results, rows, args.save)


if __name__ == "__main__":
    main()
