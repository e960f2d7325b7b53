"""Databases on a Ray cluster of two nodes, whose workers and drivers are killed.

A process can join only one cluster, so each driver is a function of this file run as a program.
"""

import importlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from itertools import count, islice
from pathlib import Path

import pytest
from test_kills import SCHEMA, changes

import everview as ev

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray's nodes share one machine")


@pytest.fixture(scope="module")
def start():
    """Starts Python with some arguments. What a failed test leaves running is killed."""
    started, settings = [], {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}

    def start(*arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, *arguments]
        started.append(subprocess.Popen(command, env=os.environ | settings, **pipes))
        return started[-1]

    # Ray's sockets need a shorter path than pytest's.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as settings["RAY_TMPDIR"]:
        yield start
        for process in started:
            with process:
                process.kill()


@pytest.fixture(scope="module")
def drive(start):
    """Starts a driver, which is given the cluster's address and any arguments."""
    with start(Path(__file__).with_name("two_nodes.py")) as nodes:
        address = nodes.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield lambda driver, *arguments: start(__file__, driver.__name__, address, *arguments)


def finish(driver):
    assert "finished\n" in driver.communicate(timeout=280)[0] and driver.returncode == 0


def commit(db, step):
    rows, deleted = changes(step)
    with db.transaction(offsets={"step": str(step)}):
        db["stock"].upsert(rows)
        db["stock"].delete({"id": deleted})
        db["steps"].insert({"step": [step]})


def require_steps(db, last):
    stock = {}
    for rows, deleted in map(changes, range(1, last + 1)):
        stock.update((row["id"], tuple(row.values())) for row in rows)
        for id in deleted:
            stock.pop(id, None)
    assert db.offsets == {"step": str(last)}
    assert sorted(db["steps"].rows()) == [(step,) for step in range(1, last + 1)]
    assert sorted(db["stock"].rows()) == sorted(stock.values())
    db.verify()


class Watched:
    """Sees the link of each `connect`, and can kill one of its workers in the middle of a call."""

    def __init__(self):
        from everview._cluster.link import RayLink

        self.link, self._doomed, send = None, None, RayLink.send

        def sending(link, messages):
            self.link, replies = link, send(link, messages)
            if self._doomed and len(messages) > 1 and next(self._countdown) == 0:
                os.kill(self._doomed, signal.SIGKILL)
                self._doomed = None
            return replies

        RayLink.send = sending

    def ask(self, question):
        import ray

        return ray.get([it.__ray_call__.remote(lambda _: question()) for it in self.link._actors])

    def processes(self):
        return self.ask(os.getpid)

    def nodes(self):
        import ray

        return self.ask(lambda: ray.get_runtime_context().get_node_id())

    def kill(self, rank, calls_before):
        self._countdown = count(calls_before, -1)
        self._doomed = self.processes()[rank]

    def has_killed(self):
        return self._doomed is None


def lose_workers(address, path):
    watched, step, refused = Watched(), 0, 0
    with ev.connect(path, cluster=address, workers=2) as db:
        db.sql(SCHEMA)
        doubled = ev.udf(lambda amount: 2 * amount, returns=int)
        db.create_view("doubled", db["stock"].select("id", doubled(ev.col("amount"))))
        feed, seen = db.create_view("seen", "FROM steps").subscribe(), []
        for kill, calls_before in enumerate([0, 0, 3, 1]):
            assert len(set(watched.nodes())) == 2
            before = watched.processes()
            for _ in range(3):
                commit(db, step := step + 1)
            watched.kill(kill // 2, calls_before)
            if kill % 2:
                db.checkpoint()
            else:
                try:
                    commit(db, step + 1)
                    step += 1
                except ev.TransactionError as error:
                    assert "a worker of the cluster was lost" in str(error)
                    refused += 1
            assert watched.has_killed()
            require_steps(db, step)
            assert len(set(before) & set(watched.processes())) == 1
        while (rows := feed.poll()) is not None:
            seen += rows.to_pylist()
        assert sorted(row["step"] for row in seen) == list(range(1, step + 1))
        assert refused > 0
    for options in [{"cluster": address, "workers": 3}, {}, {"cluster": address, "workers": 1}]:
        with ev.connect(path, **options) as db:
            db.register(doubled, "doubled")
            commit(db, step := step + 1)
            require_steps(db, step)


def test_workers_are_killed_in_commits_and_checkpoints_and_then_change_in_number(drive, tmp_path):
    finish(drive(lose_workers, tmp_path))


def write_until_killed(address, path):
    watched = Watched()
    db = ev.connect(path, cluster=address, workers=2)
    db.sql(SCHEMA)
    print("workers", *watched.processes(), flush=True)

    def checkpoint():
        while True:
            time.sleep(0.05)
            db.checkpoint()

    threading.Thread(target=checkpoint, daemon=True).start()
    for step in count(int(db.offsets.get("step", 0)) + 1):
        commit(db, step)
        print("committed", step, flush=True)


def told(driver, word):
    """The numbers of each line that begins with `word`. Ray may print other lines."""
    return (list(map(int, line.split()[1:])) for line in driver.stdout if line.startswith(word))


def test_a_killed_driver_loses_no_commit_and_leaves_no_worker(drive, tmp_path):
    workers = []
    for commits in (5, 9):
        driver = drive(write_until_killed, tmp_path)
        workers += next(told(driver, "workers"))
        steps = list(islice(told(driver, "committed"), commits))
        time.sleep(commits / 100)
        driver.kill()
        [acknowledged] = max([*steps, *told(driver, "committed")])
        with ev.connect(tmp_path, read_only=True) as db:
            assert acknowledged <= (last := int(db.offsets["step"])) <= acknowledged + 1
            require_steps(db, last)
    assert len(workers) == 4
    deadline = time.monotonic() + 60
    while any(Path("/proc", str(worker)).exists() for worker in workers):
        assert time.monotonic() < deadline
        time.sleep(0.1)


HELPERS = """
import enum

class Size(enum.Enum):
    SMALL = "small {0}"

RATE = {0}
"""


def use_workers(address, path):
    import pyarrow as pa
    import pyarrow.parquet as pq
    import ray

    watched = Watched()
    with ev.connect(cluster=address) as db:
        first = watched.processes()
        assert len(first) == 2
        pq.write_table(pa.table({"n": range(90000)}), f"{path}/n.parquet", row_group_size=9000)
        db.sql(f"CREATE TABLE t (n BIGINT PRIMARY KEY); COPY t FROM '{path}/n.parquet'")
        assert all(worker["sent_bytes"] > 99_000 for worker in db._sessions.engine.cluster_usage())
        assert db.sql("SELECT count(*), sum(n) FROM t").rows() == [(90000, sum(range(90000)))]

        @ev.udf(deterministic=False)
        def process(n: int) -> int:
            return os.getpid()

        assert set(db["t"].select(process(ev.col("n"))).rows()) == {(it,) for it in first}

        # Workers cannot import this module, and it is edited under them.
        sys.path.append(path)
        for edit in (2, 30):
            Path(path, "helpers.py").write_text(HELPERS.format(edit))
            importlib.invalidate_caches()
            module = importlib.reload(importlib.import_module("helpers"))

            @ev.udf
            def priced(n: int) -> str:
                import helpers

                return f"{helpers.Size.SMALL.value} {n * helpers.RATE}"

            view = db.create_view("v", db["t"].filter(ev.col("n") < 0).select(priced(ev.col("n"))))
            module.RATE = 0
            db["t"].upsert({"n": [-1]})
            assert view.rows() == [(f"small {edit} {-edit}",)]
            db["t"].delete({"n": [-1]})

        lock = threading.Lock()
        locked = ev.udf(lambda n: n + lock.locked(), returns=int, version="1")
        with pytest.raises(ev.PlanError, match="cannot be sent to the workers: .*lock"):
            db.create_view("w", db["t"].select(locked(ev.col("n"))))

        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            while True:
                db["t"].upsert({"n": [5]})
        db.verify()

    with ev.connect(cluster="auto", workers=2) as db:
        assert set(watched.processes()) == set(first)
        assert db.tables() == []
        db.create_table("t", {"n": list(range(100))})
        watched.kill(1, 0)
        with pytest.raises(ev.StorageError, match="cannot be recovered"):
            for _ in range(2):
                db.sql("SELECT sum(n) FROM t").rows()

    with pytest.raises(ev.PlanError, match="connected to another"):
        ev.connect(cluster="local")
    with pytest.raises(ev.LimitError, match="1000 workers on a cluster of 2 cores"):
        ev.connect(cluster=address, workers=1000)
    db = ev.connect(cluster=address)
    db.create_table("t", {"n": [1]})
    ray.shutdown()
    with pytest.raises(ev.StorageError, match="has left the Ray cluster"):
        db["t"].insert({"n": [2]})
    db.close()
    assert not ray.is_initialized()


def test_workers_read_files_run_functions_and_serve_the_next_database(drive, tmp_path):
    finish(drive(use_workers, tmp_path))


def start_locally():
    import psutil

    opened = []
    thread = threading.Thread(target=lambda: opened.append(ev.connect(cluster="local", workers=2)))
    thread.start()
    thread.join()
    assert opened[0].create_table("t", {"n": [1, 2]}).select(ev.col("n").sum()).rows() == [(3,)]
    threads = [worker["threads"] for worker in opened[0]._sessions.engine.cluster_usage()]
    assert max(threads) <= (os.cpu_count() + 1) // 2
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    ends = [end for it in processes for each in it.net_connections() for end in each[3:5] if end]
    assert {end.ip.removeprefix("::ffff:") for end in ends} == {"127.0.0.1"}
    assert not any("dashboard.py" in word for it in processes for word in it.cmdline())


def test_a_local_cluster_stays_on_this_machine_and_outlives_its_first_thread(start):
    finish(start(__file__, start_locally.__name__))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 2}, "workers needs a cluster"),
        ({"cluster": True}, "True is not a cluster"),
        ({"cluster": ""}, "'' is not a cluster"),
        ({"cluster": "local", "workers": 0}, "at least 1, not 0"),
        ({"cluster": "local", "workers": True}, "at least 1, not True"),
        ({"cluster": "local", "workers": "2"}, "at least 1, not '2'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ev.PlanError, match=message):
        ev.connect(**options)


def test_without_ray_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ev.PlanError, match=r"everview\[ray\]"):
        ev.connect(cluster="local")


def miss_the_cluster():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ev.StorageError, match="cannot reach the Ray cluster"):
            ev.connect(cluster=address)
        with pytest.raises(ev.PlanError, match="Ray Client"):
            ev.connect(cluster=f"ray://{address}")
    for address in ["Local", "127.0.0.1:port", "127.0.0.1:99999", "[::1"]:
        with pytest.raises(ev.PlanError, match="not a Ray address"):
            ev.connect(cluster=address)


def test_bad_addresses_are_refused_at_once(start):
    finish(start(__file__, miss_the_cluster.__name__))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    print("finished")
