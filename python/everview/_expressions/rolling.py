"""The methods of `Expr` that aggregate a moving window."""

from __future__ import annotations

from typing import TYPE_CHECKING

from everview._errors import PlanError
from everview._expressions import expr as _expr
from everview._expressions.aggregates import Interpolation, estimator, interpolated
from everview._expressions.spans import Closed, Reach, SpanLike, rows_between, values_within
from everview._expressions.windows import Windows

if TYPE_CHECKING:
    from everview._expressions.expr import Expr, IntoExpr, SortKey


class Rolling(Windows):
    """A window has the last `window_size` rows or, with `center`, those around the current one.

    In the `_by` forms it has the rows whose `by` lies in that span before the current row's.
    The result is NULL with fewer than `min_samples` values, by default a full window of rows.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"day": [1, 2, 5], "n": [1, 10, 100]}).sort("day")
    >>> t.select(ev.col("n").rolling_sum(2), by=ev.col("n").rolling_sum_by("day", "2i")).rows()
    [(None, 1), (11, 11), (110, 100)]
    """

    __slots__ = ()

    def rolling_sum(
        self, window_size: int, *, min_samples: int | None = None, center: bool = False
    ) -> Expr:
        """The sum of a window of rows."""
        return self._of_rows("sum", window_size, min_samples, center)

    def rolling_sum_by(
        self, by: IntoExpr, window_size: SpanLike, *, min_samples: int = 1, closed: Closed = "right"
    ) -> Expr:
        """The sum of a window of time."""
        return self._of_span("sum", by, window_size, min_samples, closed)

    def rolling_mean(
        self, window_size: int, *, min_samples: int | None = None, center: bool = False
    ) -> Expr:
        """The mean of a window of rows."""
        return self._of_rows("avg", window_size, min_samples, center)

    def rolling_mean_by(
        self, by: IntoExpr, window_size: SpanLike, *, min_samples: int = 1, closed: Closed = "right"
    ) -> Expr:
        """The mean of a window of time."""
        return self._of_span("avg", by, window_size, min_samples, closed)

    def rolling_min(
        self, window_size: int, *, min_samples: int | None = None, center: bool = False
    ) -> Expr:
        """The least value of a window of rows."""
        return self._of_rows("min", window_size, min_samples, center)

    def rolling_min_by(
        self, by: IntoExpr, window_size: SpanLike, *, min_samples: int = 1, closed: Closed = "right"
    ) -> Expr:
        """The least value of a window of time."""
        return self._of_span("min", by, window_size, min_samples, closed)

    def rolling_max(
        self, window_size: int, *, min_samples: int | None = None, center: bool = False
    ) -> Expr:
        """The greatest value of a window of rows."""
        return self._of_rows("max", window_size, min_samples, center)

    def rolling_max_by(
        self, by: IntoExpr, window_size: SpanLike, *, min_samples: int = 1, closed: Closed = "right"
    ) -> Expr:
        """The greatest value of a window of time."""
        return self._of_span("max", by, window_size, min_samples, closed)

    def rolling_median(
        self, window_size: int, *, min_samples: int | None = None, center: bool = False
    ) -> Expr:
        """The median of a window of rows."""
        return self._of_rows("median", window_size, min_samples, center)

    def rolling_median_by(
        self, by: IntoExpr, window_size: SpanLike, *, min_samples: int = 1, closed: Closed = "right"
    ) -> Expr:
        """The median of a window of time."""
        return self._of_span("median", by, window_size, min_samples, closed)

    def rolling_std(
        self,
        window_size: int,
        *,
        min_samples: int | None = None,
        center: bool = False,
        ddof: int = 1,
    ) -> Expr:
        """The standard deviation of a window of rows."""
        return self._of_rows(estimator("stddev", ddof), window_size, min_samples, center)

    def rolling_std_by(
        self,
        by: IntoExpr,
        window_size: SpanLike,
        *,
        min_samples: int = 1,
        closed: Closed = "right",
        ddof: int = 1,
    ) -> Expr:
        """The standard deviation of a window of time."""
        return self._of_span(estimator("stddev", ddof), by, window_size, min_samples, closed)

    def rolling_var(
        self,
        window_size: int,
        *,
        min_samples: int | None = None,
        center: bool = False,
        ddof: int = 1,
    ) -> Expr:
        """The variance of a window of rows."""
        return self._of_rows(estimator("var", ddof), window_size, min_samples, center)

    def rolling_var_by(
        self,
        by: IntoExpr,
        window_size: SpanLike,
        *,
        min_samples: int = 1,
        closed: Closed = "right",
        ddof: int = 1,
    ) -> Expr:
        """The variance of a window of time."""
        return self._of_span(estimator("var", ddof), by, window_size, min_samples, closed)

    def rolling_quantile(
        self,
        quantile: float,
        interpolation: Interpolation = "nearest",
        window_size: int = 2,
        *,
        min_samples: int | None = None,
        center: bool = False,
    ) -> Expr:
        """A quantile of a window of rows."""
        return interpolated(
            quantile,
            interpolation,
            lambda name: self._of_rows(name, window_size, min_samples, center, quantile),
        )

    def rolling_quantile_by(
        self,
        by: IntoExpr,
        window_size: SpanLike,
        *,
        quantile: float,
        interpolation: Interpolation = "nearest",
        min_samples: int = 1,
        closed: Closed = "right",
    ) -> Expr:
        """A quantile of a window of time."""
        return interpolated(
            quantile,
            interpolation,
            lambda name: self._of_span(name, by, window_size, min_samples, closed, quantile),
        )

    def _of_rows(
        self, function: str, size: int, min_samples: int | None, center: bool, *arguments: object
    ) -> Expr:
        needed = size if min_samples is None else min_samples
        if size < 1 or needed > size:
            raise PlanError("window_size must be positive, and no less than min_samples")
        ahead = (size - 1) // 2 if center else 0
        return self._moving(function, arguments, [], rows_between(ahead + 1 - size, ahead), needed)

    def _of_span(
        self,
        function: str,
        by: IntoExpr,
        size: SpanLike,
        min_samples: int,
        closed: Closed,
        *arguments: object,
    ) -> Expr:
        order, reach = _expr.sort_keys([by], False, True), values_within(size, None, closed)
        return self._moving(function, arguments, order, reach, min_samples)

    def _moving(
        self,
        function: str,
        arguments: tuple[object, ...],
        order: list[SortKey],
        reach: Reach,
        min_samples: int,
    ) -> Expr:
        result = _expr.window(function, self, *arguments, order=order, reach=reach)
        if min_samples <= 1:
            return result
        return result._only(_expr.window("count", self, order=order, reach=reach) >= min_samples)
