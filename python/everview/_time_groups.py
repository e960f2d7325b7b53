"""Groups of rows by windows of time, which may overlap."""

from __future__ import annotations

from typing import TYPE_CHECKING, get_args

from everview._arguments import listed, require_choice
from everview._errors import LimitError
from everview._expressions.expr import Expr, IntoExpr, call, column, column_terms
from everview._expressions.spans import DAY, Closed, Span, SpanLike
from everview._grouping import GroupBy

if TYPE_CHECKING:
    from everview._frame import Frame

_BOUNDARIES = "_lower_boundary", "_upper_boundary"
_MOST_WINDOWS = 100_000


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
        require_choice("closed", closed, get_args(Closed))
        require_choice("label", label, ("left", "right", "datapoint"))
        keys = [column(key) for key in listed(group_by)]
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
    return span is None or Span.of(span).ticks % DAY == 0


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
