"""Whether following PostgreSQL keeps up with pgbench, on a server that this starts.

pgbench goes as fast as the server allows: its statements are prepared, and no commit waits for the
disk. The follower is a database in files, with three views.
"""

import os
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import command_line, report, scaled, seconds

import everview as ev

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from postgres_server import PostgresServer, Upstream, programs

CLIENTS = 2 * (os.cpu_count() or 1)
VIEWS = {
    "by_branch": """SELECT bid, bbalance, accounts FROM pgbench_branches
        JOIN (SELECT bid, sum(abalance) AS accounts FROM pgbench_accounts GROUP BY bid) sums
        USING (bid)""",
    "by_teller": "SELECT tid, count(*) AS n, max(mtime) AS latest FROM pgbench_history GROUP BY 1",
    "richest": "SELECT aid, abalance FROM pgbench_accounts ORDER BY abalance DESC, aid LIMIT 20",
}


def run_pgbench(upstream: Upstream, duration: int) -> float:
    """Gives its transactions a second."""
    options = ["--no-vacuum", "--protocol=prepared", f"--client={CLIENTS}", f"--time={duration}"]
    with upstream.pgbench(*options, f"--jobs={CLIENTS // 2}") as process:
        output = process.stdout.read()
    assert process.returncode == 0, output
    return float(re.search(r"tps = ([\d.]+)", output)[1])


def require_equal(db: ev.Database, upstream: Upstream) -> None:
    for name, query in VIEWS.items():
        assert Counter(db[name].rows()) == Counter(upstream.sql(query)), name


def measure(db: ev.Database, upstream: Upstream, scale: float) -> None:
    source = ev.postgres(upstream.dsn, tables=upstream.set_up_pgbench(scaled(10, scale)))
    duration = scaled(15, scale)
    with db.follow(source) as job:
        taken = seconds(job.wait)
        report("snapshot, rows a second", job.status.rows / taken)
    for name, query in VIEWS.items():
        db.create_view(name, query)

    alone = run_pgbench(upstream, duration)
    report("pgbench with the machine to itself, transactions a second", alone)
    with db.follow(source) as job:
        used, taken = time.process_time(), seconds(job.wait)
        report("  following them afterwards, × as fast", duration / taken, at_least=1)
        report(
            "  CPU time here for each, µs", (time.process_time() - used) / (alone * duration) * 1e6
        )
        require_equal(db, upstream)

        version, used = db.version, time.process_time()
        beside = run_pgbench(upstream, duration)
        behind = seconds(job.wait)
        report("pgbench while it is followed, transactions a second", beside)
        report(
            "  share of the run left to follow at its end, %", 100 * behind / duration, at_most=5
        )
        report("  commits a second here", (db.version - version) / duration)
        report("  cores used here", (time.process_time() - used) / (duration + behind))
        require_equal(db, upstream)


def main() -> None:
    scale = command_line(__doc__).parse_args().scale
    if programs() is None:
        print("Skipped, as PostgreSQL is not installed.")
        return
    with (
        PostgresServer(fsync="off", synchronous_commit="off", shared_buffers="512MB") as server,
        tempfile.TemporaryDirectory() as folder,
        ev.connect(folder) as db,
    ):
        measure(db, server.database(), scale)


if __name__ == "__main__":
    main()
