"""The rows of a result, and whether two results agree."""

import functools
import math
from collections import Counter

import pyarrow as pa

_DAY = 86_400 * 10**9


class Answer:
    def __init__(self, table):
        self.schema = table.schema
        columns = [_listed(column) for column in table.columns]
        self.rows = list(zip(*columns, strict=True))

    def bag(self):
        """The rows bit for bit, so that `-0.0` is not `0.0`, and NaN is NaN."""
        return Counter(map(repr, self.rows))

    def is_identical(self, other, is_ordered):
        return repr(self.rows) == repr(other.rows) or not is_ordered and self.bag() == other.bag()

    def agrees(self, other, is_ordered):
        """Whether the rows are equal in SQL's sense, but for the rounding of floats."""
        if len(self.rows) != len(other.rows):
            return False
        if self.rows == other.rows:
            return True
        ours, theirs = ([_canonical(row) for row in it.rows] for it in (self, other))
        if is_ordered:
            return _is_close(tuple(ours), tuple(theirs))
        ours, theirs = Counter(ours), Counter(theirs)
        unmatched = list((theirs - ours).elements())
        for row in (ours - theirs).elements():
            match = next((it for it in unmatched if _is_close(row, it)), None)
            if match is None:
                return False
            unmatched.remove(match)
        return True

    def first_unlike(self, other):
        """The position of the first row that does not agree with the other's, if there is one."""
        pairs = enumerate(zip(self.rows, other.rows, strict=True))
        unequal = (it for it in pairs if it[1][0] != it[1][1])
        return next((at for at, pair in unequal if not _is_close(*map(_canonical, pair))), None)

    def has_types_of(self, other):
        return list(map(_sql_type, self.schema.types)) == list(map(_sql_type, other.schema.types))

    def beside(self, other):
        """The rows that the other lacks or, if there are none, the first rows."""
        return list((self.bag() - other.bag()).elements())[:8] or f"{len(self.rows)} rows"


def _listed(column):
    # Python has no dates past the year 9999, and makes the others slowly.
    ty = column.type
    if pa.types.is_temporal(ty) and not pa.types.is_interval(ty):
        column = column.cast(pa.int32() if ty.bit_width == 32 else pa.int64())
    return column.to_pylist()


@functools.cache
def _sql_type(ty):
    return str(ty).replace("large_", "").replace("item:", "l:").replace("Etc/", "")


def _canonical(value):
    if isinstance(value, pa.MonthDayNano):
        return (value.months * 30 + value.days) * _DAY + value.nanoseconds
    if isinstance(value, dict):
        return tuple(map(_canonical, value.values()))
    if isinstance(value, list | tuple):
        return tuple(map(_canonical, value))
    return "NaN" if value != value else value


def _is_close(ours, theirs):
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        return len(ours) == len(theirs) and all(map(_is_close, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-9)
    return ours == theirs
