"""The benchmarks run, at a size at which their times mean nothing, and their checks can fail."""

import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="some read /proc")

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "benchmarks"
SCRIPTS = {path.stem for path in FOLDER.glob("*.py") if "__main__" in path.read_text("utf-8")}


def python(*arguments, status=0):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", sorted(SCRIPTS - {"run", "peers"}))
def test_a_benchmark_runs(name):
    assert python(FOLDER / f"{name}.py", "--scale", "0.001").strip()


def test_peers_agree_and_are_drawn(tmp_path):
    saved, picture = tmp_path / "peers.json", tmp_path / "peers.svg"
    only = ["--only", "everview", "DuckDB", "Polars", "dbsp", "--circuits", tmp_path / "absent"]
    printed = python(FOLDER / "peers.py", "--scale", "0.001", "--save", saved, *only)
    assert "dbsp (not installed): MISSED" in printed
    results = json.loads(saved.read_text())["results"]
    assert list(results.pop("dbsp").values()) == ["not installed"] * 5
    assert all(costs["one_row"] > 0 for shapes in results.values() for costs in shapes.values())

    assert "| dbsp | not installed |" in python(ROOT / "docs/draw_peers.py", saved, "--to", picture)
    assert len(ElementTree.parse(picture).findall("{*}circle")) == 3 * len(results)


def test_the_runner_finds_scripts_and_lists_misses_and_failures(tmp_path):
    for name in ("run.py", "measure.py"):
        shutil.copy(FOLDER / name, tmp_path)
    main = "from measure import report\nif __name__ == '__main__':\n    "
    (tmp_path / "slow.py").write_text(main + "report('a', 1); report('  b', 3, at_most=2)")
    (tmp_path / "quick.py").write_text(main + "report('c', 1, at_most=2)")
    (tmp_path / "wrong.py").write_text(main + "assert False")

    summary = python(tmp_path / "run.py", status=1).partition("== summary\n")[2].splitlines()
    assert [(line.split()[0], line.split()[-1]) for line in summary] == [
        ("quick,", "target"),
        ("slow,", "these"),
        ("a", "1.00"),
        ("b", "MISSED"),
        ("wrong,", "FAILED"),
    ]
    assert "wrong" not in python(tmp_path / "run.py", "slow")


@pytest.mark.parametrize(
    "rows", [[(1, 0.5)], [(1, 0.5), (1, 0.5)], [(1, 0.5), (2, 0.0)], [(1, 0.501), (2, None)]]
)
def test_a_wrong_answer_is_caught(rows, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    check, query = importlib.import_module("engines").check, "VALUES (1, 0.5::DOUBLE), (2, NULL)"
    check("it", [(2, None), (1, 0.5 + 1e-15)], duckdb.connect(), query)
    with pytest.raises(AssertionError, match="where DuckDB has"):
        check("it", rows, duckdb.connect(), query)
