"""Live outputs, followed through the HTML that they send to a browser."""

import base64
import gc
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

import everview as ev
from everview import col


def found(live, path):
    page = ElementTree.fromstring(live._html.replace("<br>", "<br/>"))
    return ["".join(each.itertext()) for each in page.iterfind(f".//{path}")]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def sales(db):
    return db.create_table("sales", {"shop": ["a", "b"], "amount": [1, 2]})


@pytest.fixture
def totals(db, sales):
    return db.create_view("totals", sales.group_by("shop").agg(col("amount").sum()))


def test_a_table_marks_what_changed(sales, totals):
    live = totals.watch()
    assert found(live, "td") == ["a", "1", "b", "2"] and found(live, "tr[@class]") == []
    sales.insert({"shop": ["b", "c"], "amount": [5, 9]})
    eventually(lambda: found(live, "tr[@class='ev-changed']") == ["b7", "c9"])
    assert found(live, "td[@class='ev-number ev-new']") == ["7", "9"]
    assert found(live, "td[@class='ev-text ev-new']") == ["c"]


def test_a_row_that_a_deletion_brings_into_sight_is_not_marked(db):
    table = db.create_table("t", {"kind": ["x"] * 5, "key": list("abcde"), "n": [0] * 5})
    live = table.sort("key").watch(rows=3)
    db.sql("BEGIN; DELETE FROM t WHERE key = 'a'; UPDATE t SET n = NULL WHERE key = 'c'; COMMIT")
    eventually(lambda: "d" in found(live, "td"))
    assert found(live, "tr[@class='ev-changed']") == ["xcNULL"]
    assert found(live, "td[@class='ev-text ev-new']") == []


def test_it_follows_a_refresh(db, sales):
    view = db.create_view("v", "SELECT count(*) FROM sales", refresh="manual")
    sales.insert({"shop": ["c"], "amount": [9]})
    live = view.stored().watch()
    assert found(live, "td") == ["2"]
    view.refresh()
    eventually(lambda: found(live, "td") == ["3"])


def test_a_stopped_output_lets_go_of_its_database(tmp_path):
    live = ev.connect(tmp_path / "db").create_table("t", {"n": [1]}).watch()
    live.stop()
    gc.collect()
    with ev.connect(tmp_path / "db") as again:
        assert again["t"].rows() == [(1,)]


def test_it_follows_a_redefinition_and_outlives_a_failure(db, sales, totals):
    live = totals.watch()
    db.drop("totals")
    eventually(lambda: "totals" in "".join(found(live, "div[@class='ev-failure']")))
    db.create_view("totals", "SELECT count(*) FROM sales")
    eventually(lambda: found(live, "td") == ["2"])


def test_rows_that_are_rolled_back_do_not_stay(db, sales, totals):
    with pytest.raises(ZeroDivisionError), db.transaction():
        sales.delete(col("shop") == "a")
        live = totals.watch()
        raise ZeroDivisionError
    eventually(lambda: found(live, "td") == ["a", "1", "b", "2"])


def test_it_ends_when_stopped_or_closed(db, sales, totals):
    stopped, other = totals.watch(), totals.watch(rows=1)
    stopped.stop()
    sales.delete(col("shop") == "a")
    eventually(lambda: found(other, "td") == ["b", "2"])
    assert found(stopped, "td")[0] == "a" and "stopped" in found(stopped, "span")
    db.close()
    eventually(lambda: "stopped" in found(other, "span"))
    assert found(other, "td") == ["b", "2"]


class Picture:
    def __init__(self, view):
        self.rows = view.sort("shop").rows()

    def _repr_svg_(self):
        return f"<svg>{self.rows}</svg>"


def test_a_chart_is_drawn_less_often_than_commits_come(sales, totals):
    drawn, began = [], time.monotonic()
    live = totals.watch(lambda view: drawn.append(Picture(view)) or drawn[-1])
    for _ in range(200):
        sales.insert({"shop": ["a"], "amount": [1]})
    last = base64.b64encode(b"<svg>[('a', 201), ('b', 2)]</svg>").decode()
    eventually(lambda: last in live._html)
    assert len(drawn) <= 1 + 4 * (time.monotonic() - began)


def test_a_chart_that_exits_is_a_failure_like_any_other(sales, totals):
    live = totals.watch(lambda it: Picture(it) if len(it.rows()) == 2 else sys.exit("<b>"))
    sales.insert({"shop": ["c"], "amount": [9]})
    eventually(lambda: "SystemExit: &lt;b&gt;" in live._html)


def test_an_altair_chart_becomes_an_image(totals):
    import altair

    live = totals.watch(lambda it: altair.Chart(it.to_arrow()).mark_bar().encode(x="amount:Q"))
    assert 'src="data:image/svg+xml;base64,' in live._html


def test_what_is_no_chart_is_refused_at_once(totals):
    with pytest.raises(ev.PlanError, match="must be a function"):
        totals.watch("bars")
    with pytest.raises(ev.PlanError, match="rows must be a whole number"):
        totals.watch(rows=None)
    with pytest.raises(TypeError, match="cannot draw a chart of type NoneType"):
        totals.watch(lambda view: None)


def test_the_graph_tells_language_freshness_and_size(db, sales, totals):
    db.create_view("best", "SELECT max(amount) FROM totals", refresh="manual")
    db.sql("CREATE VIEW plain AS FROM best")
    live = db.graph()
    assert len(found(live, "path")) == 3
    sales.insert({"shop": ["c"], "amount": [9]})
    totals.stage(sales.group_by("shop").agg(col("amount").max() + 1), name="next").wait()
    eventually(lambda: "ready · +3 −3 rows" in found(live, "text"))
    lines = {line.split()[0]: line for line in repr(live).splitlines()}
    assert lines["sales"] == "sales (table): 3 rows"
    assert lines["totals"].startswith("totals (Python) ← sales: 3 rows · ")
    assert lines["totals"].endswith("B, always fresh")
    assert lines["best"].startswith("best (SQL) ← totals: 1 row · ")
    assert lines["best"].endswith("manual · 1 row behind")
    assert lines["plain"] == "plain (SQL) ← best: not materialized"


def test_python_exits_only_after_a_drawing():
    program = """
import threading, time, everview as ev
drawing = threading.Event()
class Chart:
    def __init__(self, table):
        if table.rows() != [(1,)]:
            drawing.set(), time.sleep(0.5), print("drawn")
    def _repr_svg_(self): return ""
table = ev.connect().create_table("t", {"n": [1]})
table.watch(Chart), table.insert({"n": [2]}), drawing.wait(60)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "drawn\n"
