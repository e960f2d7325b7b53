"""Groups of rows: by key, by window of time, and by cell of a pivot."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from everview._aggregates import Interpolation
from everview._arguments import flattened, require_choice
from everview._errors import LimitError, PlanError
from everview._everview import Term
from everview._expr import Expr, IntoExpr, aggregate, call, column, column_terms, window
from everview._spans import Closed, Reach, Span, SpanLike

if TYPE_CHECKING:
    from everview._frame import Frame

_BOUNDARIES = "_lower_boundary", "_upper_boundary"
_MOST_WINDOWS = 100_000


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

    def len(self, name: str = "len") -> Frame:
        """The number of rows."""
        return self.agg(aggregate("count_star").alias(name))

    def all(self) -> Frame:
        """The list of the values of each other column."""
        return self.agg("*")

    def first(self, *, ignore_nulls: bool = False) -> Frame:
        """The first value of each other column."""
        return self._end("first", ignore_nulls)

    def last(self, *, ignore_nulls: bool = False) -> Frame:
        """The last value of each other column."""
        return self._end("last", ignore_nulls)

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

    def _end(self, function: str, ignore_nulls: bool) -> Frame:
        return self.agg(
            aggregate(function, column("*").drop_nulls() if ignore_nulls else column("*"))
        )

    def _rows(self, frame: Frame, n: int) -> Frame:
        kept = frame.filter(window("row_number", None).over(map(Expr, self._keys)) <= n)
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


class DynamicGroupBy:
    """The windows of a frame: see `Frame.group_by_dynamic`."""

    def __init__(
        self,
        frame: Frame,
        index: str,
        group_by: IntoExpr,
        spans: tuple[SpanLike, SpanLike | None, SpanLike | None],
        closed: Closed,
        label: str,
        include_boundaries: bool,
    ) -> None:
        require_choice("closed", closed, ("left", "right", "both", "none"))
        require_choice("label", label, ("left", "right", "datapoint"))
        keys = [] if group_by is None else [column(key) for key in flattened([group_by])]
        at = column(index)
        frame, bounds = _windowed(frame.sort(at, maintain_order=True), at, keys, spans, closed)
        if frame.select(at)._query.types() == ["DATE"] and all(map(_in_whole_days, spans)):
            bounds = [bound.cast("DATE") for bound in bounds]

        # A key named after a column keeps that column out of `ev.all()`.
        spread = _BOUNDARIES[0] in frame.columns
        boundaries = include_boundaries or spread or label == "datapoint"
        keys += map(Expr.alias, bounds, _BOUNDARIES) if boundaries else []
        keys += [] if label == "datapoint" else [bounds[label == "right"]._named_like(at)]
        self._groups = GroupBy(frame, column_terms(keys, {}))
        self._label = [at.min()] if label == "datapoint" else []
        self._hidden = _BOUNDARIES if boundaries and not include_boundaries else ()

    def agg(self, /, *aggs: IntoExpr, **named_aggs: IntoExpr) -> Frame:
        """The keys, any boundaries, the window's label, then these aggregates."""
        return self._groups.agg(self._label, *aggs, **named_aggs).drop(self._hidden)


def _in_whole_days(span: SpanLike | None) -> bool:
    return span is None or Span.of(span).ticks % 86_400_000_000 == 0


def _windowed(
    frame: Frame,
    at: Expr,
    keys: list[Expr],
    spans: tuple[SpanLike, SpanLike | None, SpanLike | None],
    closed: Closed,
) -> tuple[Frame, list[Expr]]:
    """Each row once for each window that holds it, and that window's two ends."""
    every = Span.positive("every", spans[0])
    period = every if spans[1] is None else Span.positive("period", spans[1])
    offset = None if spans[2] is None else Expr(Span.of(spans[2]).term())
    step, length = Expr(every.term()), Expr(period.term())

    def floor(value: Expr) -> Expr:
        return value - value % step if every.integral else value.dt.truncate(spans[0])

    def moved(value: Expr) -> Expr:
        return value if offset is None else value + offset

    open_start = closed in ("right", "none")
    probe = at - Expr(Span(ticks=1, integral=every.integral).term()) if open_start else at
    latest = floor(probe if offset is None else probe - offset)
    if period == every and closed in ("left", "right"):
        return frame, [moved(latest), moved(latest) + length]

    count = period.length(month=31) // every.length(month=28) + 1
    if count > _MOST_WINDOWS:
        raise LimitError(f"a row would be in over {_MOST_WINDOWS} windows")
    name = _BOUNDARIES[0]
    start = column(name)
    frame = frame.with_columns(call("range", count).alias(name)).explode(name)
    frame = frame.filter(at.is_not_null() | (start == 0))
    frame = frame.with_columns(moved(latest - step * start).alias(name))
    # As in Polars, no window starts before the one that the group's first row falls in. As a
    # condition of its own this is an inequality join, so a new first row moves only a few others.
    earliest = call("least", moved(floor(at)), moved(latest)).min()
    frame = frame.filter((start >= (earliest.over(keys) if keys else earliest)).fill_null(True))
    within = at <= start + length if closed in ("right", "both") else at < start + length
    frame = frame.filter(at.is_null() | within)
    return frame, [start, start + length]


def pivoted(
    frame: Frame,
    on: str,
    on_columns: Iterable[Any],
    index: str | Iterable[str] | None,
    values: str | Iterable[str] | None,
    function: str | None,
    separator: str,
) -> tuple[list[Term], list[Expr]]:
    """The keys and the aggregates of `Frame.pivot`."""
    offered = (None, "min", "max", "first", "last", "sum", "mean", "median", "len", "item")
    require_choice("aggregate_function", function, offered)
    if not isinstance(on, str):
        raise PlanError("pivot takes the name of one column")
    if index is None and values is None:
        raise PlanError("pivot needs index or values")
    keys, cells = ([] if names is None else list(flattened([names])) for names in (index, values))
    taken = {name.lower() for name in [on, *keys, *cells]}
    others = [name for name in frame.columns if name.lower() not in taken]
    keys, cells = others if index is None else keys, others if values is None else cells

    def cell(name: str, label: Any) -> Expr:
        rows = column(name).filter(column(on).is_null() if label is None else column(on) == label)
        if function in (None, "item"):
            crowded = call("error", "pivot found several rows for one cell, and has no aggregate")
            found: Expr = rows.max()._except(rows.len() > 1, crowded)
        else:
            found = getattr(rows, function)()
        text = "null" if label is None else str(label)
        text = text.lower() if isinstance(label, bool) else text
        return found.alias(text if len(cells) == 1 else f"{name}{separator}{text}")

    labels = list(flattened([on_columns]))
    return column_terms(keys, {}), [cell(name, label) for name in cells for label in labels]
