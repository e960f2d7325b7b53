"""Views are replaced while everything else goes on, or while their process is killed.

Each commit to the table `t` also counts itself in `ticks`, and each definition of a view marks its
rows with its own number. So any read says which rows it should have had.
"""

import functools
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
from oracle import tuples

import everview as ev

PATIENCE = 60  # seconds; only a failing test waits this long
KEYS, GROUPS, SHAPES = 60, 5, 4
REFRESH = {"eager": "immediate", "lazy": "manual", "timed": "5ms"}


def definition(mark):
    """Shapes differ in their operators. Each has a row for every group, so the mark is seen."""
    rows = [
        "SELECT g, sum(x) AS y FROM t GROUP BY g",
        "SELECT g, max(x) AS y FROM t GROUP BY g",
        "SELECT a.g, count(*) AS y FROM t a JOIN t b ON a.x % 7 = b.x % 7 GROUP BY a.g",
        "SELECT g, x AS y FROM t QUALIFY row_number() OVER (PARTITION BY g ORDER BY x) <= 2",
    ][mark % SHAPES]
    return f"SELECT {mark} AS mark, tick, g, y::BIGINT AS y FROM ({rows}), ticks"


def expected(mark, tick, table):
    groups = [sorted(x for key, x in table.items() if key % GROUPS == g) for g in range(GROUPS)]
    alike = Counter(x % 7 for x in table.values())
    shape = [
        lambda xs: [sum(xs)],
        lambda xs: xs[-1:],
        lambda xs: [sum(alike[x % 7] for x in xs)],
        lambda xs: xs[:2],
    ][mark % SHAPES]
    return Counter((mark, tick, g, y) for g, xs in enumerate(groups) for y in shape(xs))


def change(tick):
    """What commit `tick` writes to `t`, with `None` for a deletion. No group is emptied."""
    draw = random.Random(tick)
    keys = draw.sample(range(KEYS), draw.choice([1, 3, 20])) if tick else range(KEYS)
    return {k: None if k >= GROUPS and draw.random() < 0.3 else draw.randrange(100) for k in keys}


@functools.cache
def table_at(tick):
    start = max(tick - 1, 0) // 50 * 50
    table = dict(table_at(start) if tick else change(0))
    for each in range(start + 1, tick + 1):
        table |= change(each)
    return {key: x for key, x in table.items() if x is not None}


def write(db):
    with db.transaction():
        [(tick,)] = db.sql("SELECT tick + 1 FROM ticks").rows()
        db["t"].upsert([{"id": k, "g": k % GROUPS, "x": x} for k, x in change(tick).items()])
        db.sql("DELETE FROM t WHERE x IS NULL; UPDATE ticks SET tick = tick + 1")
    return tick


def set_up(db):
    db.sql("""CREATE TABLE t (id INT PRIMARY KEY, g INT, x INT);
              CREATE TABLE ticks AS SELECT -1 AS tick""")
    write(db)
    for name, refresh in REFRESH.items():
        db.create_view(name, definition(0), refresh=refresh)
    # An immediate reader would keep a deferred view from lagging, so `lazy` has none.
    db.create_view("above_eager", "SELECT * FROM eager")
    db.create_view("above_lazy", "SELECT * FROM lazy", refresh="manual")
    db.create_view("above_timed", "SELECT * FROM timed")


def identify(rows):
    """The definition and the commit that `rows` are exactly the result of."""
    mark, tick, *_ = next(iter(rows))
    assert Counter(rows) == expected(mark, tick, table_at(tick))
    return mark, tick


def deploy(db, folder, mark):
    """Replaces all three views in one commit."""
    for name, refresh in REFRESH.items():
        create = f"CREATE MATERIALIZED VIEW {name} WITH (refresh = '{refresh}') AS "
        (folder / f"{name}.sql").write_text(create + definition(mark))
    db.plan(folder).apply()


class Race:
    """Each method that takes `draw` is one thread's turn."""

    def __init__(self, db, folder):
        self.db, self.folder = db, folder
        self.feeds = {name: (db[name].subscribe(), Counter()) for name in db.views()}
        self.marks = iter(range(1, 1 << 30))
        self.seen, self.applied, self.dropped = set(), {0}, set()

    def write(self, draw):
        write(self.db)

    def read(self, draw):
        name = draw.choice(list(REFRESH))
        with self.db.transaction(read_only=True):
            [(now,)] = self.db["ticks"].rows()
            mark, tick = identify(self.db[name].rows())
            assert identify(self.db[f"above_{name}"].rows()) == (mark, tick) == (mark, now)
            assert identify(self.db[name].stored().rows())[1] <= now
        self.seen.add(mark)

    def follow(self, draw):
        for feed, rows in self.feeds.values():
            while (table := feed.poll()) is not None:
                for *row, weight in tuples(table):
                    rows[tuple(row)] += weight
                assert not -rows
                self.seen.add(identify(+rows)[0])
                for row in [row for row, weight in rows.items() if not weight]:
                    del rows[row]

    def refresh(self, draw):
        self.db[draw.choice(["lazy", "timed", "above_lazy"])].refresh()

    def checkpoint(self, draw):
        self.db.checkpoint()

    def replace(self, draw):
        name, mark = draw.choice(list(REFRESH)), next(self.marks)
        way = draw.choice(["apply", "apply at once", "automatic", "drop", "redefine", "project"])
        (self.dropped if way == "drop" else self.applied).add(mark)
        if way == "project":
            (folder := self.folder / str(mark)).mkdir()
            return deploy(self.db, folder, mark)
        if way == "redefine":
            return self.db.create_view(name, definition(mark), refresh=REFRESH[name])
        staged = self.db[name].stage(definition(mark), f"r{mark}", auto_apply=way == "automatic")
        if way == "apply" or (way != "apply at once" and draw.random() < 0.5):
            # An automatic one may have been applied and replaced, or have made way for a later.
            with suppress(ev.PlanError) if way == "automatic" else nullcontext():
                staged.wait(PATIENCE)
        if way == "apply":
            difference = tuples(staged.diff())
            assert identify([row[:-1] for row in difference if row[-1] > 0 for _ in range(row[-1])])
        if way == "drop":
            staged.drop()
        elif way != "automatic":
            staged.apply()

    def run(self, seed, turns):
        ended = threading.Event()

        def repeat(index, turn, count):
            draw = random.Random(seed * 100 + index)
            try:
                for _ in range(count):
                    if not ended.wait(draw.random() / 200):
                        turn(draw)
            except BaseException:
                ended.set()
                raise

        def until_ended(index, turn):
            while not ended.is_set():
                repeat(index, turn, 1)
                index += 10

        others = [self.write, self.write, self.read, self.follow, self.refresh, self.checkpoint]
        with ThreadPoolExecutor(len(others) + 2) as pool:
            background = [pool.submit(until_ended, *each) for each in enumerate(others, 2)]
            try:
                for replacer in [pool.submit(repeat, n, self.replace, turns) for n in range(2)]:
                    replacer.result(PATIENCE * 5)
            finally:
                ended.set()
            for each in background:
                each.result(PATIENCE)


def wait_for_automatic_replacements(db):
    deadline = time.monotonic() + PATIENCE
    while waiting := db.sql("SHOW REPLACEMENTS").rows():
        assert time.monotonic() < deadline, waiting
        time.sleep(0.005)


@pytest.mark.parametrize("seed", range(3))
def test_threads_do_everything_at_once(tmp_path, seed):
    with ev.connect(tmp_path / "race.ev", sync=False) as db:
        set_up(db)
        race = Race(db, tmp_path)
        race.run(seed, turns=12)
        wait_for_automatic_replacements(db)
        for name in db.views():
            db[name].refresh()
        race.follow(None)
        final = {name: Counter(db[name].rows()) for name in db.views()}
        assert {name: rows for name, (_, rows) in race.feeds.items()} == final
        assert race.seen <= race.applied and len(race.seen) > len(race.applied) / 2
        db.verify()
    with ev.connect(tmp_path / "race.ev") as db:
        assert {name: Counter(db[name].rows()) for name in db.views()} == final
        db.verify()


def replace_until_killed(path, folder, mark):
    """Says what each view's mark is about to be, and then that it is."""
    db = ev.connect(path, sync=False)

    def keep_writing():
        while True:
            write(db)
            time.sleep(0.002)

    threading.Thread(target=keep_writing, daemon=True).start()
    draw = random.Random(mark)
    while True:
        mark, name = mark + 1, draw.choice([*REFRESH, None])
        print("begin", mark, *([name] if name else REFRESH), flush=True)
        if name:
            db[name].stage(definition(mark), f"r{mark}").apply()
        else:
            deploy(db, folder, mark)
        print("done", flush=True)


def marks_in(db):
    found = {name: identify(db[name].rows()) for name in REFRESH}
    for name, (mark, tick) in found.items():
        assert identify(db[f"above_{name}"].rows()) == (mark, tick)
        assert [(tick,)] == db["ticks"].rows()
    return {name: mark for name, (mark, _) in found.items()}


def test_a_kill_leaves_the_old_definition_or_the_new(tmp_path):
    path, draw, marks = tmp_path / "killed.ev", random.Random(7), dict.fromkeys(REFRESH, 0)
    (tmp_path / "models").mkdir()
    with ev.connect(path) as db:
        set_up(db)
    for life in range(1, 11):
        command = [sys.executable, __file__, path, tmp_path / "models", str(life * 1000)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            said = [child.stdout.readline() for _ in range(draw.choice([1, 3, 7]))]
            time.sleep(draw.random() / 20)
            assert child.poll() is None
            child.kill()
            said += child.stdout.readlines()
        new = marks
        for word, *rest in (line.split() for line in said if line.endswith("\n")):
            if word == "begin":
                new = marks | dict.fromkeys(rest[1:], int(rest[0]))
            else:
                marks = new
        with ev.connect(path) as db:
            assert marks_in(db) in (marks, new)
            db.verify()
            # One that was staged and not applied goes on hydrating.
            for name, view in db.sql("SELECT name, view FROM everview_replacements()").rows():
                db.sql(f"ALTER MATERIALIZED VIEW {view} APPLY REPLACEMENT {name}")
                assert marks_in(db) == new
            marks = marks_in(db)
    assert min(marks.values()) > 0


if __name__ == "__main__":
    replace_until_killed(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
