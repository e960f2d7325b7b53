"""The forms in which methods take names, types and options."""

import datetime
import decimal
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import pyarrow as pa

from everview._errors import PlanError

TypeLike: TypeAlias = Any
"""A SQL type's name, a PyArrow or Polars type, or a Python class such as `int`."""

SQL_TYPES: dict[type, str] = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE",
    decimal.Decimal: "DECIMAL",
    str: "VARCHAR",
    bytes: "BLOB",
    datetime.date: "DATE",
    datetime.time: "TIME",
    datetime.datetime: "TIMESTAMP",
    datetime.timedelta: "INTERVAL",
}


def column_type(dtype: TypeLike) -> str | pa.DataType:
    """The type as the extension takes it."""
    if isinstance(dtype, str | pa.DataType):
        return dtype
    if isinstance(dtype, type) and dtype in SQL_TYPES:
        return SQL_TYPES[dtype]
    if (polars := sys.modules.get("polars")) and polars.datatypes.is_polars_dtype(dtype):
        return polars.Series(dtype=dtype).to_arrow().type
    raise PlanError(
        f"{dtype!r} is not a column type\n"
        'hint: Give a SQL name such as "BIGINT", a PyArrow or Polars type, or a class such as int.'
    )


def flattened(arguments: Iterable[Any]) -> Iterator[Any]:
    """Reads `f(a, b)` and `f([a, b])` alike."""
    for argument in arguments:
        if isinstance(argument, Mapping):
            raise PlanError("a dict is not a column\nhint: Pass it as keywords, with `**`.")
        if isinstance(argument, Iterable) and not isinstance(argument, str | bytes):
            yield from argument
        else:
            yield argument


def listed(given: Any) -> list[Any]:
    """An argument that takes one item, several, or `None` for none."""
    return [] if given is None else list(flattened([given]))


def one_each(option: str, flags: bool | Iterable[bool], count: int) -> list[bool]:
    """One flag for each of `count` columns, from one for all or a list."""
    each = [bool(flag) for flag in flattened([flags])]
    if len(each) not in (1, count):
        raise PlanError(f"{option} has {len(each)} values for {count} columns")
    return each if len(each) == count else each * count


def require_choice(option: str, value: object, choices: Collection[object]) -> None:
    """Refuses a value that an option does not offer."""
    if value not in list(choices):
        offered = ", ".join(map(repr, choices))
        raise PlanError(f"{option}={value!r} is not supported\nhint: Use one of {offered}.")


def row_count(option: str, count: int) -> int:
    """A number of rows as the extension takes it."""
    if not hasattr(count, "__index__"):
        raise PlanError(f"{option} must be a whole number, not {count!r}")
    if count < 0:
        raise PlanError(f"a negative {option} is not supported")
    return min(count, 2**62)
