"""The public surface is kept for good, and grows only on purpose."""

import re

import pytest
import surface


@pytest.fixture(scope="module")
def present():
    return surface.present()


def test_nothing_is_removed_or_changed(present):
    lost = "\n".join(surface.breaks(surface.recorded(), present))
    assert not lost, f"this is a break: users' programs rely on these, so put them back\n{lost}"


def test_every_addition_is_recorded(present):
    added = "\n".join(surface.breaks(present, surface.recorded()))
    assert not added, f"make these private, or record them for good with `make surface`\n{added}"


def test_the_rust_test_names_every_public_item():
    path = "rust/everview/tests/surface.rs"
    named = set(re.findall(r"(?=\b(\w+(?:::\w+)?))", (surface.ROOT / path).read_text("utf-8")))
    items = set(surface.crate())
    assert {"Connection::sql", "Options::path", "Value::Text", "Query::plan_hash"} <= items
    assert not items - named, f"mark these #[doc(hidden)], or record them for good in {path}"


@pytest.mark.parametrize(
    ("old", "new", "is_break"),
    [
        ("f(a, b=1)", "f(a, b=1, *, c=None)", False),
        ("f(a, *, b=1)", "f(a, b=1)", False),
        ("f(a, b=1)", "f(a, *, b=1)", True),
        ("f(a, b=1)", "f(a, b=2)", True),
        ("f(a, b=1)", "f(a, c=1)", True),
        ("f(a, b=1)", "f(a, c=0, b=1)", True),
        ("f(a)", "f(a, /)", True),
        ("f(a)", "f(a, *, b)", True),
        ("f(*a)", "f()", True),
        ("f()", "g()", True),
        ("f how: left", "f how: right, left", False),
        ("f how: left, right", "f how: left", True),
        ("everview sql -f", "everview sql -F", True),
    ],
)
def test_a_break_is_told_from_an_addition(old, new, is_break):
    assert bool(surface.breaks([old], [new])) == is_break
    assert surface.promises([old]) != surface.promises([new])
