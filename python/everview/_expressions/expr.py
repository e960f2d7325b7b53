"""Column expressions, as calls on the functions that SQL uses."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias, get_args

import pyarrow as pa

from everview._arguments import TypeLike, column_type, flattened, one_each, require_choice
from everview._errors import PlanError
from everview._everview import Term
from everview._expressions.rolling import Rolling
from everview._expressions.spans import Closed, Reach

if TYPE_CHECKING:
    from everview._expressions.nested import Lists, Structs
    from everview._expressions.strings import Strings
    from everview._expressions.temporal import Temporal

IntoExpr: TypeAlias = Any
"""An `Expr` or a Python value. Each method says whether a string is text or a column's name."""

SortKey: TypeAlias = tuple[Term, bool, bool]
"""A term, whether it sorts downwards, and whether its NULLs come last."""

FillStrategy: TypeAlias = Literal["forward", "backward", "min", "max", "mean", "zero", "one"]

_NOT_GIVEN: Any = object()


class Expr(Rolling):
    """A computation on columns, which is checked when a frame's method is given it.

    Names, arguments and arithmetic are Polars'; NULLs, overflow and result types are SQL's.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"a": [-7]})
    >>> t.select(floored=ev.col("a") // 2, big=ev.col("a").abs() > 5).rows()
    [(-4, True)]
    """

    __slots__ = ("_term",)
    __array_ufunc__ = None  # so that `numpy.float64(2) * expr` reaches `__rmul__`

    def __init__(self, term: Term) -> None:
        self._term = term

    def __repr__(self) -> str:
        from everview._display.text import printable

        return printable(f"<Expr {self._term}>")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "an expression has no truth value\n"
            "hint: Use &, | and ~ in place of and, or and not, with each comparison in parentheses."
        )

    def __add__(self, other: IntoExpr) -> Expr:
        return call("+", self, other)

    def __radd__(self, other: IntoExpr) -> Expr:
        return call("+", other, self)

    def __sub__(self, other: IntoExpr) -> Expr:
        return call("-", self, other)

    def __rsub__(self, other: IntoExpr) -> Expr:
        return call("-", other, self)

    def __mul__(self, other: IntoExpr) -> Expr:
        return call("*", self, other)

    def __rmul__(self, other: IntoExpr) -> Expr:
        return call("*", other, self)

    def __truediv__(self, other: IntoExpr) -> Expr:
        return call("/", self, other)

    def __rtruediv__(self, other: IntoExpr) -> Expr:
        return call("/", other, self)

    def __floordiv__(self, other: IntoExpr) -> Expr:
        return call("floor_div", self, other)

    def __rfloordiv__(self, other: IntoExpr) -> Expr:
        return call("floor_div", other, self)

    def __mod__(self, other: IntoExpr) -> Expr:
        return call("floor_mod", self, other)

    def __rmod__(self, other: IntoExpr) -> Expr:
        return call("floor_mod", other, self)

    def __pow__(self, other: IntoExpr) -> Expr:
        return call("**", self, other)

    def __rpow__(self, other: IntoExpr) -> Expr:
        return call("**", other, self)

    def __and__(self, other: IntoExpr) -> Expr:
        return call("&", self, other)

    def __rand__(self, other: IntoExpr) -> Expr:
        return call("&", other, self)

    def __or__(self, other: IntoExpr) -> Expr:
        return call("|", self, other)

    def __ror__(self, other: IntoExpr) -> Expr:
        return call("|", other, self)

    def __xor__(self, other: IntoExpr) -> Expr:
        return call("xor", self, other)

    def __rxor__(self, other: IntoExpr) -> Expr:
        return call("xor", other, self)

    def __invert__(self) -> Expr:
        return call("~", self)

    def __neg__(self) -> Expr:
        return call("-", self)

    def __pos__(self) -> Expr:
        return self

    def __abs__(self) -> Expr:
        return self.abs()

    def __eq__(self, other: IntoExpr) -> Expr:  # type: ignore[override]
        return call("=", self, other)

    def __ne__(self, other: IntoExpr) -> Expr:  # type: ignore[override]
        return call("<>", self, other)

    def __lt__(self, other: IntoExpr) -> Expr:
        return call("<", self, other)

    def __le__(self, other: IntoExpr) -> Expr:
        return call("<=", self, other)

    def __gt__(self, other: IntoExpr) -> Expr:
        return call(">", self, other)

    def __ge__(self, other: IntoExpr) -> Expr:
        return call(">=", self, other)

    def eq_missing(self, other: IntoExpr) -> Expr:
        """Like `==`, but NULL equals NULL and the result is never NULL."""
        return call("is not distinct from", self, other)

    def ne_missing(self, other: IntoExpr) -> Expr:
        """Like `!=`, but NULL equals NULL and the result is never NULL."""
        return call("is distinct from", self, other)

    def not_(self) -> Expr:
        """The same as `~`."""
        return ~self

    def pipe(self, function: Callable[..., Expr], /, *args: Any, **kwargs: Any) -> Expr:
        """Calls `function(expr, *args, **kwargs)`."""
        return function(self, *args, **kwargs)

    def alias(self, name: str) -> Expr:
        """Names the result. Otherwise it has the name of its leftmost column."""
        return Expr(self._term.alias(name))

    def exclude(self, columns: str | Iterable[str], *more_columns: str) -> Expr:
        """Leaves columns out of `ev.all()` or of a `col` with several names."""
        return Expr(self._term.exclude(list(flattened([columns, *more_columns]))))

    def cast(self, dtype: TypeLike, *, strict: bool = True) -> Expr:
        """Converts to a type, truncating to an integer. Unless `strict`, a failure gives NULL."""
        ty = column_type(dtype)
        cast = Expr(self._term.cast(ty, strict))
        return cast.dt._like(ty) if isinstance(ty, pa.TimestampType) else cast

    def is_null(self) -> Expr:
        """Whether the value is NULL."""
        return call("is null", self)

    def is_not_null(self) -> Expr:
        """Whether the value is not NULL."""
        return ~self.is_null()

    def is_nan(self) -> Expr:
        """Whether the number is NaN."""
        return call("isnan", self)

    def is_not_nan(self) -> Expr:
        """Whether the number is not NaN."""
        return ~self.is_nan()

    def is_finite(self) -> Expr:
        """Whether the number is neither infinite nor NaN."""
        return call("isfinite", self)

    def is_infinite(self) -> Expr:
        """Whether the number is infinite."""
        return call("isinf", self)

    def is_in(self, other: Iterable[Any] | Expr) -> Expr:
        """SQL's `IN`: whether the value equals one of these, or an element of a list column."""
        if isinstance(other, Expr):
            return other.list.contains(self)._named_like(self)
        if isinstance(other, str | bytes) or not isinstance(other, Iterable):
            raise PlanError(
                f"is_in takes a collection of values, not {type(other).__name__}\n"
                'hint: To look in a frame, join with how="semi".'
            )
        return call("in", self, *other)

    def is_between(
        self, lower_bound: IntoExpr, upper_bound: IntoExpr, closed: Closed = "both"
    ) -> Expr:
        """Whether the value lies between two bounds. A string is a column's name."""
        require_choice("closed", closed, get_args(Closed))
        above = call(">=" if closed in ("both", "left") else ">", self, column(lower_bound))
        below = call("<=" if closed in ("both", "right") else "<", self, column(upper_bound))
        return above & below

    def fill_null(
        self, value: IntoExpr = None, strategy: FillStrategy | None = None, limit: int | None = None
    ) -> Expr:
        """Puts `value`, or what `strategy` finds, in the place of NULL."""
        if (value is None) == (strategy is None):
            raise PlanError("fill_null takes either a value or a strategy")
        if strategy in ("forward", "backward"):
            return self.forward_fill(limit) if strategy == "forward" else self.backward_fill(limit)
        if limit is not None:
            raise PlanError("a limit needs the forward or backward strategy")
        if strategy is not None:
            fills = {"min": self.min(), "max": self.max(), "mean": self.mean(), "zero": 0, "one": 1}
            require_choice("strategy", strategy, ["forward", "backward", *fills])
            value = fills[strategy]
        return call("coalesce", self, value)

    def replace(self, old: Any, new: Any = _NOT_GIVEN) -> Expr:
        """Changes some values, given as a mapping or as old and new ones, and keeps the others."""
        return self._shared(lambda it: it.replace_strict(old, new, default=it))

    def replace_strict(
        self,
        old: Any,
        new: Any = _NOT_GIVEN,
        *,
        default: IntoExpr = _NOT_GIVEN,
        return_dtype: TypeLike = None,
    ) -> Expr:
        """Like `replace`, but any other value becomes `default` or, with none, is an error."""
        if isinstance(old, Mapping) != (new is _NOT_GIVEN):
            raise PlanError("give either a mapping, or old and new values")
        olds = list(old if isinstance(old, Mapping) else flattened([old]))
        news = list(old.values() if isinstance(old, Mapping) else flattened([new]))
        if len(news) not in (1, len(olds)):
            raise PlanError(f"there are {len(news)} new values for {len(olds)} old ones")

        def replaced(it: Expr) -> Expr:
            branches: list[IntoExpr] = []
            for index, value in enumerate(olds):
                branches += it.is_null() if value is None else it == value, news[index % len(news)]
            other = default
            if default is _NOT_GIVEN:
                message = "replace_strict has no replacement for " + it.cast(str)
                other = call("error", message)._only(it.is_not_null())
            return call("case", *branches, other) if branches else Expr(value_term(other))

        result = self._shared(replaced)
        return result if return_dtype is None else result.cast(return_dtype)

    def fill_nan(self, value: IntoExpr) -> Expr:
        """Puts `value`, which may be `None`, in the place of NaN."""
        return self._shared(lambda it: it._except(it.is_nan(), value))

    def clip(self, lower_bound: IntoExpr = None, upper_bound: IntoExpr = None) -> Expr:
        """Moves a value outside the bounds to the nearer one. A string is a column's name."""
        return call("clip", self, column(lower_bound), column(upper_bound))

    def abs(self) -> Expr:
        """The absolute value."""
        return call("abs", self)

    def sign(self) -> Expr:
        """-1, 0 or 1."""
        return call("sign", self)

    def round(
        self,
        decimals: int = 0,
        mode: Literal["half_to_even", "half_away_from_zero"] = "half_to_even",
    ) -> Expr:
        """Rounds to `decimals` places; `mode` may also be `"half_away_from_zero"`."""
        functions = {"half_to_even": "round_even", "half_away_from_zero": "round"}
        require_choice("mode", mode, functions)
        return call(functions[mode], self, decimals) if decimals else call(functions[mode], self)

    def floor(self) -> Expr:
        """Rounds down."""
        return call("floor", self)

    def ceil(self) -> Expr:
        """Rounds up."""
        return call("ceil", self)

    def pow(self, exponent: IntoExpr) -> Expr:
        """The same as `**`. A string is a column's name."""
        return self ** column(exponent)

    def sqrt(self) -> Expr:
        """The square root."""
        return call("sqrt", self)

    def cbrt(self) -> Expr:
        """The cube root."""
        return call("cbrt", self)

    def exp(self) -> Expr:
        """The exponential."""
        return call("exp", self)

    def log(self, base: float = math.e) -> Expr:
        """The logarithm, natural by default."""
        return call("ln", self) if base == math.e else call("log", base, self)._named_like(self)

    def log10(self) -> Expr:
        """The logarithm to base 10."""
        return call("log10", self)

    def sin(self) -> Expr:
        """The sine of an angle in radians."""
        return call("sin", self)

    def cos(self) -> Expr:
        """The cosine of an angle in radians."""
        return call("cos", self)

    def tan(self) -> Expr:
        """The tangent of an angle in radians."""
        return call("tan", self)

    def arcsin(self) -> Expr:
        """The inverse sine, in radians."""
        return call("asin", self)

    def arccos(self) -> Expr:
        """The inverse cosine, in radians."""
        return call("acos", self)

    def arctan(self) -> Expr:
        """The inverse tangent, in radians."""
        return call("atan", self)

    def degrees(self) -> Expr:
        """Converts from radians."""
        return call("degrees", self)

    def radians(self) -> Expr:
        """Converts from degrees."""
        return call("radians", self)

    def _shared(self, body: Callable[[Expr], Expr]) -> Expr:
        """`body(self)`, which works row by row, without a copy of `self` for each use."""
        variable = Term.variable()
        return Expr(self._term.shared_as(variable, body(Expr(variable))._term))

    def _only(self, condition: Expr) -> Expr:
        return call("case", condition, self)

    def _except(self, condition: Expr, value: IntoExpr) -> Expr:
        return call("case", condition, value, self)._named_like(self)

    def _named_like(self, other: Expr) -> Expr:
        return Expr(self._term.named_like(other._term))

    @property
    def name(self) -> Naming:
        """Methods that change the result's name."""
        return Naming(self)

    @property
    def dt(self) -> Temporal:
        """Methods on dates, times and intervals."""
        from everview._expressions.temporal import Temporal

        return Temporal(self)

    @property
    def struct(self) -> Structs:
        """Methods on structs."""
        from everview._expressions.nested import Structs

        return Structs(self)

    # Last, because from here on `list` and `str` in this class are the properties.
    @property
    def list(self) -> Lists:
        """Methods on lists."""
        from everview._expressions.nested import Lists

        return Lists(self)

    @property
    def str(self) -> Strings:
        """Methods on text."""
        from everview._expressions.strings import Strings

        return Strings(self)


class Naming:
    """The methods of `Expr.name`, which suit expressions over several columns."""

    def __init__(self, expr: Expr) -> None:
        self._term = expr._term

    def prefix(self, prefix: str) -> Expr:
        """Puts `prefix` before the name."""
        return Expr(self._term.affix(prefix, ""))

    def suffix(self, suffix: str) -> Expr:
        """Puts `suffix` after the name."""
        return Expr(self._term.affix("", suffix))


def is_from_polars(value: object) -> bool:
    """Whether it is an expression of Polars, which looks just like one of these."""
    return type(value).__module__.startswith(("polars.expr", "polars.selectors"))


def value_term(value: IntoExpr) -> Term:
    """Reads a string as text."""
    if isinstance(value, Expr):
        return value._term
    if is_from_polars(value):
        raise PlanError(
            "a Polars expression cannot be used here\n"
            "hint: Build it from everview's col, lit and when, as in `from everview import col`."
        )
    return Term.literal(value)


def column(value: IntoExpr) -> Expr:
    """Reads a string as a column's name, and `"*"` as all columns."""
    if isinstance(value, str):
        return Expr(Term.columns(None) if value == "*" else Term.column(value))
    return Expr(value_term(value))


def column_terms(positional: Iterable[IntoExpr], named: dict[str, IntoExpr]) -> list[Term]:
    """The arguments of a method like `select`."""
    terms = [column(value)._term for value in flattened(positional)]
    return terms + [column(value)._term.alias(name) for name, value in named.items()]


def conjunction(predicates: Iterable[IntoExpr], equal: dict[str, IntoExpr]) -> Term:
    """The arguments of a method like `filter`, as one condition."""
    terms = column_terms(predicates, {})
    terms += [Term.call("=", [Term.column(name), value_term(equal[name])]) for name in equal]
    if not terms:
        raise PlanError("at least one condition is needed")
    return Term.across("and", terms)


def sort_keys(
    by: Iterable[IntoExpr], descending: bool | Sequence[bool], nulls_last: bool | Sequence[bool]
) -> list[SortKey]:
    """The arguments of a method like `sort`."""
    keys = column_terms(by, {})
    directions = one_each("descending", descending, len(keys))
    return list(zip(keys, directions, one_each("nulls_last", nulls_last, len(keys)), strict=True))


def call(function: str, *arguments: IntoExpr) -> Expr:
    """Applies a scalar function or operator."""
    return Expr(Term.call(function, list(map(value_term, arguments))))


def aggregate(function: str, *arguments: IntoExpr) -> Expr:
    """Applies an aggregate function."""
    return Expr(Term.aggregate(function, list(map(value_term, arguments))))


def window(
    function: str,
    *arguments: IntoExpr,
    order: Sequence[SortKey] = (),
    reach: Reach | None = None,
    ignore_nulls: bool = False,
) -> Expr:
    """Applies a window function. One with no arguments is given a column to be named after."""
    return Expr(Term.window(function, list(map(value_term, arguments)), order, reach, ignore_nulls))
