"""A text's statements, for callers that run them one by one and report on each."""

import re
from itertools import accumulate, pairwise
from typing import NamedTuple

from everview._everview import defined_view, outline

QUERY_VERBS = frozenset(
    ["(", "select", "from", "values", "table", "pivot", "unpivot"]
    + ["show", "describe", "desc", "summarize", "explain"]
)

POSITION = re.compile(r" \(line (\d+), column (\d+)\)(?=\n.*\n\s*\^)")
"""How an error gives a place in a statement: the line is quoted next, with a caret below it."""


class Statement(NamedTuple):
    text: str
    line: int
    column: int
    verb: str
    """Its first word in lower case, or the one that follows its common tables, or `copy to`."""
    is_ended: bool

    @property
    def is_query(self) -> bool:
        """Any other statement gives a count of the rows that it affected, or no row."""
        return self.verb in QUERY_VERBS

    @property
    def defined_view(self) -> str | None:
        """The materialized view that it defines for certain, so not with `IF NOT EXISTS`."""
        return defined_view(self.text) if self.verb == "create" else None


def statements(text: str) -> list[Statement]:
    """Each may be malformed, but an open quote or comment is a `ParseError`."""
    found = outline(text)
    line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    starts = [line_starts[line - 1] + column - 1 for line, column, _, _ in found]
    spans = pairwise([*starts, len(text)])
    return [
        Statement(text[start:end].rstrip(), line, column, verb, is_ended)
        for (start, end), (line, column, verb, is_ended) in zip(spans, found, strict=True)
    ]
