"""How frames, circuits, progress and errors look."""

import itertools
import os
import random
import re
import select
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

import everview as ev
from everview import col
from everview._display.layout import lay_out

MARKUP = "<b a=\"1\" c='2'>&amp;</b></style>"


def html(shown):
    """Its HTML, parsed."""
    return ElementTree.fromstring(shown._repr_mimebundle_()["text/html"].replace("<br>", "<br/>"))


def texts(shown, tag):
    return ["".join(each.itertext()) for each in html(shown).iter(tag)]


def test_a_table_has_types_and_a_count(db):
    table = db.create_table("t", {"name": ["日本", None], "x": [1 / 3, 250.0]})
    assert repr(table).splitlines() == [
        "Table t: 2 rows × 2 columns",
        "┌─────────┬──────────┐",
        "│ name    │        x │",
        "│ VARCHAR │   DOUBLE │",
        "├─────────┼──────────┤",
        "│ 日本    │   0.3333 │",
        "│ NULL    │ 250.0000 │",
        "└─────────┴──────────┘",
    ]
    assert texts(table, "th") == ["nameVARCHAR", "xDOUBLE"]
    assert texts(table, "td") == ["日本", "0.3333", "NULL", "250.0000"]


@pytest.mark.parametrize(
    ("query", "size"),
    [
        ("FROM big", "100,000 rows"),
        ("FROM big ORDER BY n DESC", "100,000 rows"),
        ("FROM big WHERE n < 0", "0 rows"),
        ("FROM big WHERE n % 10000 = 9999", "10 rows"),
        ("FROM big WHERE n % 2 = 0", "10+ rows"),
        ("SELECT DISTINCT n % 500 FROM big", "500 rows"),
        ("SELECT DISTINCT n FROM big", "1,000+ rows"),
        ("SELECT 1 FROM big", "100,000 rows"),
    ],
)
def test_a_count_is_exact_or_says_that_it_is_not(db, query, size):
    db.create_table("big", {"n": np.arange(100_000)})
    assert repr(db.sql(query)).startswith(f"Frame: {size} × 1 column\n")


def test_only_the_rows_shown_are_computed(db):
    calls = []

    @ev.udf(deterministic=True)
    def noted(n: int) -> int:
        calls.append(n)
        return n

    big = db.create_table("big", {"n": np.arange(100_000)})
    assert texts(big.select(noted(col("n"))), "td") == [*map(str, calls), "…"]
    assert len(calls) == 10


def test_an_order_and_an_open_transaction_show(db):
    table = db.create_table("t", {"n": np.arange(50)})
    with db.transaction():
        table.insert({"n": [70, 70]})
        assert texts(table.sort("n", descending=True), "td")[:3] == ["70", "70", "49"]
        assert "52 rows" in repr(table)


def test_a_definition_shows_its_outcome_and_reason(db):
    db.create_table("t", {"n": [1, 2]})
    views = [db.create_view("v", f"FROM t WHERE n > {bound}") for bound in (0, 0, 1)]
    assert [re.findall(r"\((\w+)\)", repr(view)) for view in views] == [
        ["created"],
        ["unchanged"],
        ["replaced"],
    ]
    assert repr(views[2]).splitlines()[1] == "filter changed: n > 0 to n > 1"
    assert {"replaced", "filter changed: n > 0 to n > 1"} <= set(texts(views[2], "span"))


def test_numbers_are_neither_cut_nor_given_false_digits(db):
    huge = "-" + "1234567890" * 3 + "1234.5678"
    assert f" {huge} " in repr(db.sql(f"SELECT '{huge}'::DECIMAL(38, 4)"))
    floats = db.create_table("t", {"x": [123456789012345.6, 0.001234]})
    assert texts(floats, "td") == ["123456789012345.600000", "0.001234"]


def test_a_circuit_is_harmless_in_a_terminal_and_outlives_its_database(db):
    graph = db.create_table("t", {"\x1b[2J": [1]}).show_graph()
    assert r"\x1b[2J" in repr(graph)
    db.close()
    assert "closed" in repr(graph) and "closed" in texts(graph, "div")[-1]


def test_expressions_and_replacements_are_harmless_in_a_terminal(db):
    view = db.create_view("v", db.create_table("t", {"n": [1]}))
    for shown in (col("n") == "\x1b[2J", view.stage("SELECT n + 1 AS n FROM t", name="\x1b[2J")):
        assert r"\x1b[2J" in repr(shown)


def test_text_stays_text(db):
    table = db.create_table(MARKUP, {MARKUP: [MARKUP, "\x1b[2J\n", MARKUP * 9]})
    assert texts(table, "b") == [MARKUP]
    assert texts(table, "td")[:2] == [MARKUP, r"\x1b[2J\n"]
    assert "\x1b" not in repr(table)
    graph = table.filter(col(MARKUP) == MARKUP).show_graph()
    assert texts(graph, "b") == [] and MARKUP in "".join(texts(graph, "title"))


def test_a_failure_is_shown_and_not_raised(db):
    frame = db.create_table("t", {"s": [MARKUP]}).cast(int)
    assert repr(frame).startswith("<Frame: ") and MARKUP in repr(frame)
    assert texts(frame, "b") == [] and "<b a=" in texts(frame, "div")[-1]


def test_a_circuit_has_a_card_for_each_operator(db):
    db.create_table("a", {"k": [1], "x": [2]})
    db.create_table("b", {"k": [1], "y": [3]})
    view = db.create_view("v", "SELECT x, max(y) FROM a JOIN b USING (k) GROUP BY x")
    graph = view.show_graph(analyze=True)
    titles = [it.text for it in html(graph).iter("text") if it.get("class") == "ev-title"]
    assert titles[-1] == "v" and titles.count("scan") == 2 and "aggregate" in titles
    assert len(texts(graph, "path")) == len(titles) - 1
    assert any("processed" in line for line in texts(graph, "text"))
    assert repr(view.show_graph()) == view.explain()


@pytest.mark.parametrize("seed", range(10))
def test_boxes_follow_their_inputs_and_never_overlap(seed):
    chance = random.Random(seed)
    sizes = [(chance.randint(20, 200), chance.randint(20, 80)) for _ in range(25)]
    inputs = [chance.sample(range(at), min(at, chance.randint(0, 3))) for at in range(25)]
    corners = lay_out(sizes, inputs, gap=30).corners

    def is_before(one, other, axis):
        return corners[one][axis] + sizes[one][axis] <= corners[other][axis]

    assert all(is_before(source, box, 0) for box in range(25) for source in inputs[box])
    for a, b in itertools.combinations(range(25), 2):
        assert any(is_before(a, b, axis) or is_before(b, a, axis) for axis in (0, 1))


SLOW = """
import sys, time, everview as ev, pyarrow as pa

@ev.udf(deterministic=True)
def slow(n: int) -> int:
    time.sleep(1.5)
    return n

def batches():
    for pause in (0, 1.1, 0):
        time.sleep(pause)
        yield from large.to_batches()

db = ev.connect()
t = db.create_table("t", {"n": [1]})
large = db.sql("FROM range(20000)").to_arrow()
view = db.create_view("v", t.select(slow(ev.col("n"))))
print("|", end="", file=sys.stderr)
view.stage(t.select(slow(ev.col("n") + 1))).wait()
print("|", end="", file=sys.stderr)
db.create_table("u", pa.RecordBatchReader.from_batches(large.schema, batches()))
print("|", end="", file=sys.stderr)
"""


@pytest.mark.skipif(os.name != "posix", reason="it needs a pseudo-terminal")
def test_progress_shows_in_a_terminal_only():
    command, variables = [sys.executable, "-c", SLOW], os.environ | {"TERM": "xterm"}
    screen, terminal = os.openpty()
    piped = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with piped, subprocess.Popen(command, stderr=terminal, env=variables):
        os.close(terminal)
        shown = b""
        while shown.count(b"|") < 3:
            shown += os.read(screen, 1 << 16) or pytest.fail(shown.decode())
        assert piped.stdout.read() == b"|||"
    os.close(screen)
    tasks = ["Building v|Catching up", "Building v", r"(Read|Writ)ing [\d,]+ rows"]
    for task, drawn in zip(tasks, shown.decode().split("|")[:3], strict=True):
        assert re.search(rf"[█─]{{24}} .*\d s  ({task})", drawn) and drawn.endswith("\r\x1b[K")


@pytest.mark.skipif(os.name != "posix", reason="it needs a pseudo-terminal")
def test_a_bar_that_cannot_be_erased_fails_no_write(db, monkeypatch):
    screen, terminal = os.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", open(terminal, "w"))  # noqa: SIM115
    table = db.create_table("t", {"n": [0]})

    def batches():
        for _ in range(100):
            yield pa.record_batch({"n": np.ones(10_000, int)})  # fewer rows get no bar
            if select.select([screen], [], [], 0.2)[0]:
                return sys.stderr.close()

    assert table.insert(pa.RecordBatchReader.from_batches(table.schema, batches())) > 0
    assert sys.stderr.closed
    os.close(screen)


def test_an_error_shows_only_the_users_lines(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""\
import everview as ev
@ev.udf
def inverse(n: int) -> float:
    return 1 / n
db = ev.connect()
with db.transaction():
    db.create_table("t", {"n": [0]}).select(inverse(ev.col("n"))).rows()
""")
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True).stderr
    assert re.findall(r'File "(.*)", line (\d+)', printed) == [
        (str(script), "4"),
        (str(script), "7"),
    ]
    assert "everview.DataError: " in printed
