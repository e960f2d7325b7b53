"""The methods of `Expr` that turn many rows into one value, and those that choose the rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from everview._arguments import require_choice, row_count
from everview._errors import PlanError
from everview._everview import Term
from everview._expressions.spans import rows_between

if TYPE_CHECKING:
    from everview._expressions.expr import Expr, IntoExpr

Interpolation: TypeAlias = Literal[
    "nearest", "lower", "higher", "midpoint", "linear", "equiprobable"
]
_QUANTILES = {
    "nearest": "quantile_nearest",
    "lower": "quantile_lower",
    "higher": "quantile_higher",
    "linear": "quantile_cont",
    "equiprobable": "quantile_disc",
}


class Aggregates:
    """Aggregates skip NULL, and are NULL if there are no values, except for the counts.

    `filter`, `sort_by`, `unique`, `head` and their like prepare the rows of the one that follows.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"day": [2, 1, 3], "price": [5, 9, None]})
    >>> price = ev.col("price")
    >>> t.select(price.sort_by("day").drop_nulls().last(), high=price.max()).rows()
    [(5, 9)]
    """

    __slots__ = ()
    _term: Term

    @property
    def _values(self) -> Expr:
        return _expr.Expr(self._term)

    def _aggregate(self, function: str, *arguments: IntoExpr) -> Expr:
        return _expr.aggregate(function, self, *arguments)

    def filter(self, *predicates: IntoExpr, **constraints: IntoExpr) -> Expr:
        """Keeps some rows, like SQL's `FILTER`."""
        return _expr.Expr(self._term.filter(_expr.conjunction(predicates, constraints)))

    def drop_nulls(self) -> Expr:
        """Keeps the values that are not NULL."""
        return self.filter(self._values.is_not_null())

    def drop_nans(self) -> Expr:
        """Keeps the values that are not NaN."""
        return self.filter(self._values.is_not_nan().fill_null(True))

    def unique(self) -> Expr:
        """Keeps each value once, like SQL's `DISTINCT`."""
        return _expr.Expr(self._term.unique())

    def sort(self, *, descending: bool = False, nulls_last: bool = True) -> Expr:
        """Orders the values."""
        return _expr.Expr(self._term.sort_by([(self._term, descending, nulls_last)]))

    def sort_by(
        self,
        by: IntoExpr,
        *more_by: IntoExpr,
        descending: bool | Sequence[bool] = False,
        nulls_last: bool | Sequence[bool] = True,
    ) -> Expr:
        """Orders the values by other columns. The frame's order breaks ties."""
        keys = _expr.sort_keys([by, *more_by], descending, nulls_last)
        return _expr.Expr(self._term.sort_by(keys))

    def head(self, n: int = 10) -> Expr:
        """Keeps the first `n` values."""
        return self.filter(_expr.window("row_number", self) <= row_count("n", n))

    def tail(self, n: int = 10) -> Expr:
        """Keeps the last `n` values."""
        remaining = _expr.window("count_star", self, reach=rows_between(0, None))
        return self.filter(remaining <= row_count("n", n))

    def top_k(self, k: int = 5) -> Expr:
        """Keeps the `k` greatest values, in that order."""
        return self.sort(descending=True).head(k)

    def bottom_k(self, k: int = 5) -> Expr:
        """Keeps the `k` least values, in that order."""
        return self.sort().head(k)

    def sum(self) -> Expr:
        """The sum."""
        return self._aggregate("sum")

    def product(self) -> Expr:
        """The product, as a `DOUBLE`."""
        return self._aggregate("product")

    def mean(self) -> Expr:
        """The arithmetic mean."""
        return self._aggregate("avg")

    def min(self) -> Expr:
        """The least value."""
        return self._aggregate("min")

    def max(self) -> Expr:
        """The greatest value."""
        return self._aggregate("max")

    def min_by(self, by: IntoExpr) -> Expr:
        """The value in the row where `by` is least, among the rows where neither is NULL."""
        return self._aggregate("min_by", _expr.column(by))

    def max_by(self, by: IntoExpr) -> Expr:
        """The value in the row where `by` is greatest, among the rows where neither is NULL."""
        return self._aggregate("max_by", _expr.column(by))

    def arg_min(self) -> Expr:
        """The position, from 0, of the first of the least values."""
        return self._position_of_first(descending=False)

    def arg_max(self) -> Expr:
        """The position, from 0, of the first of the greatest values."""
        return self._position_of_first(descending=True)

    def first(self, *, ignore_nulls: bool = False) -> Expr:
        """The value in the first row."""
        return (self.drop_nulls() if ignore_nulls else self)._aggregate("first")

    def last(self, *, ignore_nulls: bool = False) -> Expr:
        """The value in the last row."""
        return (self.drop_nulls() if ignore_nulls else self)._aggregate("last")

    def implode(self) -> Expr:
        """The list of the values, NULLs included."""
        return self._aggregate("list")

    def mode(self) -> Expr:
        """The commonest value: just one, as in SQL, however many tie."""
        return self._aggregate("mode")

    def median(self) -> Expr:
        """The middle value, or the mean of the two in the middle."""
        return self._aggregate("median")

    def quantile(self, quantile: float, interpolation: Interpolation = "nearest") -> Expr:
        """The value at a fraction from 0 to 1 of the sorted values.

        `"linear"` is SQL's `quantile_cont`, and `"equiprobable"` its `quantile_disc`.
        """
        return interpolated(quantile, interpolation, lambda name: self._aggregate(name, quantile))

    def count(self) -> Expr:
        """The number of values that are not NULL."""
        return self._aggregate("count")

    def len(self) -> Expr:
        """The number of values, NULLs included."""
        return self._aggregate("count_star")

    def null_count(self) -> Expr:
        """The number of NULLs."""
        return self.len() - self.count()

    def has_nulls(self) -> Expr:
        """Whether some value is NULL."""
        return self.null_count() > 0

    def n_unique(self) -> Expr:
        """The number of distinct values, not counting NULL."""
        return self.unique().count()

    def std(self, ddof: int = 1) -> Expr:
        """The standard deviation of a sample or, with `ddof=0`, of a population."""
        return self._aggregate(estimator("stddev", ddof))

    def var(self, ddof: int = 1) -> Expr:
        """The variance of a sample or, with `ddof=0`, of a population."""
        return self._aggregate(estimator("var", ddof))

    def skew(self, *, bias: bool = True) -> Expr:
        """The skewness of a population or, unless `bias`, of a sample; NULL under three values."""
        corrected, count = self._aggregate("skewness"), self.count().cast(float)
        return corrected * (count - 2) / (count * (count - 1)).sqrt() if bias else corrected

    def kurtosis(self, *, fisher: bool = True, bias: bool = True) -> Expr:
        """The kurtosis of a population or, unless `bias`, of a sample. `fisher` takes 3 off."""
        excess = self._aggregate("kurtosis_pop" if bias else "kurtosis")
        return excess if fisher else excess + 3

    def any(self) -> Expr:
        """Whether some value is true."""
        return self._aggregate("bool_or")

    def all(self) -> Expr:
        """Whether every value is true."""
        return self._aggregate("bool_and")

    def bitwise_and(self) -> Expr:
        """The bits that are set in every integer."""
        return self._aggregate("bit_and")

    def bitwise_or(self) -> Expr:
        """The bits that are set in some integer."""
        return self._aggregate("bit_or")

    def bitwise_xor(self) -> Expr:
        """The bits that are set in an odd number of the integers."""
        return self._aggregate("bit_xor")

    def _position_of_first(self, *, descending: bool) -> Expr:
        position = _expr.window("row_number", self).sort_by(self, descending=descending).first()
        return (position - 1)._only(self.count() > 0)


def interpolated(quantile: float, interpolation: str, apply: Callable[[str], Expr]) -> Expr:
    """A quantile, from a function that applies the aggregate of a given name."""
    require_choice("interpolation", interpolation, [*_QUANTILES, "midpoint"])
    if not 0 <= quantile <= 1:
        raise PlanError(f"a quantile must be from 0 to 1, not {quantile}")
    if interpolation == "midpoint":
        return apply(_QUANTILES["lower"]) / 2 + apply(_QUANTILES["higher"]) / 2
    return apply(_QUANTILES[interpolation])


def estimator(family: str, ddof: int) -> str:
    """The aggregate of a family such as `var` for a sample or a population."""
    require_choice("ddof", ddof, (0, 1))
    return f"{family}_samp" if ddof else f"{family}_pop"


# Last, since `expr` imports this module, and either may be the first to be imported.
from everview._expressions import expr as _expr  # noqa: E402
