"""What the benchmarks share: their size, timing in turns, and a ratio beside its target."""

import argparse
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path


def command_line(description: str | None) -> argparse.ArgumentParser:
    """A parser with `--scale`, which `run.py` passes to every script."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", type=float, default=1, help="share of the full size")
    return parser


def scaled(count: int, scale: float, *, at_least: int = 1) -> int:
    return max(at_least, round(count * scale))


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def resident_megabytes() -> float:
    """On Linux."""
    pages = int(Path("/proc/self/statm").read_text(encoding="ascii").split()[1])
    return pages * resource.getpagesize() / 1e6


def in_turns(*trials: Callable[[], float], rounds: int = 15) -> list[float]:
    """The median of what each trial gives. They take turns, so that noise falls on all alike."""
    results = [[trial() for trial in trials] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*results, strict=True)]


def report(
    what: str, value: float, *, at_most: float | None = None, at_least: float | None = None
) -> None:
    target = ""
    if at_most is not None:
        target = f"at most {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        target = f"at least {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    print(f"{what:<64}{value:>12,.2f}  {target}".rstrip(), flush=True)
