"""Live outputs in real JupyterLab, in a browser."""

import json
import os

import pytest
from jupyter import CHROMIUM, SECONDS, jupyterlab, write_notebook
from playwright.sync_api import expect

pytestmark = pytest.mark.skipif(
    CHROMIUM is None and not os.environ.get("EVERVIEW_REQUIRE_CHROMIUM"),
    reason="it needs chromium on the PATH",
)
expect.set_options(timeout=SECONDS * 1000)

MARKUP = "<img src=x onerror=document.title=1> $x$"
CELLS = {
    "define": """
import os, threading, time
import everview as ev
db = ev.connect()
sales = db.create_table("sales", {"shop": ["north", "south"], "amount": [1, 2]})

@db.materialized_view
def totals(sales):
    return sales.group_by("shop").agg(ev.col("amount").sum())
""",
    "table": "live = totals.watch(); live",
    "chart": """
from matplotlib.figure import Figure
def bars(view):
    axes = Figure(figsize=(3, 1)).subplots()
    axes.plot(view.sort("shop").to_arrow()["amount"])
    return axes
totals.watch(bars)
""",
    "graph": "db.graph()",
    "write": f"sales.insert({{'shop': ['south', {MARKUP!r}], 'amount': [40, 7]}}); first = live",
    "count": "first._thread.join(); str(threading.enumerate()).count('everview live')",
    "slow": """
@ev.udf(deterministic=True)
def slow(n: int) -> int:
    while not os.path.exists("seen"):
        time.sleep(0.05)
    return n
totals.stage(sales.select(slow(ev.col("amount"))), name="slowly").wait();
""",
}
AT = {name: at for at, name in enumerate(CELLS)}
WRITTEN = [MARKUP, "7", "north", "1", "south", "42"]


@pytest.fixture
def lab(tmp_path):
    write_notebook(tmp_path / "live.ipynb", CELLS.values())
    with jupyterlab(tmp_path, tmp_path, viewport={"width": 1100, "height": 1800}) as lab:
        lab.open("live.ipynb")
        expect(lab.run(AT["define"])).to_contain_text("created")
        yield lab


def stays_local(lab):
    return all(url.startswith((lab.address, "data:", "blob:")) for url in lab.requested)


def test_outputs_follow_commits_until_their_cell_runs_again(lab):
    table, chart, graph = (
        lab.run(AT[name]).locator(".ev-widget") for name in ["table", "chart", "graph"]
    )
    expect(table.locator("td")).to_have_text(["north", "1", "south", "2"])
    expect(graph).to_contain_text("2 rows")
    picture = chart.locator("img").get_attribute("src")

    lab.run(AT["write"])
    expect(table.locator("td")).to_have_text(WRITTEN)
    expect(table.locator(".ev-new")).to_have_text([MARKUP, "7", "42"])
    expect(lab.outputs(AT["table"]).locator("table:visible")).to_have_count(1)
    expect(table.locator("img")).to_have_count(0)
    expect(chart.locator("img")).not_to_have_attribute("src", picture)
    expect(graph).to_contain_text("4 rows")

    lab.run(AT["table"])
    expect(lab.run(AT["count"]).locator("pre")).to_have_text("3")
    assert stays_local(lab)


def test_progress_shows_and_a_saved_notebook_keeps_a_picture(lab, tmp_path):
    for name in ["table", "graph", "write", "table"]:
        lab.run(AT[name])
    lab.select(AT["slow"])
    lab.page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
    expect(lab.outputs(AT["slow"])).to_contain_text("Building totals")
    (tmp_path / "seen").touch()
    expect(lab.outputs(AT["slow"]).get_by_role("progressbar")).to_have_count(0)

    expect(lab.outputs(AT["graph"]).locator(".ev-diagram").last).to_contain_text("slowly")
    lab.command("docmanager:save")
    saved = json.loads((tmp_path / "live.ipynb").read_text("utf-8"))
    assert "slowly" in str(saved["cells"][AT["graph"]]["outputs"][1]["data"]["text/html"])
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    lab.open("live.ipynb")
    expect(lab.outputs(AT["table"]).locator("td:visible")).to_have_text(WRITTEN)
    expect(lab.outputs(AT["table"]).locator(".jp-OutputArea-child:visible")).to_have_count(1)
    assert stays_local(lab)
