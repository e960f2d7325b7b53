"""What an expression can read."""

from typing import NamedTuple


class Column(NamedTuple):
    text: str
    """A name or, above a grouping or window, an expression that it has computed."""
    kind: str

    @property
    def name(self):
        return self.text.rpartition(".")[2]

    @property
    def is_computed(self):
        return "⟦" in self.text


class Relation(NamedTuple):
    text: str
    columns: list[Column]
    degree: int = 1
    """It may have as many rows as a product of so many tables."""


class Scope(NamedTuple):
    columns: list[Column]
    outer: list[Column] = []
    """The columns of enclosing queries."""
    depth: int = 0
    """How deep subqueries may still nest."""
    may_be_ordered: bool = False
    """Whether the rows may come in the order of a series, subquery, common table or view."""

    def inside(self):
        """What a subquery can read."""
        return [column for column in self.columns if not column.is_computed] + self.outer
