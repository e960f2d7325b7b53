"""The tables and changes that `peers.py` writes, and the report that it reads.

A contender may run in an environment of its own, so this needs only PyArrow.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv


@dataclass
class Workload:
    shape: str
    query: str
    tables: dict[str, pa.Table]
    steps: list[tuple[int, pa.Table]]
    """Each is a weight, 1 or -1, and the deliveries that get it."""

    def final_tables(self) -> dict[str, pa.Table]:
        """The tables after every step."""
        absent: set[int] = set()
        for weight, rows in self.steps:
            (absent.update if weight < 0 else absent.difference_update)(rows["id"].to_pylist())
        deliveries = self.tables["deliveries"]
        kept = deliveries.filter(~pyarrow.compute.field("id").isin(list(absent)))
        return self.tables | {"deliveries": kept.combine_chunks()}


def read(folder: Path, shape: str) -> Workload:
    def csv(name: str) -> pa.Table:
        return pyarrow.csv.read_csv(folder / f"{name}.csv").combine_chunks()

    query, victims = (folder / f"{shape}.sql").read_text(encoding="utf-8"), csv("victims")
    tables = {name: csv(name) for name in ("couriers", "deliveries") if name in query}
    steps = [
        (step["weight"], victims.take(list(range(step["start"], step["stop"]))))
        for step in csv("steps").to_pylist()
    ]
    return Workload(shape, query, tables, steps)


def given() -> Workload:
    return read(Path(sys.argv[1]), sys.argv[2])


def library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        give_up("not installed")


def give_up(reason: str) -> NoReturn:
    print(json.dumps({"absent": reason}))
    sys.exit()


def timed(*calls: Callable[[], object]) -> list[float]:
    times = []
    for call in calls:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return times


def report(seconds: list[float], rows: Iterable[Sequence[object]], load: float = 0) -> None:
    print(json.dumps({"load": load, "seconds": seconds, "rows": list(rows)}))


def report_recomputing(query: Callable[[], object], rows: Iterable[Sequence[object]]) -> None:
    """The query's best time of five stands for every figure. Writing is not charged."""
    print(json.dumps({"recomputation": min(timed(*[query] * 5)), "rows": list(rows)}))
