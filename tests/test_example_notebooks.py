"""The notebooks in `notebooks/` run, and show what their text says."""

import re
from pathlib import Path

import nbformat
import pytest
from jupyter import SECONDS, own_folders
from nbclient import NotebookClient

FOLDER = Path(__file__).parent.parent / "notebooks"
#: Patterns that each one's outputs match, in order.
SHOWN = {
    "1-tour": [
        r"Table flights: 336,000 rows",
        r"View delays \(created\): 16 rows",
        r"took \d\d? rows of work",
        r"ExpressJet",
        r"least_punctual \(SQL\) ← airlines, delays",
    ],
    "2-editing-views": [
        r"late_routes \(created\)",
        r"late_routes \(unchanged\)",
        r"late_routes \(unchanged\)",
        r"definition: 0",
        r"late_routes \(replaced\).*\n.*60",
        r"'late': 8149, '_weight': 1",
    ],
    "3-model-scoring": [r"scored \(created\)", r"\(unchanged\)", r"\(replaced\).*\n.*`model`"],
    "4-live-dashboard": [
        r"trend \(created\)",
        r"LGA has recovered",
        r"troubled \(SQL\) ← airports",
    ],
    "5-fresh-reads-and-replacement": [r"28,135 rows are pending", r"ready · \+3 −3 rows", "120835"],
}
#: Only the notebook's own pauses go. A thread of the kernel's would spin without its sleep.
WITHOUT_PAUSES = """
import sys, time
def _sleep(seconds, sleep=time.sleep):
    if sys._getframe(1).f_globals is not globals():
        sleep(seconds)
time.sleep = _sleep
"""


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_it_runs(path, tmp_path, monkeypatch):
    for name, folder in own_folders(tmp_path).items():
        monkeypatch.setenv(name, folder)
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(WITHOUT_PAUSES))
    resources = {"metadata": {"path": FOLDER}}
    NotebookClient(
        notebook, timeout=SECONDS, startup_timeout=SECONDS, resources=resources
    ).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [it.text for it in outputs if it.get("name") == "stderr"] == []
    assert not any('class="ev-failure"' in str(it.get("data")) for it in outputs)
    text = "\n".join(it.get("text") or it.data.get("text/plain", "") for it in outputs)
    assert re.search(r"[\s\S]*".join(SHOWN[path.stem]), text), text
