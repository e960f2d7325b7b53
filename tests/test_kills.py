"""A writer is killed at random moments, and no commit that returned is lost.

EVERVIEW_KILLS says how many times; the default is quick.
"""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from itertools import count

import everview as ev

KILLS = int(os.environ.get("EVERVIEW_KILLS", 4))
SCHEMA = """
    CREATE TABLE IF NOT EXISTS stock (id INT PRIMARY KEY, step INT, amount INT);
    CREATE TABLE IF NOT EXISTS steps (step INT);
    CREATE MATERIALIZED VIEW IF NOT EXISTS extremes AS
        SELECT id % 7 AS g, max(amount), count(*) FROM stock JOIN steps USING (step) GROUP BY g;
    CREATE MATERIALIZED VIEW IF NOT EXISTS top AS FROM stock ORDER BY amount DESC LIMIT 5"""


def changes(step):
    """The rows that a step writes, and the keys that it then deletes."""
    draw = random.Random(step)
    ids = draw.sample(range(2000), draw.choice([1, 1, 1, 5, 300]))
    rows = [{"id": id, "step": step, "amount": draw.randrange(1000)} for id in ids]
    return rows, draw.sample(range(2000), 3)


def write_until_killed(path, sync):
    print("opening", flush=True)
    db = ev.connect(path, sync=sync)
    db.sql(SCHEMA)

    def checkpoint():
        while True:
            time.sleep(random.random() / 10)
            db.checkpoint()

    threading.Thread(target=checkpoint, daemon=True).start()
    for step in count(int(db.offsets.get("step", 0)) + 1):
        rows, deleted = changes(step)
        with db.transaction(offsets={"step": str(step)}):
            db["stock"].upsert(rows)
            db["stock"].delete({"id": deleted})
            db["steps"].insert({"step": [step]})
            if step % 40 == 0:
                db.create_view("edited", f"SELECT count(*), {step} AS step FROM stock")
        os.write(1, f"{step}\n".encode())


def test_no_acknowledged_commit_is_lost(tmp_path):
    draw, stock, done = random.Random(1), {}, 0
    for kill in range(KILLS):
        command = [sys.executable, __file__, tmp_path, str(kill % 2)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            # Some kills fall in the recovery from the last.
            lines = [writer.stdout.readline() for _ in range(1 if kill % 4 == 2 else 2)]
            time.sleep(draw.random() * (0.02 if len(lines) == 1 else 0.3))
            writer.kill()
            steps = "".join([*lines, writer.stdout.read()]).split()[1:]
        assert writer.returncode == -signal.SIGKILL
        acknowledged = int(steps[-1]) if steps else done
        with ev.connect(tmp_path, read_only=kill % 3 > 0) as db:
            last = int(db.offsets["step"])
            assert acknowledged <= last <= acknowledged + 1
            for rows, deleted in map(changes, range(done + 1, last + 1)):
                stock.update((row["id"], tuple(row.values())) for row in rows)
                for id in deleted:
                    stock.pop(id, None)
            done = last
            assert sorted(db["stock"].rows()) == sorted(stock.values())
            assert sorted(db["steps"].rows()) == [(step,) for step in range(1, last + 1)]
            assert last < 40 or db["edited"].rows() == [(len(stock), last - last % 40)]
            db.verify()


if __name__ == "__main__":
    write_until_killed(sys.argv[1], sync=sys.argv[2] == "1")
