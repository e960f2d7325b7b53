"""Runs many cases, prints each fault as a small test, and counts what was compared."""

import argparse
import itertools
import math
import resource
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

from .cases import QUERIES_PER_CASE
from .findings import examine_in_time
from .tally import Tally
from .trial import Outcome

_REPORTING = threading.Lock()


def main():
    parser = argparse.ArgumentParser(prog="python -m hunt", description=__doc__)
    parser.add_argument("--queries", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="of the first case; the next adds 1")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--shrink", type=float, default=20, help="seconds for each fault")
    parser.add_argument("--seconds", type=float, default=math.inf, help="after which none begins")
    parser.add_argument("--constructs", action="store_true", help="count by construct too")
    given = parser.parse_args()

    seeds = range(given.seed, given.seed + math.ceil(given.queries / QUERIES_PER_CASE))
    deadline, tally = time.monotonic() + given.seconds, Tally()
    waiting = itertools.takewhile(lambda _: time.monotonic() < deadline, seeds)
    with ThreadPoolExecutor(given.jobs) as jobs:
        list(jobs.map(lambda _: _job(waiting, given.shrink, tally), range(given.jobs)))
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(tally.report(given.constructs))
    print(f"{tally.cases} seeds from {given.seed}, in {seconds:.0f} s of processor time")
    return tally.results["fault"] > 0


def _job(seeds, shrink_seconds, tally):
    """Runs cases in a process, and starts another if either engine crashes or hangs it."""
    process = None
    for seed in seeds:
        process = process or ProcessPoolExecutor(1, get_context("spawn"))
        try:
            found, tests = process.submit(examine_in_time, seed, shrink_seconds).result()
        except BrokenExecutor:
            found, process = [Outcome(None, set(), "fault", "the process ended")], None
            tests = [f"# Seed {seed} ended its process.\n"]
        with _REPORTING:
            tally.add(found)
            print(*tests, sep="\n", end="\n" * bool(tests), flush=True)
    if process:
        process.shutdown()


if __name__ == "__main__":
    sys.exit(main())
