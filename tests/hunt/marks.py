"""Marks in generated text, which say what it is made of and how it may be cut down.

>>> text = "SELECT " + part("int", "sum", dialects("sum(x)", "sum(x)::BIGINT")) + optional(", y")
>>> ours(text), theirs(text), constructs(text)
('SELECT sum(x), y', 'SELECT sum(x)::BIGINT, y', {'sum'})
"""

import re
from typing import NamedTuple

_DIALECTS = re.compile("⟪([^⟪¦⟫]*)¦([^⟪¦⟫]*)⟫")
_STRUCTURE = re.compile("[⟦⟨]([^⁞]*)⁞|[⟧⟩]")
_CONSTRUCT = re.compile("[⟦⟨][^:⁞]*:([^⁞]+)⁞")

MAY_FAIL = "an expression that may fail"


def part(kind, construct, text):
    """An expression or query, whose place any other of its kind could take."""
    return f"⟦{kind}:{construct}⁞{text}⟧"


def optional(text, construct="", label=""):
    """Text that can be left out, together with all that has the same label."""
    return f"⟨{label}:{construct}⁞{text}⟩"


def note(construct):
    """Says only that a construct is used."""
    return part("note", construct, "")


def dialects(ours, theirs):
    """Text for everview, and what says the same to DuckDB."""
    return f"⟪{ours}¦{theirs}⟫"


def ours(text):
    return _rendered(text, 1)


def theirs(text):
    return _rendered(text, 2)


def plain(text):
    """The text with no marks but those of dialects."""
    return _STRUCTURE.sub("", text)


def constructs(text):
    return set(_CONSTRUCT.findall(text))


class Span(NamedTuple):
    is_optional: bool
    kind: str
    """For optional text, its label."""
    start: int
    end: int


def spans(text):
    """Every part and optional text, each before those within it."""
    found, unclosed = [], []
    for mark in _STRUCTURE.finditer(text):
        if mark[1] is not None:
            unclosed.append(mark)
        else:
            first = unclosed.pop()
            found.append(Span(mark[0] == "⟩", first[1].split(":")[0], first.start(), mark.end()))
    return sorted(found, key=lambda span: span.start)


def _rendered(text, side):
    text, replaced = plain(text), 1
    while replaced:
        text, replaced = _DIALECTS.subn(lambda both: both[side], text)
    return text
