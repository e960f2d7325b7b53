"""The methods of `Expr` that give each row a value from the rows around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from everview._arguments import require_choice, row_count
from everview._errors import PlanError
from everview._expressions import expr as _expr
from everview._expressions.aggregates import Aggregates
from everview._expressions.spans import Closed, SpanLike, rows_between, values_within

if TYPE_CHECKING:
    from everview._expressions.expr import Expr, IntoExpr


class Windows(Aggregates):
    """Windows follow `order_by`, then the frame's `sort`, then the columns from left to right.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"k": [1, 2, 1], "day": [3, 2, 1], "n": [5, 7, 4]})
    >>> t.sort("day").select("day", ev.col("n").cum_sum().over("k")).rows()
    [(1, 4), (2, 7), (3, 9)]
    """

    __slots__ = ()

    def over(
        self,
        partition_by: IntoExpr = None,
        *more_exprs: IntoExpr,
        order_by: IntoExpr = None,
        descending: bool | Sequence[bool] = False,
        nulls_last: bool | Sequence[bool] = True,
    ) -> Expr:
        """Computes the expression apart for each group of rows that agree on some keys.

        An aggregate covers the whole group, even with `order_by`; `cum_sum` is the running sum.
        """
        keys = [*([] if partition_by is None else [partition_by]), *more_exprs]
        order = [] if order_by is None else _expr.sort_keys([order_by], descending, nulls_last)
        if not keys and not order:
            raise PlanError("over needs partition_by or order_by")
        return _expr.Expr(self._term.over(_expr.column_terms(keys, {}), order, None))

    def rolling(
        self,
        index_column: IntoExpr,
        *,
        period: SpanLike,
        offset: SpanLike | None = None,
        closed: Closed = "right",
    ) -> Expr:
        """Computes an aggregate for each row, over the `period` that ends at its index.

        With `offset`, the period begins that far from the index.
        """
        order = _expr.sort_keys([index_column], False, True)
        return _expr.Expr(self._term.over([], order, values_within(period, offset, closed)))

    def shift(self, n: int = 1, *, fill_value: IntoExpr = None) -> Expr:
        """The value `n` rows earlier or, if `n` is negative, later: SQL's `lag` and `lead`."""
        fill = [] if fill_value is None else [fill_value]
        return _expr.window("lag" if n >= 0 else "lead", self, abs(n), *fill)

    def diff(self, n: int = 1) -> Expr:
        """The value less that of `n` rows earlier."""
        return self._values - self.shift(n)

    def pct_change(self, n: int = 1) -> Expr:
        """`diff` as a fraction of the earlier value."""
        return self.diff(n) / self.shift(n)

    def rank(
        self,
        method: Literal["average", "min", "max", "dense", "ordinal"] = "average",
        *,
        descending: bool = False,
    ) -> Expr:
        """The place, from 1, among the sorted values; NULL for NULL. `method` settles ties."""
        functions = {"min": "rank", "max": "count", "dense": "dense_rank", "ordinal": "row_number"}
        require_choice("method", method, ["average", *functions])

        def place(method: str) -> Expr:
            return _expr.window(functions[method], self, order=[(self._term, descending, True)])

        found = (place("min") + place("max")) / 2 if method == "average" else place(method)
        return found._only(self._values.is_not_null())

    def forward_fill(self, limit: int | None = None) -> Expr:
        """Puts the last value before it, at most `limit` rows away, in the place of NULL."""
        reach = rows_between(None if limit is None else -row_count("limit", limit), 0)
        return _expr.window("last_value", self, reach=reach, ignore_nulls=True)

    def backward_fill(self, limit: int | None = None) -> Expr:
        """Puts the next value, at most `limit` rows away, in the place of NULL."""
        reach = rows_between(0, None if limit is None else row_count("limit", limit))
        return _expr.window("first_value", self, reach=reach, ignore_nulls=True)

    def is_duplicated(self) -> Expr:
        """Whether another row has the value."""
        return self.len().over(self) > 1

    def is_unique(self) -> Expr:
        """Whether no other row has the value."""
        return self.len().over(self) == 1

    def is_first_distinct(self) -> Expr:
        """Whether no earlier row has the value."""
        return _expr.window("row_number", self).over(self) == 1

    def is_last_distinct(self) -> Expr:
        """Whether no later row has the value."""
        return _expr.window("count_star", self, reach=rows_between(0, 1)).over(self) == 1

    def cum_count(self, *, reverse: bool = False) -> Expr:
        """The number of values so far that are not NULL."""
        return self._so_far("count", reverse)

    def cum_sum(self, *, reverse: bool = False) -> Expr:
        """The sum so far; NULL where the value is."""
        return self._so_far("sum", reverse)._only(self._values.is_not_null())

    def cum_prod(self, *, reverse: bool = False) -> Expr:
        """The product so far; NULL where the value is."""
        return self._so_far("product", reverse)._only(self._values.is_not_null())

    def cum_min(self, *, reverse: bool = False) -> Expr:
        """The least value so far; NULL where the value is."""
        return self._so_far("min", reverse)._only(self._values.is_not_null())

    def cum_max(self, *, reverse: bool = False) -> Expr:
        """The greatest value so far; NULL where the value is."""
        return self._so_far("max", reverse)._only(self._values.is_not_null())

    def _so_far(self, function: str, reverse: bool) -> Expr:
        reach = rows_between(0, None) if reverse else rows_between(None, 0)
        return _expr.window(function, self, reach=reach)
