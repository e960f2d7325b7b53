"""The methods of `Expr.list` and `Expr.struct`."""

from everview._arguments import row_count
from everview._expressions.expr import Expr, IntoExpr, call, column


class Lists:
    """Methods on lists. Positions count from 0, or from the end if negative.

    >>> import everview as ev
    >>> t = ev.connect().create_table("t", {"path": ["usr/local/bin"]})
    >>> parts = ev.col("path").str.split("/")
    >>> t.select(depth=parts.list.len(), leaf=parts.list.last()).rows()
    [(3, 'bin')]
    """

    def __init__(self, expr: Expr) -> None:
        self._list = expr

    def __getitem__(self, index: int) -> Expr:
        return self.get(index)

    def len(self) -> Expr:
        """The number of elements, NULLs included."""
        return call("len", self._list)

    def get(self, index: int | str | Expr, *, null_on_oob: bool = True) -> Expr:
        """The element at a position. Past either end it is NULL or, if so asked, an error."""
        at = column(index)
        if isinstance(index, int):
            element = call("list_extract", self._list, index + (index >= 0))
        else:
            element = call("list_extract", self._list, at._except(at >= 0, at + 1))
        if null_on_oob:
            return element
        outside = (at >= self.len()) | (at < -self.len())
        return element._except(outside, call("error", "a list index is out of bounds"))

    def first(self) -> Expr:
        """The first element."""
        return self.get(0)

    def last(self) -> Expr:
        """The last element."""
        return self.get(-1)

    def slice(self, offset: int, length: int | None = None) -> Expr:
        """`length` elements, or all, from `offset` on."""
        start = offset + (offset >= 0)
        if length is None or (offset < 0 <= offset + row_count("length", length)):
            return call("list_slice", self._list, start, -1)
        return call("list_slice", self._list, start, start + row_count("length", length) - 1)

    def head(self, n: int = 5) -> Expr:
        """The first `n` elements."""
        return self.slice(0, n)

    def tail(self, n: int = 5) -> Expr:
        """The last `n` elements."""
        return self.slice(-n) if row_count("n", n) else self.head(0)

    def contains(self, item: IntoExpr) -> Expr:
        """Whether an element equals `item`. A string is text."""
        return call("list_contains", self._list, item)

    def concat(self, other: IntoExpr) -> Expr:
        """Its elements, then those of other lists or single values. A string is a column's name."""
        if isinstance(other, list | tuple) and any(isinstance(it, str | Expr) for it in other):
            return call("list of", self._list, *map(column, other))
        return call("list of", self._list, column(other) if isinstance(other, str) else other)

    def join(self, separator: str) -> Expr:
        """The texts that are not NULL, with `separator` between them."""
        return call("array_to_string", self._list, separator)

    def reverse(self) -> Expr:
        """Backwards."""
        return call("list_reverse", self._list)

    def sort(self, *, descending: bool = False, nulls_last: bool = True) -> Expr:
        """In order."""
        nulls = "NULLS LAST" if nulls_last else "NULLS FIRST"
        return call("list_sort", self._list, "DESC" if descending else "ASC", nulls)

    def unique(self) -> Expr:
        """Each element once, without NULL."""
        return call("list_distinct", self._list)

    def n_unique(self) -> Expr:
        """The number of distinct elements, not counting NULL."""
        return call("list_unique", self._list)

    def set_union(self, other: IntoExpr) -> Expr:
        """The distinct elements of either list, without NULL."""
        return self.concat(other).list.unique()

    def set_intersection(self, other: IntoExpr) -> Expr:
        """The distinct elements that both lists have, without NULL."""
        return call("list_intersect", self._list, column(other))

    def sum(self) -> Expr:
        """The sum; NULL if there are no values."""
        return call("list_sum", self._list)

    def mean(self) -> Expr:
        """The arithmetic mean."""
        return call("list_avg", self._list)

    def min(self) -> Expr:
        """The least element."""
        return call("list_min", self._list)

    def max(self) -> Expr:
        """The greatest element."""
        return call("list_max", self._list)

    def any(self) -> Expr:
        """Whether some element is true."""
        return self.contains(True)

    def all(self) -> Expr:
        """Whether no element is false."""
        return ~self.contains(False)


class Structs:
    """Methods on structs. `Frame.unnest` gives all the fields."""

    def __init__(self, expr: Expr) -> None:
        self._struct = expr

    def __getitem__(self, name: str) -> Expr:
        return self.field(name)

    def field(self, name: str) -> Expr:
        """A field, under its own name."""
        return Expr(self._struct._term.field(name))

    def json_encode(self) -> Expr:
        """As JSON text."""
        return call("to_json", self._struct).cast(str)
