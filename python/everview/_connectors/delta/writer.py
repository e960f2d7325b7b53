"""Keeping a Delta table equal to a view. Each change is one commit, which names its position.

MERGE cannot remove some of a row's copies, nor match every type. So a change that removes rows
replaces a region that holds all of its own: that is read, changed by the engine, and written back.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from everview._connectors.copies import Download
from everview._connectors.ends import MADE_HERE, Publishing, Reopen, Writer
from everview._connectors.quoting import quoted, text_literal
from everview._errors import DataError, PlanError
from everview._scratch import scratch_database

if TYPE_CHECKING:
    from everview._connectors.delta import Delta

POSITION = "everview.position"
FEED_COLUMNS = {"_change_type", "_commit_version", "_commit_timestamp"}
MOST_LISTED, LONGEST_LISTED = 100, 200
COMPACTION_INTERVAL = 100
"""Every so many versions, small files are merged."""

_WIDER = {
    pa.null(): pa.string(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}


class DeltaWriter(Writer):
    def __init__(self, sink: Delta, publishing: Publishing) -> None:
        self._sink, self._deltalake = sink, sink.deltalake
        self._schema = pa.schema((it.name, _stored(it.type, it.name)) for it in publishing.schema)
        self._position: str | None = None

    def position(self) -> str | None:
        table = self._load()
        self._position = table and _last_position(table)
        return self._position

    def reset(self, rows: Iterator[pa.Table], position: str) -> None:
        # An exception that `rows` raised inside the library would lose its class.
        with Download(self._schema) as copy:
            batches = (batch for part in rows for batch in part.cast(self._schema).to_batches())
            for _ in copy.fill(batches):
                pass
            table = self._load()
            options: dict[str, object] = {"mode": "overwrite", "schema_mode": "overwrite"}
            if table is None:
                options["description"] = MADE_HERE
                if FEED_COLUMNS.isdisjoint(self._schema.names):
                    options["configuration"] = {"delta.enableChangeDataFeed": "true"}
            elif table.metadata().description != MADE_HERE:
                self._require_our_columns(table)
            self._write(table, copy.reader(), position, **options)

    def send(self, change: pa.Table, position: str) -> None:
        table = self._load()
        if (position_there := table and _last_position(table)) != self._position:
            if position_there:
                raise PlanError(f"another job has taken over the table {self._sink.name}")
            raise Reopen  # another has written to it, so it is written anew
        change = change.cast(self._schema.append(change.schema.field(-1)))
        with scratch_database() as db:
            region = db.create_table("region", self._schema)
            options: dict[str, object] = {"mode": "append"}
            if pc.min(change["_weight"]).as_py() < 0:
                predicate = _region(change.drop_columns("_weight"))
                region.insert(table.scan(predicate=predicate))
                options = {"mode": "overwrite", "predicate": predicate}
            try:
                region.apply(change)
            except DataError as error:
                raise DataError(
                    f"the Delta table lacks rows that were sent to it: {error}"
                ) from None
            rows = pa.RecordBatchReader.from_stream(region).cast(self._schema)
            self._write(table, rows, position, **options)
        if table.version() % COMPACTION_INTERVAL == 0:
            with suppress(self._deltalake.exceptions.CommitFailedError):  # another got there first
                table.optimize.compact()

    def _require_our_columns(self, table: Any) -> None:
        """A mistyped URI must not overwrite some other table."""
        theirs = [field.name for field in table.schema().fields]
        if sorted(theirs) != sorted(self._schema.names):
            raise PlanError(
                f"cannot publish to {self._sink.name}, as it has other columns: {', '.join(theirs)}"
                "\nhint: Publish to a new folder, or remove that table first."
            )

    def _load(self) -> Any:
        try:
            return self._sink.load()
        except self._deltalake.exceptions.TableNotFoundError:
            return None

    def _write(self, table: Any, rows: object, position: str, **options: object) -> None:
        # A retry would commit on top of a version that this has not seen.
        commit = self._deltalake.CommitProperties({POSITION: position}, max_commit_retries=0)
        self._deltalake.write_deltalake(
            table or self._sink.uri,
            rows,
            storage_options=self._sink.options,
            commit_properties=commit,
            **options,
        )
        self._position = position


def _last_position(table: Any) -> str | None:
    """That of the last commit that could change rows."""
    upkeep = ("OPTIMIZE", "VACUUM", "SET TBLPROPERTIES")
    commits = (it for it in table.history() if not it.get("operation", "").startswith(upkeep))
    return next((commit.get(POSITION) for commit in commits), None)


def _stored(ty: pa.DataType, column: str) -> pa.DataType:
    if pa.types.is_time(ty) or pa.types.is_interval(ty):
        raise PlanError(
            f'Delta Lake has no type for the {ty} in the column "{column}"\n'
            "hint: Publish a view that casts it to text or a number."
        )
    if pa.types.is_map(ty):
        return pa.map_(_stored(ty.key_type, column), _stored(ty.item_type, column))
    if pa.types.is_list(ty):
        return pa.list_(_stored(ty.value_type, column))
    if pa.types.is_struct(ty):
        return pa.struct((field.name, _stored(field.type, column)) for field in ty)
    return _WIDER.get(ty, ty)


def _region(rows: pa.Table) -> str | None:
    """A predicate that is true of these rows, never NULL, and false of as many others as may be."""
    conditions = []
    for name, column in zip(map(quoted, rows.column_names), rows.columns, strict=True):
        if (condition := _among(name, column)) is None:
            continue
        nulls = f"{name} IS NULL OR" if column.null_count else f"{name} IS NOT NULL AND"
        conditions.append(f"({nulls} {condition})")
    return " AND ".join(conditions) or None


def _among(name: str, column: pa.ChunkedArray) -> str | None:
    """Only types whose literals are sure to be read back exactly take part."""
    ty = column.type
    if not (pa.types.is_integer(ty) or pa.types.is_string(ty) or pa.types.is_date(ty)):
        return None
    values = pc.unique(column.drop_null()).sort()
    if not len(values):
        return "false"
    is_listed = len(values) <= MOST_LISTED
    texts = (values if is_listed else values.take([0, len(values) - 1])).cast(pa.string())
    longest = len("9999-12-31") if pa.types.is_date(ty) else LONGEST_LISTED
    if pc.max(pc.binary_length(texts)).as_py() > longest:
        return None
    literals = [it if pa.types.is_integer(ty) else text_literal(it) for it in texts.to_pylist()]
    if is_listed:
        return f"{name} IN ({', '.join(literals)})"
    return f"{name} BETWEEN {literals[0]} AND {literals[1]}"
