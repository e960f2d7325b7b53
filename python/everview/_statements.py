"""A text's statements, for callers that run them one by one and report on each."""

import re
from itertools import accumulate, pairwise
from typing import NamedTuple

from everview._everview import outline

QUERY_VERBS = frozenset(
    ["(", "select", "from", "values", "table", "pivot", "unpivot"]
    + ["show", "describe", "desc", "summarize", "explain"]
)
_GAP = r"(?:\s|--[^\n]*\n|/\*(?:(?!\*/).)*\*/)"
_NAME = r"""(?:"(?:[^"]|"")+"|[\w$]+)"""
_DEFINITION = re.compile(
    rf"CREATE{_GAP}+(?:OR{_GAP}+REPLACE{_GAP}+)?MATERIALIZED{_GAP}+VIEW\b{_GAP}*"
    rf"(?!IF{_GAP}+NOT\b)(?:{_NAME}\.)*({_NAME})",
    re.DOTALL | re.IGNORECASE,
)


class Statement(NamedTuple):
    text: str
    line: int
    column: int
    verb: str
    """Its first word in lower case, or the one that follows its common tables."""
    is_ended: bool

    @property
    def is_query(self) -> bool:
        """Any other statement gives a count of the rows that it affected, or no row."""
        return self.verb in QUERY_VERBS

    @property
    def defined_view(self) -> str | None:
        """The materialized view that it defines for certain, so not with `IF NOT EXISTS`."""
        if not (found := _DEFINITION.match(self.text)):
            return None
        return found[1][1:-1].replace('""', '"') if found[1].startswith('"') else found[1]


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
