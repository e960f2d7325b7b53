"""The API reference is current, and says something of every name."""

import runpy
from pathlib import Path

GENERATOR = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "generate_api.py"))


def test_the_page_is_current():
    stored = GENERATOR["PAGE"].read_text(encoding="utf-8")
    assert stored == GENERATOR["page"](), "run `make docs`"


def test_every_public_name_has_a_docstring():
    assert [line for line in GENERATOR["page"]().splitlines() if line.endswith("|  |")] == []
