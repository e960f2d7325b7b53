"""Making a table equal to one elsewhere."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import pyarrow as pa

from everview._connectors.table_columns import columns_of
from everview._table import Table

if TYPE_CHECKING:
    from everview._connectors.intake import Intake


class Download:
    """Rows in a temporary file, so that other writers need not wait for the network."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema, self.rows = schema, 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes: list[int] = []

    def fill(self, batches: Iterable[pa.RecordBatch]) -> Iterator[None]:
        """Yields after each batch, which is when its job can be stopped."""
        for batch in batches:
            self._sizes.append(self._file.write(batch.serialize()))
            self.rows += batch.num_rows
            yield

    def reader(self) -> pa.RecordBatchReader:
        self._file.seek(0)
        batches = (pa.ipc.read_record_batch(self._file.read(n), self.schema) for n in self._sizes)
        return pa.RecordBatchReader.from_batches(self.schema, batches)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()


def make_equal(intake: Intake, table: str, rows: Download, key: Sequence[str]) -> None:
    """Creates or redefines the table if need be. Its views receive only the difference."""
    db = intake.db
    if table in db and _is_defined_so(db.table(table), rows.schema, key):
        db.table(table).sync(rows.reader())  # which keeps its retention
    else:
        db.create_table(table, rows.reader(), primary_key=key or None, replace=True)
    intake.rows += rows.rows


def _is_defined_so(table: Table, schema: pa.Schema, key: Sequence[str]) -> bool:
    has_key = {column.name for column in columns_of(table) if column.is_key} == set(key)
    return has_key and table.schema.equals(schema, check_metadata=True)
