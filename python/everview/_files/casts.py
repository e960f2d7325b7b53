"""Finds the row at which a cast fails, since neither PyArrow nor SQL tells."""

import bisect
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa

from everview._errors import DataError
from everview._everview import Function
from everview._expressions.functions import col
from everview._scratch import scratch_database


def first_failure(values: pa.Array, cast: Callable[[pa.Array], object]) -> tuple[int, Exception]:
    """The first of `values` that `cast` refuses, and why. There must be one."""
    errors: dict[int, Exception] = {}

    def fails_by(row: int) -> bool:
        try:
            cast(pa.concat_arrays([values[: row + 1]]))  # a slice of lists keeps all their items
        except (pa.ArrowException, DataError) as error:
            errors[row] = error
        return row in errors

    row = bisect.bisect_left(range(len(values)), True, key=fails_by)
    return row, errors[row]


def failure_in_sql(values: pa.Array, field: pa.Field) -> tuple[int, Exception] | None:
    """The first of `values` that SQL cannot cast to the type of `field`, and why."""
    name = Function.type_name(field)
    if name == "VARCHAR":
        return None
    if pa.types.is_primitive(values.type) or pa.types.is_decimal(values.type):
        with suppress(pa.ArrowException):  # much faster, and stricter than SQL
            values.cast(field.type)
            return None

    def cast(some: pa.Array) -> None:
        with scratch_database() as db:
            db.create_table("t", pa.table({"v": some})).select(col("v").cast(name)).to_arrow()

    try:
        cast(values)
    except DataError:
        return first_failure(values, cast)
    return None
