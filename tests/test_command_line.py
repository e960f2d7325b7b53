"""`everview plan` and `everview apply`, and the example project."""

import datetime as dt
import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import duckdb
import pytest
from oracle import assert_same_rows
from test_projects import LAYERS, write

import everview as ev

ROOT = Path(__file__).parent.parent
SCRIPT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ev.connect("ops.ev") as db:
        db.create_table("sales", {"shop": ["a", "a", "b"], "amount": [1, 2, 5]})
    return write(Path("models"), LAYERS)


@pytest.fixture
def everview(capsys):
    """Runs the console script's function, and gives its status, output and errors."""
    main = EntryPoint("everview", SCRIPT["everview"], "console_scripts").load()
    return lambda line: (main(line.split()), *capsys.readouterr())


def in_another_process(line, **streams):
    command = [sys.executable, "-m", "everview", *line.split()]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run(command, text=True, timeout=120, **streams)


def test_a_preview_and_then_applying(everview, project):
    assert everview("apply ops.ev models")[1].endswith("3 to create\napplied\n")
    assert everview("plan ops.ev models --check") == (0, "3 unchanged\n", "")
    assert everview("apply ops.ev models") == (0, "3 unchanged\nnothing to apply\n", "")
    edits = {"z/kept.sql": "SELECT shop, amount FROM sales WHERE amount > 1", "a_top.sql": None}
    write(project, edits | {"n.sql": "SELECT count(*) FROM kept"})
    status, preview, _ = everview("plan ops.ev models")
    lines = preview.replace(os.sep, "/").splitlines()
    assert lines == [
        "~ replace kept  (models/z/kept.sql:1)",
        "            filter changed: amount > 0 to amount > 1",
        "+ create  n  (models/n.sql:1)",
        "? orphan  top",
        "1 to create, 1 to replace, 1 unchanged, 1 orphaned",
    ]
    assert (status, everview("plan ops.ev models --check")[0]) == (0, 1)
    assert everview("apply ops.ev models") == (0, preview + "applied\n", "")
    assert everview("plan ops.ev models --check")[0] == 0
    assert everview("plan ops.ev models --check --prune")[0] == 1
    assert everview("apply ops.ev models --prune")[1].endswith("dropped 1 orphaned\n")
    with ev.connect("ops.ev") as db:
        assert (sorted(db.views()), db["n"].rows()) == (["kept", "n", "totals"], [(2,)])


@pytest.mark.parametrize("command", ["plan", "apply"])
def test_json_is_all_that_is_printed(everview, project, command):
    write(project, {"chatty.py": "print('hello')"})
    status, output, errors = everview(f"{command} ops.ev models --json")
    printed = json.loads(output)
    assert (status, errors, printed["changed"]) == (0, "hello\n", True)
    assert printed["changes"][1] == {
        "name": "totals",
        "action": "create",
        "reason": "there was no view of this name",
        "file": str(project / "deep/er/totals.py"),
        "line": 2,
    }


def test_names_cannot_steer_the_terminal(everview, project):
    write(project, {"odd.sql": 'CREATE VIEW "a\x1b[2J\nb" AS SELECT 1'})
    assert "a\\x1b[2J\\nb" in everview("plan ops.ev models")[1]


@pytest.mark.parametrize("command", ["plan", "apply"])
def test_failures_have_their_own_status(everview, project, command):
    assert everview(f"{command} typo.ev models") == (
        2,
        "",
        'error: there is no database at "typo.ev"\n',
    )
    assert not Path("typo.ev").exists()
    write(project, {"bad.sql": "SELECT\n  nope FROM sales"})
    status, output, errors = everview(f"{command} ops.ev models")
    assert (status, output) == (2, "")
    assert errors.startswith(f'error: {project / "bad.sql"}:2:3: column "nope" does not exist\n')


def test_planning_works_beside_a_writer_and_applying_does_not():
    with ev.connect("ops.ev") as db, db.transaction():
        db["sales"].insert({"amount": [1]})
        planned = in_another_process("plan ops.ev models --check")
        applied = in_another_process("apply ops.ev models")
    assert (planned.returncode, planned.stdout.splitlines()[-1]) == (1, "3 to create")
    assert (applied.returncode, applied.stdout, applied.stderr[:6]) == (2, "", "error:")


def test_applying_leaves_the_clock_alone(everview):
    with ev.connect("ops.ev", clock="manual") as db:
        db.advance_clock(then := dt.datetime(2020, 1, 1))
        db.create_table("events", {"at": [then]}, retention=("at", "1d"))
    assert everview("apply ops.ev models")[0] == 0
    with ev.connect("ops.ev", clock="manual") as db:
        assert db["events"].rows() == [(then,)]


def test_the_shop_example(everview):
    shop = shutil.copytree(ROOT / "examples" / "shop", Path("shop"))

    def run():
        command = [sys.executable, shop / "run.py", "shop.ev", "--orders", "40"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    assert "13 to create\n" in run()
    rules = shop / "models" / "rules.py"
    rules.write_text(rules.read_text().replace("1_500", "400").replace('"inbox.example"', '""'))
    changes = json.loads(everview("apply shop.ev shop/models --json")[1])["changes"]
    replaced = {change["name"] for change in changes if change["action"] != "unchanged"}
    assert replaced == {"customer_value", "loyalty_tiers", "business_leads"}
    assert run().startswith("13 unchanged\n")

    with ev.connect("shop.ev") as db, duckdb.connect() as twin:
        db.verify()
        for table in db.tables():
            twin.register(table, db[table].to_arrow())
        expected = twin.sql("""
            SELECT CASE WHEN spent >= 3000 THEN 'gold' WHEN spent >= 400 THEN 'silver'
                    ELSE 'bronze' END,
                if(email LIKE '%@mail.example', 'personal', 'business'), count(*), sum(spent)
            FROM (SELECT email, sum(quantity * price) AS spent
                FROM customers c JOIN orders o ON c.id = customer_id
                JOIN order_items ON o.id = order_id WHERE status = 'paid' GROUP BY email)
            GROUP BY ALL""").fetchall()
        assert len(expected) >= 4
        assert_same_rows(db["segments"].rows(), expected)
