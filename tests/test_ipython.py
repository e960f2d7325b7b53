"""`%%everview`, completion and errors, in a real kernel."""

import re

import pytest
from jupyter import SECONDS, own_folders
from jupyter_client.manager import start_new_kernel


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, folder in own_folders(tmp_path_factory.mktemp("home")).items():
            patch.setenv(name, folder)
        manager, client = start_new_kernel(startup_timeout=SECONDS)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def run(kernel):
    def run(cell):
        """All the text that the cell shows."""
        parts = []

        def note(message):
            if message["msg_type"] == "update_display_data":
                return  # a progress bar, which any call has on a slow machine
            content = message["content"]
            parts.extend(content.get("traceback", []))
            parts.append(content.get("text") or content.get("data", {}).get("text/plain"))

        kernel.execute_interactive(cell, output_hook=note, timeout=SECONDS)
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(filter(None, parts)))

    run("%reset -f")
    run("import everview as ev; db = ev.connect()")
    run("sales = db.create_table('sales', {'shop': ['a', 'b'], 'amount': [1, 2]})")
    return run


def test_a_sql_cell_shows_its_result_and_can_keep_it(run):
    assert "2 rows × 2 columns" in run("%%everview --out kept\nFROM sales")
    assert run("kept.columns") == "['shop', 'amount']"
    assert "│      1 │" in run("%%everview\nDELETE FROM sales WHERE amount = 1")
    assert "1 row × 2 columns" in run("%%everview --watch\nFROM sales")
    run("db.close()")


def test_definitions_say_what_they_did(run):
    cell = '%%everview\nCREATE OR REPLACE MATERIALIZED VIEW "v w" AS FROM sales WHERE amount > '
    assert run(cell + "0") == "View v w (created): 2 rows"
    assert run(cell + "1") == "View v w (replaced): 1 row\nfilter changed: amount > 0 to amount > 1"
    decorated = (
        "@db.materialized_view(name='v w')\ndef v(): return sales.filter(ev.col('amount') > 1)"
    )
    assert run(decorated).startswith("View v w (unchanged): 1 row")


def test_only_definitions_that_stand_are_told(run):
    define = "CREATE MATERIALIZED VIEW /* a */ v AS FROM sales;"
    assert run(f"%%everview\n{define} DROP VIEW v; CREATE TABLE v (n INT); DROP TABLE v") == ""
    assert run(f"%%everview\n{define} DROP VIEW v; CREATE TABLE v (n INT)") == ""
    assert run(f"%%everview\nDROP TABLE v; -- b\n{define}") == "View v (created): 2 rows"
    assert "created" not in run(f'%%everview\nSELECT 1 AS "{define.replace("/* a */", "")}"')


def test_a_plan_is_shown_whole(run):
    plan = run("print(db.sql('EXPLAIN FROM sales WHERE amount > 1').rows()[0][0])")
    assert run("%%everview\nEXPLAIN FROM sales WHERE amount > 1").split() == plan.split()


def test_a_sql_cell_must_know_its_database(run):
    run("other = ev.connect()")
    assert "say %%everview db or %%everview other" in run("%%everview\nFROM sales")
    assert "2 rows" in run("%%everview db\nFROM sales")
    assert "sales is not an everview database" in run("%%everview sales\nSELECT 1")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sales.select('am", "amount"),
        ('sales.filter(\n    ev.col("sh', "shop"),
        ("db['sa", "sales"),
        ("db.sql('FROM sales SELECT am", "amount"),
        ("%%everview\nFROM sa", "sales"),
        ("%%everview\nFROM sales\nWHERE am", "amount"),
    ],
)
def test_names_complete(kernel, run, typed, offered):
    reply = kernel.complete(typed, reply=True, timeout=SECONDS)["content"]
    assert [typed[: reply["cursor_start"]] + it for it in reply["matches"]] == [
        typed[:-2] + offered
    ]


@pytest.mark.parametrize("cell", ["sales.select('amont')", "%%everview\nSELECT amont FROM sales"])
def test_an_error_shows_none_of_our_files(run, cell):
    shown = run(cell)
    assert "PlanError: " in shown and "amont" in shown
    assert re.findall(r"File \S+", shown) == []
