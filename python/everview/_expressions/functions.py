"""The functions with which an expression begins."""

from __future__ import annotations

from collections.abc import Iterable

from everview._arguments import TypeLike, flattened
from everview._everview import Term
from everview._expressions.aggregates import estimator
from everview._expressions.expr import (
    Expr,
    IntoExpr,
    aggregate,
    call,
    column,
    column_terms,
    conjunction,
    value_term,
)


def col(name: str | Iterable[str], *more_names: str) -> Expr:
    """A column, found ignoring case. With several names, what follows applies to each."""
    if isinstance(name, str) and not more_names:
        return column(name)
    return Expr(Term.columns(list(flattened([name, *more_names]))))


def all() -> Expr:
    """Every column; in `agg`, every column but the keys."""
    return Expr(Term.columns(None))


def exclude(columns: str | Iterable[str], *more_columns: str) -> Expr:
    """Every column but these."""
    return all().exclude(columns, *more_columns)


def lit(value: object, dtype: TypeLike = None) -> Expr:
    """A constant. Unless `dtype` is given, its type adapts as that of a SQL literal does."""
    constant = Expr(value_term(value))
    return constant if dtype is None else constant.cast(dtype)


def len() -> Expr:
    """The number of rows: `count(*)`."""
    return aggregate("count_star").alias("len")


def coalesce(*exprs: IntoExpr) -> Expr:
    """The first value that is not NULL. A string is a column's name."""
    return _across("coalesce", exprs)


def min_horizontal(*exprs: IntoExpr) -> Expr:
    """The least value in the row that is not NULL."""
    return _across("least", exprs)


def max_horizontal(*exprs: IntoExpr) -> Expr:
    """The greatest value in the row that is not NULL."""
    return _across("greatest", exprs)


def sum_horizontal(*exprs: IntoExpr, ignore_nulls: bool = True) -> Expr:
    """The sum of the values in the row, NULL counting as 0 if `ignore_nulls`."""
    values = map(column, flattened(exprs))
    return _across("sum of", (value.fill_null(0) if ignore_nulls else value for value in values))


def all_horizontal(*exprs: IntoExpr) -> Expr:
    """Whether every value in the row is true."""
    return _across("and", exprs)


def any_horizontal(*exprs: IntoExpr) -> Expr:
    """Whether some value in the row is true."""
    return _across("or", exprs)


def concat_str(*exprs: IntoExpr, separator: str = "", ignore_nulls: bool = False) -> Expr:
    """The values in the row as one text, which is NULL if one of them is, unless `ignore_nulls`."""
    parts = [column(value) for value in flattened(exprs)]
    joined = _across("concat_ws", [lit(separator), *parts])._named_like(coalesce(parts))
    return joined if ignore_nulls else joined._only(all_horizontal(p.is_not_null() for p in parts))


def concat_list(*exprs: IntoExpr) -> Expr:
    """One list of the values in the row, and of the elements of those that are lists."""
    return _across("list of", exprs)


def struct(*exprs: IntoExpr, **named_exprs: IntoExpr) -> Expr:
    """A struct with a field for each value.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"a": [1]})
    >>> t.select(ev.struct("a", twice=ev.col("a") * 2)).rows()
    [({'a': 1, 'twice': 2},)]
    """
    return Expr(Term.across("struct_pack", column_terms(exprs, named_exprs)))


def date(year: IntoExpr, month: IntoExpr, day: IntoExpr) -> Expr:
    """The date with these parts. A string is a column's name."""
    return call("make_date", column(year), column(month), column(day)).alias("date")


def now() -> Expr:
    """The time on the database's clock, in UTC. A view follows it as it ticks."""
    return call("now").alias("now")


def today() -> Expr:
    """The date of `now`."""
    return call("today").alias("today")


def corr(a: IntoExpr, b: IntoExpr) -> Expr:
    """Pearson's correlation, over the rows in which neither is NULL."""
    return aggregate("corr", column(a), column(b))


def cov(a: IntoExpr, b: IntoExpr, *, ddof: int = 1) -> Expr:
    """The covariance of a sample or, with `ddof=0`, of a population."""
    return aggregate(estimator("covar", ddof), column(a), column(b))


def _across(function: str, exprs: Iterable[IntoExpr]) -> Expr:
    return Expr(Term.across(function, column_terms(exprs, {})))


def sql_expr(sql: str) -> Expr:
    """A scalar expression written in SQL.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"s": ["abc"]})
    >>> t.select(found=ev.sql_expr("s LIKE 'a%'")).rows()
    [(True,)]
    """
    return Expr(Term.sql(sql))


def when(*predicates: IntoExpr, **constraints: IntoExpr) -> When:
    """Begins a `CASE`. In `then` and `otherwise`, a string is a column's name.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"a": [-2]})
    >>> t.select(ev.when(ev.col("a") > 0).then("a").otherwise(0)).rows()
    [(0,)]
    """
    return When([conjunction(predicates, constraints)])


class When:
    """A condition that awaits its `then`."""

    def __init__(self, branches: list[Term]) -> None:
        self._branches = branches

    def then(self, statement: IntoExpr) -> Then:
        """The value where the condition is the first to hold."""
        return Then([*self._branches, column(statement)._term])


class Then(Expr):
    """A `CASE` that is NULL where no condition holds."""

    __slots__ = ("_branches",)

    def __init__(self, branches: list[Term]) -> None:
        super().__init__(Term.call("case", branches))
        self._branches = branches

    def when(self, *predicates: IntoExpr, **constraints: IntoExpr) -> When:
        """Adds a condition."""
        return When([*self._branches, conjunction(predicates, constraints)])

    def otherwise(self, statement: IntoExpr) -> Expr:
        """The value where no condition holds."""
        return Expr(Term.call("case", [*self._branches, column(statement)._term]))
