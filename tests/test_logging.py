"""What the engine does in the background reaches `logging`."""

import logging
import queue
import shutil
import subprocess
import sys
from logging.handlers import QueueHandler

import pytest

import everview as ev


@pytest.fixture
def logged():
    """Waits for the next record that holds some text, and gives it with those before it."""
    records, logger = queue.Queue(), logging.getLogger("everview")
    logger.addHandler(handler := QueueHandler(records))
    logger.setLevel(logging.INFO)

    def until(text):
        seen = [records.get(timeout=60)]
        while text not in seen[-1].message:
            seen.append(records.get(timeout=60))
        return seen

    yield until
    logger.removeHandler(handler)
    logger.setLevel(logging.NOTSET)


def test_a_run_of_failed_refreshes_is_logged_once(db, logged):
    for name, interval in [("quick", "1ms"), ("slow", "200ms")]:
        db.create_table(f"{name}_rows", {"a": [1]})
        db.create_view(name, f"SELECT 1 // a FROM {name}_rows", refresh=interval)
    db["quick_rows"].insert({"a": [0]})
    record = logged('the refresh of "quick" failed')[-1]
    assert (record.name, record.levelname) == ("everview.views", "WARNING")
    assert "division by zero" in record.message
    db["slow_rows"].insert({"a": [0]})
    assert not any("quick" in it.message for it in logged('the refresh of "slow" failed'))


def test_a_stopped_clock(logged):
    with ev.connect(clock="5ms") as db:
        db.sql("CREATE TABLE t (due TIMESTAMPTZ, a INT)")
        db.create_view("v", "SELECT 1 // sum(a) FROM t WHERE due < now()")
        db.sql("INSERT INTO t VALUES (now() + INTERVAL 1 SECOND, 0)")
        assert "division by zero" in logged("the clock is stopped at")[-1].message


def test_a_replacement_that_cannot_be_applied(db, logged):
    db.create_table("t", {"a": [0]})
    db.create_view("v", "FROM t").stage("SELECT 1 // a AS a FROM t", auto_apply=True)
    assert "division by zero" in logged('replacement "v_replacement"')[-1].message


def test_checkpoints_and_recovery(tmp_path, logged):
    path, crashed = tmp_path / "100%s", tmp_path / "crashed"
    with ev.connect(path) as db:
        table = db.create_table("t", {"a": [1]})
        db.create_view("v", "SELECT a, count(*) FROM t GROUP BY a")
        table.insert({"a": [2]})
        shutil.copytree(path, crashed)
        db.checkpoint()
        record = logged(f'wrote a checkpoint of "{path}"')[-1]
        assert (record.name, record.levelname) == ("everview.storage", "INFO")
    ev.connect(crashed).close()
    assert logged(f'replayed the log of "{crashed}"')[-1].message.endswith("(commits: 1)")
    for cache in path.glob("*.cache"):
        cache.unlink()
    ev.connect(path).close()
    assert logged(f'rebuilt the views of "{path}"')[-1].levelname == "WARNING"


def test_a_handler_may_write_to_the_database_and_nothing_is_lost_at_exit(tmp_path):
    program = """
import logging, sys, threading, everview as ev
db, kept = ev.connect(sys.argv[1]), threading.Event()
lines = db.create_table("lines", {"text": ["first"]})

class Keeper(logging.Handler):
    def emit(self, record):
        if not kept.is_set():
            lines.insert({"text": [record.getMessage()]})
            kept.set()

logging.basicConfig(level=logging.INFO, handlers=[logging.StreamHandler(sys.stdout), Keeper()])
lines.insert({"text": ["second"]})
db.checkpoint()
kept.wait()
db.close()
"""
    command = [sys.executable, "-c", program, tmp_path / "db"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr, done.stdout.count("wrote a checkpoint")) == (0, "", 2)
