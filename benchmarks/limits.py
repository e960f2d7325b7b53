"""How time grows with the size of a statement or a catalog, and how soon a limit is noticed."""

import time
from collections.abc import Callable

from measure import command_line, in_turns, peak_megabytes, report, scaled
from sizes import EXCESSIVE, FOUND_BY_WORK, GROWING, Work, cap_memory, refusal

import everview as ev


def processor_seconds(call: Callable[[], object]) -> float:
    started = time.process_time()
    call()
    return time.process_time() - started


def trial(work: Work, size: int) -> Callable[[], float]:
    def run() -> float:
        with ev.connect(threads=1) as db:
            return processor_seconds(lambda: work(db, size))

    return run


def main() -> None:
    scale = command_line(__doc__).parse_args().scale
    for work, full in GROWING.items():
        tenth = scaled(full // 10, scale, at_least=2)
        small, large = in_turns(trial(work, tenth), trial(work, 10 * tenth), rounds=3)
        report(f"{work.__name__.replace('_', ' ')}, {10 * tenth:,}: seconds", large)
        report("  against a tenth of that size", large / small, at_most=20)
    report("peak memory, MB", peak_megabytes())
    cap_memory(6 << 30)
    for words in list(EXCESSIVE)[: scaled(len(EXCESSIVE), scale)]:
        taken = processor_seconds(lambda words=words: refusal(words))
        report(f'"{words}": seconds', taken, at_most=None if words in FOUND_BY_WORK else 1)


if __name__ == "__main__":
    main()
