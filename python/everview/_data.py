"""Rows on their way in. The extension reads them, once dataframes have had their quirks settled."""

import sys
from types import ModuleType
from typing import Any, TypeAlias

import pyarrow as pa

from everview._errors import DataError

Data: TypeAlias = Any
"""A `Frame`, a dict of columns, a list of dicts, a path, or anything that exports Arrow data."""

READABLE = frozenset({list, dict, pa.Table, pa.RecordBatch})
"""The usual types of small writes, which need no look."""


def readable(data: Data) -> Data:
    """`data` in a form that the extension reads."""
    if _is_a(data, "polars", "LazyFrame"):
        raise DataError("cannot read a Polars LazyFrame\nhint: Call its collect method first.")
    if _is_a(data, "polars", "DataFrame"):
        return _from_polars(data, sys.modules["polars"])
    if _is_a(data, "pandas", "DataFrame"):
        return _from_pandas(data)
    return data


def _is_a(data: Data, module: str, name: str) -> bool:
    """The module may be absent, or halfway through an import on another thread."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _from_polars(data: Data, polars: ModuleType) -> Data:
    for name, dtype in zip(data.columns, data.dtypes, strict=True):
        if dtype == polars.Object:  # Polars would export their addresses
            raise DataError(f'column "{name}" holds Python objects\nhint: Give it a type.')
        if dtype.is_integer() and str(dtype).endswith("128"):  # exported in a form of its own
            raise DataError(
                f'column "{name}" holds 128-bit integers, which Arrow lacks\n'
                "hint: Cast it to Int64 or Decimal(38, 0)."
            )
    return data


def _from_pandas(data: Data) -> pa.Table:
    index = data.index
    row_numbers = index.names == [None] and (index.dtype.kind in "iu" or len(index) == 0)
    try:
        if not row_numbers:
            repeated = all(name in data.columns for name in index.names)  # set_index(drop=False)
            data = data.reset_index(drop=repeated)
        table = pa.Table.from_pandas(data, preserve_index=False)
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise DataError(f"cannot read the pandas dataframe: {error}") from error
    for field in table.schema:
        if getattr(field.type, "extension_name", None) == "pandas.period":  # stored as ordinals
            raise DataError(
                f'column "{field.name}" holds pandas periods\n'
                "hint: Convert it with to_timestamp() or astype(str)."
            )
    return table
