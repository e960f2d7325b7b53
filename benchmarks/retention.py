"""Whether memory and the cost of a commit stay flat while rows arrive and expire. For Linux."""

import datetime as dt
import time

from measure import command_line, report, resident_megabytes, scaled

import everview as ev

START = dt.datetime(2030, 1, 1)
STAGES = 10
VIEWS = {
    "recent": ("immediate", "SELECT count(*) FROM events WHERE ts > now() - INTERVAL 15 MINUTE"),
    "windows": (
        "immediate",
        "SELECT time_bucket(INTERVAL 1 MINUTE, ts), count(*), max(amount) FROM events GROUP BY 1",
    ),
    "sessions": ("100ms", "SELECT session, sum(amount) FROM events GROUP BY session"),
    "never_refreshed": ("manual", "SELECT count(DISTINCT amount) FROM events"),
}


def main() -> None:
    each = scaled(1_000_000, command_line(__doc__).parse_args().scale, at_least=1000) // STAGES
    db = ev.connect(clock="manual")
    db.advance_clock(START)
    first = [{"id": -1, "ts": START, "session": "", "amount": 0}]
    events = db.create_table("events", first, primary_key="id", retention=("ts", "1h"))
    for name, (refresh, query) in VIEWS.items():
        db.create_view(name, query, refresh=refresh)
    feed, memory, costs = db.view("windows").subscribe(), [], []
    for stage in range(STAGES):
        started = time.thread_time()
        # A row a second, with keys, groups and values that never come back.
        for n in range(stage * each, (stage + 1) * each):
            now = START + dt.timedelta(seconds=n)
            with db.transaction():
                db.advance_clock(now)
                events.insert([{"id": n, "ts": now, "session": f"session {n // 10}", "amount": n}])
            feed.poll()
        costs.append((time.thread_time() - started) / each)
        memory.append(resident_megabytes())
        report(f"MB resident after {(stage + 1) * each:,} commits", memory[-1])
    db.verify()
    report("CPU time of a commit, µs", costs[-1] * 1e6)
    report("last tenth's CPU time over the second's", costs[-1] / costs[1])
    report("most memory over that after two tenths", max(memory) / memory[1], at_most=1.1)


if __name__ == "__main__":
    main()
