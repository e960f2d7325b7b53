"""A view with a function, defined again and again where people really do that."""

import re
import subprocess
import sys
import textwrap

import pytest

SETUP = """
import everview as ev
db = ev.connect()
t = db.create_table("t", {"n": [1]})
"""
CELL = """
{rate} = {value}
def {fee}({n}):{docstring}
    return sum([{rate} * each for each in [{n}]]) + (lambda: {extra})()

@ev.udf
def f(n: int) -> int:
    return {fee}(n)

view = db.create_view("v", t.select(y=f(ev.col("n"))))
print("seen", view.outcome, view.rows(), view.reason if view.outcome == "replaced" else "", "|")
print("fingerprint", f.fingerprint)
"""
FIRST = {"rate": "_rate", "value": 2, "fee": "_fee", "n": "n", "docstring": "", "extra": 0}
EDITS = [
    {},
    {"n": "units", "docstring": "\n    'The fee.'  # per unit"},
    {"value": 3},
    {"value": 3, "extra": 1},
]
CELLS = [CELL.format_map(FIRST | edit) for edit in EDITS]
SEEN = [
    "created [(2,)] ",
    "unchanged [(2,)] ",
    "replaced [(3,)] global `_rate` changed",
    "replaced [(4,)] helper `_fee` changed",
]


def python(*arguments, typed=None):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=120)
    assert re.findall(r"seen (.*) \|", done.stdout) == SEEN, done.stdout + done.stderr
    return re.findall(r"fingerprint (\w{64})", done.stdout)


@pytest.fixture(scope="module")
def of_a_script(tmp_path_factory):
    script = tmp_path_factory.mktemp("script") / "script.py"
    script.write_text(SETUP + "".join(CELLS))
    return python(script)


def test_script(of_a_script):
    assert [of_a_script.index(each) for each in of_a_script] == [0, 0, 2, 3]


def test_plain_repl(of_a_script):
    typed = python("-i", typed=SETUP + "".join(CELLS))
    # Before 3.13 the REPL keeps no source, so the fingerprint is of bytecode.
    assert (typed == of_a_script) == (sys.version_info >= (3, 13))


def test_ipython(of_a_script, tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = [SETUP, CELLS[0], "%time pass\n" + CELLS[1], *CELLS[2:]]
    driver = f"""
from IPython.core.interactiveshell import InteractiveShell
for cell in {cells!r}:
    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
"""
    assert python("-c", driver) == of_a_script


def test_marimo(of_a_script, tmp_path):
    pytest.importorskip("marimo")

    def cell(inputs, code, outputs):
        return f"@app.cell\ndef _({inputs}):{textwrap.indent(code, '    ')}    return {outputs}\n"

    # A name belongs to one cell unless it begins with `_`. Each cell waits for the one before.
    cells = [cell("", SETUP + "step0 = 0\n", "db, ev, step0, t")]
    for at, code in enumerate(CELLS):
        code = re.sub(r"\b(f|view)\b", r"_\1", code) + f"step{at + 1} = step{at}\n"
        cells.append(cell(f"db, ev, step{at}, t", code, f"(step{at + 1},)"))
    notebook = tmp_path / "notebook.py"
    ending = 'if __name__ == "__main__":\n    app.run()\n'
    notebook.write_text("\n".join(["import marimo\napp = marimo.App()\n", *cells, ending]))
    assert python(notebook) == of_a_script
