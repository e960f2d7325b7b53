"""Groups of rows: by key, or one for each row."""

from __future__ import annotations

from typing import TYPE_CHECKING

from everview._arguments import row_count
from everview._everview import Term
from everview._expressions.aggregates import Interpolation
from everview._expressions.expr import Expr, IntoExpr, aggregate, column, column_terms, window
from everview._expressions.spans import Reach

if TYPE_CHECKING:
    from everview._frame import Frame


class GroupBy:
    """The groups of a frame, which an aggregate turns into one row each.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"k": [1, 1, 1], "a": [2, 3, -4]})
    >>> a = ev.col("a")
    >>> t.group_by("k").agg(n=ev.len(), gains=a.filter(a > 0).sum()).rows()
    [(1, 3, 5)]
    """

    def __init__(self, frame: Frame, keys: list[Term], maintain_order: bool = False) -> None:
        self._frame, self._keys = frame._derived(frame._query), keys
        self._maintain_order = maintain_order
        self._frame._query.aggregate(keys, [aggregate("count_star")._term], False)  # checks them

    def agg(self, /, *aggs: IntoExpr, **named_aggs: IntoExpr) -> Frame:
        """The keys, then these aggregates. A column that is not aggregated becomes a list."""
        terms = column_terms(aggs, named_aggs)
        query = self._frame._query.aggregate(self._keys, terms, self._maintain_order)
        return self._frame._derived(query)

    def head(self, n: int = 5) -> Frame:
        """The first `n` rows of each group, with the keys first."""
        return self._rows(self._frame, n)

    def tail(self, n: int = 5) -> Frame:
        """The last `n` rows of each group, with the keys first."""
        return self._rows(self._frame.reverse(), n).reverse()

    def len(self, name: str | None = None) -> Frame:
        """The number of rows, in a column that is called `len` by default."""
        return self.agg(aggregate("count_star").alias(name or "len"))

    def all(self) -> Frame:
        """The list of the values of each other column."""
        return self.agg("*")

    def first(self, *, ignore_nulls: bool = False) -> Frame:
        """The first value of each other column."""
        return self.agg(column("*").first(ignore_nulls=ignore_nulls))

    def last(self, *, ignore_nulls: bool = False) -> Frame:
        """The last value of each other column."""
        return self.agg(column("*").last(ignore_nulls=ignore_nulls))

    def sum(self) -> Frame:
        """The sum of each other column."""
        return self.agg(column("*").sum())

    def mean(self) -> Frame:
        """The mean of each other column."""
        return self.agg(column("*").mean())

    def median(self) -> Frame:
        """The median of each other column."""
        return self.agg(column("*").median())

    def quantile(self, quantile: float, interpolation: Interpolation = "nearest") -> Frame:
        """A quantile of each other column."""
        return self.agg(column("*").quantile(quantile, interpolation))

    def min(self) -> Frame:
        """The least value of each other column."""
        return self.agg(column("*").min())

    def max(self) -> Frame:
        """The greatest value of each other column."""
        return self.agg(column("*").max())

    def n_unique(self) -> Frame:
        """The number of distinct values, not counting NULL, of each other column."""
        return self.agg(column("*").n_unique())

    def _rows(self, frame: Frame, n: int) -> Frame:
        place = window("row_number", None).over(map(Expr, self._keys))
        kept = frame.filter(place <= row_count("n", n))
        return kept._derived(kept._query.select_beside(self._keys, [Term.columns(None)]))


class RollingGroupBy:
    """One group for each row of a frame: see `Frame.rolling`."""

    def __init__(self, frame: Frame, index: str, group_by: IntoExpr, reach: Reach) -> None:
        self._frame, self._index, self._reach = frame._derived(frame._query), column(index), reach
        self._keys = [] if group_by is None else column_terms([group_by], {})
        self.agg(aggregate("count_star"))  # so that a bad column fails at the call that names it

    def agg(self, /, *aggs: IntoExpr, **named_aggs: IntoExpr) -> Frame:
        """The keys, the index, then these aggregates."""
        order = [(self._index._term, False, True)]
        terms = [it.over(self._keys, order, self._reach) for it in column_terms(aggs, named_aggs)]
        query = self._frame._query.select_beside([*self._keys, self._index._term], terms)
        return self._frame._derived(query)
