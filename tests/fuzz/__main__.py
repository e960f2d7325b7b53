"""Feeds everview mutated input, and lists the faults: `PYTHONPATH=tests python -m fuzz sql`.

A case follows from its seed alone. It may succeed or be refused. Any other exception is a fault,
and so is a death of the process, which a hang or a runaway allocation is made to cause.
"""

import argparse
import faulthandler
import itertools
import logging
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter

import everview as ev
from fuzz import folders, messages, statements

# Each sets itself up in the current folder, and gives a function that runs one case.
TARGETS = {
    "sql": statements.sql,
    "log": folders.log,
    "manifest": folders.manifest,
    "plans": folders.plans,
    "data": folders.data,
    "cache": folders.cache,
    "pgoutput": messages.pgoutput,
    "debezium": messages.debezium,
}
ADDRESS_SPACE = 6 << 30
HANG_CPU_SECONDS, DEADLOCK_SECONDS = 10, 240


def outcome(case, seed):
    signal.setitimer(signal.ITIMER_PROF, HANG_CPU_SECONDS)  # whose signal ends the process
    signal.alarm(DEADLOCK_SECONDS)
    try:
        case(random.Random(seed))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # which a panic may be
        if isinstance(error, ev.Error) and not isinstance(error, ev.InternalError):
            return "refused"
        return ascii(f"{type(error).__name__}: {error}")[:300]
    return "accepted"


def run_child(target, seeds, deadline, results, folder):
    """Writes a line to `results` for each seed, once it is ready."""
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    os.chdir(folder)
    case = TARGETS[target]()
    print("ready", file=results, flush=True)
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, seeds):
        print(outcome(case, seed), file=results, flush=True)


def outcomes(target, seeds, deadline):
    """The outcome of each seed in turn, from a child process that is replaced whenever it dies."""
    while seeds:
        reading, writing = os.pipe()
        with tempfile.TemporaryDirectory() as folder, open(reading) as results:
            if not (child := os.fork()):
                try:
                    with open(writing, "w") as output:
                        run_child(target, seeds, deadline, output, folder)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            os.close(writing)
            if not results.readline():
                sys.exit(f"{target} could not be set up")
            for line in results:
                seeds = seeds[1:]
                yield line.strip()
            if not (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])):
                return
        seeds = seeds[1:]
        is_hang = -status in (signal.SIGPROF, signal.SIGALRM)
        yield "a hang" if is_hang else f"the process died with status {status}"


def fuzz(target, seeds, seconds):
    """Prints the first seed of each kind of fault, and then the counts. Gives that of faults."""
    counts, kinds = Counter(accepted=0, refused=0, faults=0), set()
    for seed, result in enumerate(outcomes(target, seeds, time.monotonic() + seconds), seeds.start):
        counts[result if result in ("accepted", "refused") else "faults"] += 1
        if result not in counts and (kind := re.sub(r"\d+", "", result)[:90]) not in kinds:
            kinds.add(kind)
            print(f"{target} --seed {seed}: {result}", flush=True)
    print(f"{target}: " + ", ".join(f"{n} {name}" for name, n in counts.items()), flush=True)
    return counts["faults"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    parser.add_argument("--cases", type=int, default=10**9, help="the most for each target")
    parser.add_argument("--seconds", type=float, default=60, help="the most for each target")
    parser.add_argument("--show", action="store_true", help="print what each case feeds in")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"no target is named {min(unknown)}")
    logging.basicConfig(format="%(message)s", level="CRITICAL")
    logging.getLogger("fuzz").setLevel("INFO" if args.show else "CRITICAL")
    seeds = range(args.seed, args.seed + args.cases)
    sys.exit(sum(fuzz(target, seeds, args.seconds) for target in args.targets) > 0)


if __name__ == "__main__":
    main()
