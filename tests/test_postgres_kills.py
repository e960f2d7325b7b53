"""While pgbench runs, the follower is killed and the server restarted at random.

EVERVIEW_PGBENCH_ROUNDS says how many times; the default is quick. A long run also needs pytest's
`-o faulthandler_timeout=0`.
"""

import logging
import os
import random
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import everview as ev

ROUNDS = int(os.environ.get("EVERVIEW_PGBENCH_ROUNDS", 5))
VIEWS = {
    "sums": """SELECT
        (SELECT sum(abalance) FROM pgbench_accounts) AS accounts,
        (SELECT sum(tbalance) FROM pgbench_tellers) AS tellers,
        (SELECT sum(bbalance) FROM pgbench_branches) AS branches,
        (SELECT coalesce(sum(delta), 0) FROM pgbench_history) AS history""",
    "richest": "SELECT aid, abalance FROM pgbench_accounts ORDER BY abalance DESC, aid LIMIT 20",
    "by_teller": """SELECT tid, tbalance, count(*) AS n, max(mtime) AS latest
        FROM pgbench_history JOIN pgbench_tellers USING (tid) GROUP BY tid, tbalance""",
    "moved": "SELECT abalance % 100 AS cents FROM pgbench_accounts WHERE abalance <> 0",
}


def start_jobs(db, dsn, tables):
    """Gives the two jobs, and a feed of the sums that misses no commit."""
    feed = db["sums"].subscribe() if "sums" in db else None
    source = db.follow(ev.postgres(dsn, tables=tables))
    if feed is None:
        source.wait()
        with db.transaction():
            for name, query in VIEWS.items():
                db.create_view(name, query)
        feed = db["sums"].subscribe()
    return source, db.publish("moved", ev.postgres(dsn, table="moved")), feed


def arrivals(change):
    return [row[:-1] for row in zip(*change.to_pydict().values(), strict=True) if row[-1] > 0]


def follow_until_killed(path, dsn, *tables):
    """Prints the sums of each commit. It exits if a job fails, or nothing comes for a minute."""
    logging.basicConfig(level=logging.WARNING, filename=f"{path}.log")
    *jobs, feed = start_jobs(ev.connect(path), dsn, tables)
    while (change := feed.poll(60)) is not None:
        assert all(job.status.state != "failed" for job in jobs), jobs
        for sums in arrivals(change):
            os.write(1, f"{' '.join(map(str, sums))}\n".encode())


def lines_after_now(follower, count):
    """All that it has printed, and then `count` more lines."""
    lines = []
    while select.select([follower.stdout], [], [], 0)[0]:
        lines.append(follower.stdout.readline())
        assert lines[-1], "the follower has exited"
    return lines + [follower.stdout.readline() for _ in range(count)]


@contextmanager
def pgbench_running(upstream):
    """It is started again whenever a restart of the server ends it."""
    is_over = threading.Event()

    def run():
        while not is_over.is_set():
            with upstream.pgbench("--no-vacuum", "--client=2", "--time=3600") as process:
                while process.poll() is None and not is_over.wait(0.05):
                    pass
                process.kill()

    (thread := threading.Thread(target=run)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def test_balances_agree_at_every_commit(upstream, tmp_path, caplog):
    tables, server, path = upstream.set_up_pgbench(), upstream.server, tmp_path / "db"
    draw, seen = random.Random(), []
    # How the server is stopped before each kill, if at all.
    mishaps = [None, "fast", "immediate"] * ROUNDS
    mishaps = ["early", *draw.sample(mishaps[: ROUNDS - 1], ROUNDS - 1)]
    command = [sys.executable, __file__, path, upstream.dsn, *tables]
    with pgbench_running(upstream):
        for mishap in mishaps:
            with ExitStack() as stack:
                follower = subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0)
                stack.enter_context(follower)
                stack.callback(follower.kill)
                if mishap == "early":  # between the making of the slot and the snapshot's commit
                    while not upstream.slots():
                        assert follower.poll() is None
                else:
                    seen += lines_after_now(follower, 3)
                    time.sleep(draw.random() * 0.3)
                if mishap in ("fast", "immediate"):
                    server.stop(mishap)
                    server.start()
                    if draw.random() < 0.7:  # or else it is killed while it reconnects
                        seen += lines_after_now(follower, 3)
                    time.sleep(draw.random() * 0.3)
                follower.kill()
                seen += follower.stdout.readlines()
            assert follower.returncode == -signal.SIGKILL
    print(f"{len(seen)} commits were checked")
    assert len(set(seen)) >= ROUNDS
    assert [line for line in seen if len(set(line.split())) != 1] == []
    while upstream.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'"):
        time.sleep(0.01)
    with ev.connect(path) as db:
        source, sink, feed = start_jobs(db, upstream.dsn, tables)
        assert source.wait(60) and sink.wait(60)
        while (change := feed.poll()) is not None:
            assert all(len(set(sums)) == 1 for sums in arrivals(change))
        for name, query in VIEWS.items():
            assert Counter(db[name].rows()) == Counter(upstream.sql(query)), name
        assert Counter(upstream.sql("SELECT * FROM moved")) == Counter(db["moved"].rows())
        db.verify()
    # A snapshot would hide a lost position. Only the first may have to be taken again.
    log = (tmp_path / "db.log").read_text() + caplog.text
    assert re.findall("new snapshot, as (?!the last one was not committed).*", log) == []
    assert len(upstream.slots()) == 1


class WithoutPandas:
    def find_spec(self, name, path, target=None):
        if name == "pandas":
            raise ModuleNotFoundError(name)


if __name__ == "__main__":
    # PyArrow would import pandas on its first call, which takes longer than the rest of a round.
    sys.meta_path.insert(0, WithoutPandas())
    follow_until_killed(*sys.argv[1:])
