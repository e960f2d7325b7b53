"""Lazy queries, built by chaining methods."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Self, TypeVar, get_args

import pyarrow as pa

from everview._arguments import TypeLike, flattened, listed, one_each, require_choice, row_count
from everview._display.frames import Title, as_bundle, as_text
from everview._errors import PlanError
from everview._everview import Query, Term
from everview._expressions.expr import (
    Expr,
    FillStrategy,
    IntoExpr,
    column,
    column_terms,
    conjunction,
    sort_keys,
    value_term,
    window,
)
from everview._expressions.spans import Closed, Span, SpanLike, values_within
from everview._grouping import GroupBy, RollingGroupBy
from everview._pivot import CellAggregate, pivoted
from everview._readable import Readable
from everview._sessions import Sessions
from everview._time_groups import DynamicGroupBy

if TYPE_CHECKING:
    from everview._display.circuit import Circuit
    from everview._notebook.live import Live

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

JoinKind = Literal["inner", "left", "right", "full", "semi", "anti", "cross"]


class Frame(Readable):
    """A lazy query. Each read gives its result on the data as it then is.

    Rows have no order until `sort` gives one, which lasts through `select`, `filter` and `head`,
    and which `shift`, `first` and their like follow.
    A bad column or type is a `PlanError` at the call that names it.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"id": [1, 2, 3], "score": [7, 9, 8]})
    >>> t.sort("score", descending=True).select("id").head(2).rows()
    [(2,), (3,)]
    """

    def _derived(self, query: Query) -> Frame:
        return Frame(self._sessions, query)

    def _title(self) -> Title:
        return Title("Frame")

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return as_bundle(self)

    def watch(self, chart: Callable[[Self], object] | None = None, *, rows: int = 20) -> Live:
        """A notebook output that follows commits, until its `stop()` or until its cell runs again.

        Args:
            chart: Takes this frame, and returns a Matplotlib or Altair chart to show for the table.
            rows: How many the table shows.
        """
        from everview._notebook.live import Live
        from everview._notebook.watch import Watcher

        if chart is not None and not callable(chart):
            raise PlanError("chart must be a function that takes the frame and returns a chart")
        return Live(Watcher(self, chart, row_count("rows", rows)), self._sessions)

    def show_graph(self, *, analyze: bool = False) -> Circuit:
        """What `explain` says, as a picture in a notebook."""
        from everview._display.circuit import Circuit

        return Circuit(self, analyze)

    def pipe(
        self,
        function: Callable[Concatenate[Frame, _Arguments], _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        """Calls `function(frame, *args, **kwargs)`."""
        return function(self, *args, **kwargs)

    def select(self, /, *exprs: IntoExpr, **named_exprs: IntoExpr) -> Frame:
        """Computes columns. If all are aggregates or constants, there is one row."""
        return self._derived(self._query.select(column_terms(exprs, named_exprs)))

    def with_columns(self, /, *exprs: IntoExpr, **named_exprs: IntoExpr) -> Frame:
        """Adds columns, or replaces those of the same names."""
        return self._derived(self._query.with_columns(column_terms(exprs, named_exprs)))

    def filter(self, /, *predicates: IntoExpr, **constraints: IntoExpr) -> Frame:
        """Keeps the rows on which all predicates are true, and named columns have these values."""
        return self._derived(self._query.filter(conjunction(predicates, constraints)))

    def remove(self, /, *predicates: IntoExpr, **constraints: IntoExpr) -> Frame:
        """Keeps the rows that `filter` would not."""
        return self.filter(Expr(conjunction(predicates, constraints)).ne_missing(True))

    def with_row_index(self, name: str = "index", offset: int = 0) -> Frame:
        """Numbers the rows in their order, in a new first column."""
        if name.lower() in map(str.lower, self.columns):
            raise PlanError(f'two columns are called "{name}"')
        number = window("row_number", None)
        return self.select((number if offset == 1 else number + (offset - 1)).alias(name), "*")

    def drop(self, *columns: str | Iterable[str], strict: bool = True) -> Frame:
        """Removes columns. Unless `strict`, unknown names are ignored."""
        return self._derived(self._query.drop(list(flattened(columns)), strict))

    def rename(
        self, mapping: Mapping[str, str] | Callable[[str], str], *, strict: bool = True
    ) -> Frame:
        """Renames columns. Unless `strict`, unknown names are ignored."""
        if callable(mapping):
            mapping = {name: mapping(name) for name in self.columns}
        return self._derived(self._query.rename(list(mapping.items()), strict))

    def cast(self, dtypes: Mapping[str, TypeLike] | TypeLike, *, strict: bool = True) -> Frame:
        """Converts the named columns, or all of them, as `Expr.cast` does."""
        if not isinstance(dtypes, Mapping):
            return self.with_columns(column("*").cast(dtypes, strict=strict))
        return self.with_columns(column(name).cast(dtypes[name], strict=strict) for name in dtypes)

    def fill_null(
        self, value: IntoExpr = None, strategy: FillStrategy | None = None, limit: int | None = None
    ) -> Frame:
        """As `Expr.fill_null` on each column. A constant fills only the columns of its kind."""
        if isinstance(value, Expr) or strategy is not None or limit is not None:
            return self.with_columns(column("*").fill_null(value, strategy, limit))
        return self._derived(self._query.fill_null(value))

    def drop_nulls(self, subset: str | Iterable[str] | None = None) -> Frame:
        """Removes the rows with a NULL in one of these columns, or in any."""
        names = None if subset is None else list(flattened([subset]))
        return self.filter(Expr(Term.columns(names)).is_not_null())

    def group_by(
        self, /, *by: IntoExpr, maintain_order: bool = False, **named_by: IntoExpr
    ) -> GroupBy:
        """Groups the rows that agree on these keys, NULL agreeing with NULL.

        With `maintain_order`, the groups of a sorted frame come in the order of their first rows.
        """
        keys = column_terms(by, named_by)
        if not keys:
            raise PlanError("group_by needs a key\nhint: To aggregate all rows, use select.")
        return GroupBy(self, keys, maintain_order)

    def group_by_dynamic(
        self,
        index_column: str,
        *,
        every: SpanLike,
        period: SpanLike | None = None,
        offset: SpanLike | None = None,
        include_boundaries: bool = False,
        closed: Closed = "left",
        label: Literal["left", "right", "datapoint"] = "left",
        group_by: IntoExpr = None,
    ) -> DynamicGroupBy:
        """Groups rows into windows that start `every` so often, moved by `offset`.

        A window lasts `period`, by default until the next starts. Empty ones are left out.

        >>> import everview as ev
        >>> t = ev.connect().create_table("t", {"at": [1, 4, 11], "n": [1, 2, 4]})
        >>> t.group_by_dynamic("at", every="10i").agg(ev.col("n").sum()).sort("at").rows()
        [(0, 3), (10, 4)]
        """
        spans = every, period, offset
        return DynamicGroupBy(
            self, index_column, group_by, spans, closed, label, include_boundaries
        )

    def rolling(
        self,
        index_column: str,
        *,
        period: SpanLike,
        offset: SpanLike | None = None,
        closed: Closed = "right",
        group_by: IntoExpr = None,
    ) -> RollingGroupBy:
        """Makes a group for each row, of the rows in the `period` that ends at its index.

        >>> import everview as ev
        >>> t = ev.connect().create_table("t", {"at": [1, 4, 11], "n": [1, 2, 4]})
        >>> t.rolling("at", period="10i").agg(ev.col("n").sum()).sort("at").rows()
        [(1, 1), (4, 3), (11, 6)]
        """
        return RollingGroupBy(self, index_column, group_by, values_within(period, offset, closed))

    def unique(
        self,
        subset: IntoExpr = None,
        *,
        keep: Literal["any", "first", "last", "none"] = "any",
        maintain_order: bool = False,
    ) -> Frame:
        """Keeps one of the rows that agree on `subset`, or on all columns.

        First and last follow an earlier `sort`, and then the remaining columns from left to
        right. `keep="none"` keeps only the rows that agree with no other. A sorted frame
        stays sorted, whatever `maintain_order` says.
        """
        require_choice("keep", keep, ("any", "first", "last", "none"))
        keys = column_terms(["*" if subset is None else subset], {})
        return self._derived(self._query.unique(keys, keep))

    def sort(
        self,
        by: IntoExpr,
        *more_by: IntoExpr,
        descending: bool | Sequence[bool] = False,
        nulls_last: bool | Sequence[bool] = True,
        maintain_order: bool = False,
    ) -> Frame:
        """Orders the rows. As in SQL, NULLs come last by default, whatever the direction.

        With `maintain_order`, the order so far breaks ties.
        """
        keys = sort_keys([by, *more_by], descending, nulls_last)
        return self._derived(self._query.sort(keys, maintain_order))

    def reverse(self) -> Frame:
        """The rows from last to first."""
        return self._derived(self._query.reverse())

    def slice(self, offset: int, length: int | None = None) -> Frame:
        """`length` rows, or all, from `offset` on. Ties break on the remaining columns."""
        limit = None if length is None else row_count("length", length)
        return self._derived(self._query.slice(row_count("offset", offset), limit))

    def head(self, n: int = 5) -> Frame:
        """The first `n` rows. Ties break on the remaining columns."""
        return self.slice(0, n)

    def tail(self, n: int = 5) -> Frame:
        """The last `n` rows."""
        return self._derived(self._query.tail(row_count("n", n)))

    def limit(self, n: int = 5) -> Frame:
        """The same as `head`."""
        return self.slice(0, n)

    def top_k(self, k: int, *, by: IntoExpr, reverse: bool | Sequence[bool] = False) -> Frame:
        """The `k` rows with the greatest keys, in that order."""
        return self.bottom_k(k, by=by, reverse=[not flag for flag in flattened([reverse])])

    def bottom_k(self, k: int, *, by: IntoExpr, reverse: bool | Sequence[bool] = False) -> Frame:
        """The `k` rows with the least keys, in that order."""
        keys = list(flattened([by]))
        return self.sort(keys, descending=one_each("reverse", reverse, len(keys))).head(k)

    def join(
        self,
        other: Frame,
        on: IntoExpr = None,
        how: JoinKind = "inner",
        *,
        left_on: IntoExpr = None,
        right_on: IntoExpr = None,
        suffix: str = "_right",
        nulls_equal: bool = False,
        coalesce: bool | None = None,
        maintain_order: Literal["none", "left"] | None = None,
    ) -> Frame:
        """Pairs the rows whose keys are equal.

        A name that both sides have gets `suffix` on the right. With `coalesce`, which is the
        default except in a full join, each pair of key columns becomes one column.
        """
        require_choice("how", how, get_args(JoinKind))
        require_choice("maintain_order", maintain_order, (None, "none", "left"))
        left, right = _key_pairs(("on", "left_on", "right_on"), on, left_on, right_on)
        if how == "cross":
            if left or right:
                raise PlanError("a cross join takes no keys")
            how = "inner"
        elif not left or not right:
            raise PlanError("a join needs on, or both left_on and right_on")
        merge = how != "full" if coalesce is None else coalesce
        joined = query_of(other, self._sessions)
        options = suffix, nulls_equal, merge, maintain_order == "left"
        return self._derived(self._query.join(joined, how, (left, right), *options))

    def join_asof(
        self,
        other: Frame,
        *,
        left_on: IntoExpr = None,
        right_on: IntoExpr = None,
        on: IntoExpr = None,
        by_left: IntoExpr = None,
        by_right: IntoExpr = None,
        by: IntoExpr = None,
        strategy: Literal["backward", "forward", "nearest"] = "backward",
        suffix: str = "_right",
        tolerance: SpanLike | float | None = None,
        coalesce: bool = True,
        allow_exact_matches: bool = True,
    ) -> Frame:
        """Gives each row the right row whose `on` is nearest, among those with an equal `by`.

        It is a left join, and neither side has to be sorted.

        >>> import everview as ev
        >>> db = ev.connect()
        >>> trades = db.create_table("trades", {"at": [1, 5]})
        >>> quotes = db.create_table("quotes", {"at": [2, 4, 6], "price": [20, 40, 60]})
        >>> trades.sort("at").join_asof(quotes, on="at").rows()
        [(1, None), (5, 40)]
        """
        require_choice("strategy", strategy, ("backward", "forward", "nearest"))
        left, right = _key_pairs(("on", "left_on", "right_on"), on, left_on, right_on)
        if len(left) != 1 or len(right) != 1:
            raise PlanError("an as-of join needs one key: on, or both left_on and right_on")
        left_by, right_by = _key_pairs(("by", "by_left", "by_right"), by, by_left, by_right)
        if isinstance(tolerance, str | datetime.timedelta):
            within: Term | None = Span.of(tolerance).term()
        else:
            within = None if tolerance is None else value_term(tolerance)
        joined = query_of(other, self._sessions)
        options = strategy, within, allow_exact_matches, coalesce, suffix
        return self._derived(
            self._query.join_asof(joined, (left_by + left, right_by + right), *options)
        )

    def join_where(
        self,
        other: Frame,
        *predicates: IntoExpr,
        how: Literal["inner", "left", "right", "full", "semi", "anti"] = "inner",
        suffix: str = "_right",
    ) -> Frame:
        """Pairs the rows on which all predicates are true. They use the names with `suffix`."""
        require_choice("how", how, ("inner", "left", "right", "full", "semi", "anti"))
        right, on = query_of(other, self._sessions), conjunction(predicates, {})
        return self._derived(self._query.join_where(right, how, on, suffix))

    def intersect(self, other: Frame, *, all: bool = False) -> Frame:
        """SQL's `INTERSECT`, or `INTERSECT ALL`. Columns match by name."""
        return self._derived(self._query.intersect(query_of(other, self._sessions), all))

    def difference(self, other: Frame, *, all: bool = False) -> Frame:
        """SQL's `EXCEPT`, or `EXCEPT ALL`. Columns match by name."""
        return self._derived(self._query.difference(query_of(other, self._sessions), all))

    def explode(
        self,
        columns: str | Iterable[str],
        *more_columns: str,
        empty_as_null: bool = False,
        keep_nulls: bool = True,
    ) -> Frame:
        """Gives a row for each element of a list. Several go side by side, padded with NULL.

        A NULL list gives one row if `keep_nulls`, and an empty one if `empty_as_null`.
        """
        names = list(flattened([columns, *more_columns]))
        return self._derived(self._query.explode(names, empty_as_null, keep_nulls))

    def unnest(
        self,
        columns: str | Iterable[str] | None = None,
        *more_columns: str,
        separator: str | None = None,
    ) -> Frame:
        """Puts the fields of these structs, or of all, in their place.

        With `separator`, a field's name follows the column's.
        """
        names = None if columns is None else list(flattened([columns, *more_columns]))
        chosen = self.columns if names is None else self.select(names).columns
        parts = []
        for field in self.schema:
            whole = Expr(Term.column(field.name))
            if field.name in chosen and pa.types.is_struct(field.type):
                prefix = "" if separator is None else field.name + separator
                parts += [whole.struct.field(part.name).name.prefix(prefix) for part in field.type]
            elif field.name in chosen and names is not None:
                raise PlanError(f'column "{field.name}" is not a struct')
            else:
                parts.append(whole)
        return self.select(parts)

    def pivot(
        self,
        on: str,
        on_columns: Iterable[Any],
        *,
        index: str | Iterable[str] | None = None,
        values: str | Iterable[str] | None = None,
        aggregate_function: CellAggregate | None = None,
        maintain_order: bool = False,
        separator: str = "_",
    ) -> Frame:
        """Gives a row for each `index`, and a column for each listed value of `on`.

        `aggregate_function` is a name such as `"sum"`. With none, two rows for a cell are an error.

        >>> import everview as ev
        >>> t = ev.connect().create_table("t", {"k": [1, 1], "side": ["in", "out"], "n": [5, 3]})
        >>> t.pivot("side", ["in", "out"], index="k").rows()
        [(1, 5, 3)]
        """
        keys, cells = pivoted(self, on, on_columns, index, values, aggregate_function, separator)
        return GroupBy(self, keys, maintain_order).agg(cells)

    def unpivot(
        self,
        on: str | Iterable[str] | None = None,
        *,
        index: str | Iterable[str] | None = None,
        variable_name: str | None = None,
        value_name: str | None = None,
    ) -> Frame:
        """Gives a row for each column of `on` (by default all but `index`): its name and value.

        Those two columns are called `variable` and `value` by default.
        """
        melted = None if on is None else listed(on)
        names = variable_name or "variable", value_name or "value"
        return self._derived(self._query.unpivot(melted, listed(index), *names))


def _key_pairs(
    options: tuple[str, str, str], both: IntoExpr, left: IntoExpr, right: IntoExpr
) -> tuple[list[Term], list[Term]]:
    if both is not None:
        if left is not None or right is not None:
            raise PlanError("a join takes either {}, or {} and {}".format(*options))
        left = right = both
    lefts, rights = ([] if keys is None else column_terms([keys], {}) for keys in (left, right))
    return lefts, rights


def query_of(frame: object, sessions: Sessions) -> Query:
    """The query of a frame that must belong to the database of `sessions`."""
    if not isinstance(frame, Frame):
        kind = f"{type(frame).__module__}.{type(frame).__qualname__}".removeprefix("builtins.")
        raise PlanError(f"expected an everview Frame, not {kind}")
    if frame._sessions is not sessions:
        raise PlanError(
            "the frame belongs to another database\nhint: Copy its rows with create_table."
        )
    return frame._query
