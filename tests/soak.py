"""Works one database from many threads for a while: `python tests/soak.py 1800`. Linux only.

The tables keep their size, so memory, disk, threads and open files must stay level. Readers check
answers all along, and at the end every view is verified, before and after reopening.
"""

import argparse
import contextlib
import datetime
import itertools
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import everview as ev

ACCOUNTS, ORDERS, BALANCE = 2_000, 20_000, 100
JOINED = "FROM orders o JOIN accounts a ON o.account = a.id"
VIEWS = {
    "money": "SELECT sum(balance) FROM accounts",
    "regions": f"SELECT region, count(*) AS n, max(amount), median(amount) {JOINED} GROUP BY ALL",
    "largest": "FROM orders QUALIFY rank() OVER (PARTITION BY account ORDER BY amount DESC) = 1",
    "gaps": "SELECT id, amount - lag(amount) OVER (PARTITION BY account ORDER BY id) FROM orders",
    "idle": "SELECT id FROM accounts WHERE id NOT IN (SELECT account FROM orders WHERE amount < 9)",
    "reached": """
        WITH RECURSIVE r(id) AS (SELECT 0 UNION SELECT a.id FROM accounts a JOIN r ON region = r.id)
        FROM r""",
    "edited": f"SELECT region, sum(amount) AS total {JOINED} WHERE amount > 0 GROUP BY region",
    "above": "SELECT max(total) FROM edited",
    "by_hand": f"SELECT region, min(note), sum(balance) {JOINED} GROUP BY region",
    "by_timer": "SELECT amount % 7 AS kind, count(DISTINCT account) FROM orders GROUP BY kind",
}
REFRESH = {"by_hand": "manual", "by_timer": "1s"}
FOLLOWED = ["regions", "largest", "edited", "by_hand"]

# How far the last quarter's median may be above the second's, besides a tenth of that.
SLACK = {"memory, MB": 4, "disk, MB": 4, "threads": 1, "open files": 4}
SHORTEST_JUDGED_SECONDS = 120


@ev.udf
def shout(note: str) -> str:
    return note.upper()


class Undo(Exception):
    pass


class Soak:
    """Each of `ACTIONS` is repeated by a thread of its own."""

    def __init__(self, db, folder):
        self.db, self.folder, self.order_ids = db, folder, itertools.count()
        db.sql(f"""
            CREATE TABLE accounts (id INT PRIMARY KEY, region INT, balance INT);
            INSERT INTO accounts SELECT range, range % 50, {BALANCE} FROM range({ACCOUNTS});
            CREATE TABLE orders (id BIGINT PRIMARY KEY, account INT, amount INT, note TEXT)""")
        db["orders"].insert(self.new_orders(random.Random(0), ORDERS))
        db.create_table("events", self.new_events(random.Random(0)), retention=("at", "5s"))
        for name, query in VIEWS.items():
            db.create_view(name, query, refresh=REFRESH.get(name, "immediate"))
        db.create_view("recent", 'FROM events WHERE "at" > now() - INTERVAL 2 SECOND')
        db.create_view("shouted", db["events"].select(shout(ev.col("note"))))
        db.create_view("parsed", "SELECT note::INT FROM events", on_error="quarantine")
        self.replicas = {name: (db[name].subscribe(), Counter()) for name in FOLLOWED}

    def new_orders(self, draw, count):
        return [
            {
                "id": next(self.order_ids),
                "account": draw.randrange(ACCOUNTS),
                "amount": draw.randrange(1000),
                "note": draw.randbytes(30).hex(),
            }
            for _ in range(count)
        ]

    def new_events(self, draw):
        now = datetime.datetime.now(datetime.UTC)
        return [{"at": now, "note": draw.randbytes(3).hex()} for _ in range(3)]

    def transfer(self, draw):
        amount, (payer, payee) = draw.randrange(10**6), draw.sample(range(ACCOUNTS), 2)
        with contextlib.suppress(Undo), self.db.transaction(offsets={"bank": str(amount)}):
            self.db.sql("UPDATE accounts SET balance = balance - ? WHERE id = ?", [amount, payer])
            if draw.random() < 0.1:
                raise Undo
            change = f"balance = balance + {amount}, region = {draw.randrange(50)}"
            self.db.sql(f"UPDATE accounts SET {change} WHERE id = {payee}")

    def order(self, draw):
        rows = self.new_orders(draw, draw.choices([1, 30, 3000], [300, 30, 1])[0])
        with self.db.transaction():
            self.db["orders"].upsert(rows)
            self.db["orders"].delete({"id": [row["id"] - ORDERS for row in rows]})

    def log_events(self, draw):
        self.db["events"].insert(self.new_events(draw))
        with contextlib.suppress(ev.ConstraintError):
            self.db.sql("INSERT INTO accounts VALUES (0, 0, 1)")

    def read(self, draw):
        name = draw.choice(sorted(set(VIEWS) - {"edited"}))
        with self.db.transaction(read_only=True):
            assert self.db["money"].rows() == [(ACCOUNTS * BALANCE,)]
            assert sum(row[1] for row in self.db["regions"].rows()) == ORDERS
            assert len(self.db["accounts"].get(id=draw.randrange(ACCOUNTS))) == 1
            if draw.random() < 0.05:
                assert Counter(self.db[name].rows()) == Counter(self.db.sql(VIEWS[name]).rows())

    def follow(self, _draw=None):
        for feed, replica in self.replicas.values():
            while (change := feed.poll()) is not None:
                for *row, weight in zip(*change.to_pydict().values(), strict=True):
                    replica[row := tuple(row)] += weight
                    assert replica[row] >= 0
                    if not replica[row]:
                        del replica[row]

    def abandon_feed(self, draw):
        feed = self.db[draw.choice(FOLLOWED)].subscribe(snapshot=draw.random() < 0.2)
        feed.poll(timeout=0.1)
        if draw.random() < 0.5:
            feed.close()

    def refresh(self, _draw):
        self.db["by_hand"].refresh()

    def replace(self, draw):
        query = VIEWS["edited"].replace("> 0", f"> {draw.random() * 500}")
        if draw.random() < 0.3:
            self.db.create_view("edited", query)
        else:
            staged = self.db["edited"].stage(query)
            draw.choice([staged.apply, staged.apply, staged.drop])()

    def define_and_drop(self, draw):
        name = f"passing_{draw.randrange(10**9)}"
        self.db.sql(f"""
            CREATE TABLE {name} AS FROM orders WHERE account < {draw.randrange(200)};
            CREATE MATERIALIZED VIEW {name}_view AS FROM {name} JOIN orders USING (note);
            CREATE INDEX {name}_index ON orders (amount);
            DROP INDEX {name}_index;
            DROP TABLE {name} CASCADE""")

    def checkpoint(self, draw):
        self.db.checkpoint()
        if draw.random() < 0.1:
            with tempfile.TemporaryDirectory() as copy:
                self.db.backup(copy)

    def verify(self, _draw):
        self.db.verify()

    # With the mean pause after each, in seconds.
    ACTIONS = {
        transfer: 0.005,
        order: 0.005,
        log_events: 0.02,
        read: 0.02,
        follow: 0.05,
        abandon_feed: 0.5,
        refresh: 0.5,
        replace: 2,
        define_and_drop: 4,
        checkpoint: 3,
        verify: 20,
    }

    def check_replicas(self):
        self.db["by_hand"].refresh()
        self.follow()
        for name, (_, replica) in self.replicas.items():
            assert replica == Counter(self.db[name].rows()), name


def usage(folder):
    """In the order of `SLACK`. Spill files have no names, so open files count as disk too."""
    handles, sizes = list(Path("/proc/self/fd").iterdir()), {}
    for path in [*handles, *folder.iterdir()]:
        with contextlib.suppress(OSError):
            if path.resolve().is_relative_to(folder):
                status = path.stat()
                sizes[status.st_ino] = status.st_blocks * 512
    memory = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    threads = len(os.listdir("/proc/self/task"))
    return memory / 1e6, sum(sizes.values()) / 1e6, threads, len(handles)


def work(soak, seconds, cores):
    """How often each action was done, and samples of the usage."""
    over, started, used, samples = threading.Event(), time.monotonic(), time.process_time(), []

    def repeat(action):
        draw = random.Random(action.__name__)
        for done in itertools.count(1):
            action(soak, draw)
            ahead = (time.process_time() - used) / cores - (time.monotonic() - started)
            if over.wait(max(ahead, 0) + draw.uniform(0, 2 * soak.ACTIONS[action])):
                return done

    with ThreadPoolExecutor(len(soak.ACTIONS)) as pool:
        running = {action.__name__: pool.submit(repeat, action) for action in soak.ACTIONS}
        for future in running.values():
            future.add_done_callback(lambda _: over.set())
        try:
            while not over.wait(min(1, seconds / 20)) and time.monotonic() < started + seconds:
                samples.append(usage(soak.folder))
        finally:
            over.set()
    return {name: future.result() for name, future in running.items()}, samples


def rising(samples):
    """Prints the median and the most of each quarter, and gives the measures that rose."""
    length, rose = len(samples) // 4, []
    for (name, slack), values in zip(SLACK.items(), zip(*samples, strict=True), strict=True):
        quarters = [values[at * length :][: length or None] for at in range(4)]
        medians = [statistics.median(quarter) for quarter in quarters]
        cells = (f"{mid:.0f} ({max(it):.0f})" for mid, it in zip(medians, quarters, strict=True))
        print(f"{name:<12}" + "".join(f"{cell:>14}" for cell in cells))
        rose += [name] * (medians[3] > 1.1 * medians[1] + slack)
    return rose


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--cores", type=float, default=os.cpu_count(), help="the most, on average")
    parser.add_argument(
        "--memory-limit", default="8MB", help="by default, so little that it spills"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        with ev.connect(folder, memory_limit=args.memory_limit) as db:
            soak = Soak(db, folder)
            counts, samples = work(soak, args.seconds, args.cores)
            soak.check_replicas()
            db.verify()
            print(f"{db.version} commits;", ", ".join(f"{n} {it}" for it, n in counts.items()))
        with ev.connect(folder) as db:
            db.register(shout)
            db.verify()
        left_open = [it for it in Path("/proc/self/fd").iterdir() if folder in it.resolve().parents]
        assert not left_open
    print("The median (and the most) in each quarter of the run:")
    if (rose := rising(samples)) and args.seconds >= SHORTEST_JUDGED_SECONDS:
        sys.exit(f"These rose: {', '.join(rose)}")


if __name__ == "__main__":
    main()
