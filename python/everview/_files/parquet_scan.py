"""Parquet files. Only the wanted columns are decoded, a batch at a time."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from everview._errors import DataError
from everview._everview import Function
from everview._files.casts import first_failure
from everview._files.columns import Spelling
from everview._files.names import Names, distinct
from everview._files.paths import reading
from everview._files.reading import TEXT, Column
from everview._files.scan import Part, Request, Scan, batch_of

_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_BATCH_BYTES = 8 << 20
_MOST_BATCH_ROWS = 1 << 16


class ParquetScan(Scan):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.declared = {}
        schemas, self._group_rows, self._ranges = [], [], []
        for path in request.paths:
            with reading(path), _opened(path) as file:
                self._ranges.append(ranges := _named_ranges(file))
                fields = [*file.schema_arrow, *(pa.field(name, pa.int64()) for name in ranges)]
                schemas.append(pa.schema(fields))
                self._group_rows.append([group.num_rows for group in _groups(file)])
        headers = [distinct(schema.names) for schema in schemas]
        self._names = self._aligned(list(zip(request.paths, headers, strict=True)))
        self._unified: dict[str, pa.Field] = {}
        for path, names, schema in zip(request.paths, self._names, schemas, strict=True):
            for name, field in zip(names, schema, strict=True):
                if self._is_wanted(name) and not self._is_spare_index(field):
                    self._widen(_in_microseconds(field).with_name(name).with_nullable(True), path)
        self._partitions = self._partition_values() if self.options.hive_partitioning else {}

    def _is_spare_index(self, field: pa.Field) -> bool:
        """Whether it is the row numbers of pandas, for which the table has no column."""
        is_index = field.name == "__index_level_0__" and pa.types.is_integer(field.type)
        return is_index and self.request.table is not None and field.name not in self._table_names

    def _partition_values(self) -> dict[str, pa.Array]:
        """For each key of folders such as `year=2024` that all files are in, each file's value."""
        folders = [
            dict(part.split("=", 1) for part in Path(path).parent.parts if "=" in part[1:])
            for path in self.request.paths
        ]
        stored, table = Names(set().union(*self._names)), self.request.table
        spelling, result = Spelling(self.options, None), {}
        for key in folders[0]:
            name = key if table is None else Names(table.names).find(key)
            if name is None or name in stored or not all(key in each for each in folders):
                continue
            texts = [None if it[key] in _NO_VALUE else unquote(it[key]) for it in folders]
            if self._is_wanted(name):
                is_text = table is not None and pa.types.is_string(table.field(name).type)
                column = Column([TEXT]) if is_text else spelling.folder_names()
                result[name] = column.convert(pa.array(texts, pa.string()))
        return result

    def survey(self) -> None:
        """The files state their types."""

    def _widen(self, field: pa.Field, path: str) -> None:
        before = self._unified.setdefault(field.name, field)
        if before.type == field.type:
            return
        both = [pa.schema([each.with_type(_plain(each.type))]) for each in (before, field)]
        unified = None
        with suppress(pa.ArrowException):
            unified = pa.unify_schemas(both, promote_options="permissive")[0]
        # PyArrow would round a decimal to fit a float.
        if unified is None or _decimals(unified) < max(_decimals(before), _decimals(field)):
            here, earlier = (Function.type_name(each.type) for each in (field, before))
            raise DataError(
                f'column "{field.name}" is {here} in "{path}", but {earlier} in an earlier file'
            )
        self._unified[field.name] = unified

    def _fields(self) -> list[pa.Field]:
        partitions = (pa.field(name, values.type) for name, values in self._partitions.items())
        return [*self._unified.values(), *partitions]

    def _stretches(self) -> Iterator[tuple[int, list[int] | None, int]]:
        """The number of each file to read, its row groups if not all, and the rows before them."""
        if self.request.share is None:
            yield from ((number, None, 0) for number in range(len(self._group_rows)))
            return
        rank, count = self.request.share
        total, passed = sum(map(sum, self._group_rows)), 0
        for number, sizes in enumerate(self._group_rows):
            groups = []
            for group, rows in enumerate(sizes):
                # A group goes to the reader whose even part of all rows has its middle.
                if rows and (passed + rows // 2) * count // total == rank:
                    groups.append(group)
                passed += rows
            if groups:
                yield number, groups, sum(sizes[: groups[0]])

    def _parts(self) -> Generator[Part]:
        fields = self._fields()
        for number, groups, before in self._stretches():
            path, names = self.request.paths[number], self._names[number]
            with reading(path), _opened(path) as file:
                stored = file.schema_arrow.names
                # PyArrow finds columns by name, and takes a dot for a step into a struct.
                is_plain = len(set(stored)) == len(stored) and "." not in "".join(stored)
                read = [
                    at for at in range(len(stored)) if names[at] in self._unified or not is_plain
                ]
                ranges = dict(zip(names[len(stored) :], self._ranges[number].values(), strict=True))
                columns = [stored[at] for at in read] if is_plain else None
                for batch in file.iter_batches(_batch_rows(file), groups, columns):
                    found = dict(zip((names[at] for at in read), batch.columns, strict=True))
                    for name, values in self._partitions.items():
                        found[name] = pa.repeat(values[number], len(batch))
                    for name, whole in ranges.items():
                        found[name] = pa.array(whole[before : before + len(batch)], pa.int64())
                    place = partial(_place, path, before)
                    arrays = [
                        self._as(field, found[field.name], place)
                        if field.name in found
                        else pa.nulls(len(batch), field.type)
                        for field in fields
                    ]
                    yield Part(path, batch_of(fields, arrays, len(batch)), place)
                    before += len(batch)

    def _as(self, field: pa.Field, values: pa.Array, place: Callable[[int], str]) -> pa.Array:
        def cast(ty: pa.DataType, problem: str, truncates: bool = False) -> pa.Array:
            how = pc.CastOptions(ty, allow_time_truncate=truncates)
            try:
                return values if values.type == ty else values.cast(options=how)
            except pa.ArrowException:
                row, _ = first_failure(values, lambda some: some.cast(options=how))
                raise DataError(
                    f'cannot read {place(row)}, column "{field.name}": {problem}'
                ) from None

        values = cast(
            _in_microseconds(field.with_type(values.type)).type,
            "it has a part of a microsecond\nhint: Drop that with truncate_nanoseconds=True.",
            self.options.truncate_nanoseconds,
        )
        return cast(field.type, "it does not fit the type that the column has in other files")


def _opened(path: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        pa.OSFile(path),
        buffer_size=1 << 18,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # as nanoseconds, Spark's 9999-12-31 wraps around
    )


def _named_ranges(file: pq.ParquetFile) -> dict[str, range]:
    """A named index of evenly spaced integers, for which pandas saves a note and no column."""
    schema, found = file.schema_arrow, {}
    # The note may be another program's, or have outlived the rows that it was about.
    with suppress(ValueError, TypeError, KeyError):
        for note in schema.pandas_metadata["index_columns"]:
            if isinstance(note, dict) and note["name"] not in (None, *schema.names):
                values = range(note["start"], note["stop"], note["step"])
                if len(values) == file.metadata.num_rows:
                    found[str(note["name"])] = values
    return found


def _groups(file: pq.ParquetFile) -> Iterator[pq.RowGroupMetaData]:
    return map(file.metadata.row_group, range(file.num_row_groups))


def _batch_rows(file: pq.ParquetFile) -> int:
    groups = _groups(file)
    row_bytes = max((it.total_byte_size // max(it.num_rows, 1) for it in groups), default=0)
    return int(min(_BATCH_BYTES // (row_bytes + 1) + 1, _MOST_BATCH_ROWS))


def _plain(ty: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(ty):
        return ty.value_type
    return pa.large_string() if ty == pa.string_view() else ty


def _decimals(field: pa.Field) -> int:
    """How many it is or holds."""
    inner = map(field.type.field, range(field.type.num_fields))
    return int(pa.types.is_decimal(field.type)) + sum(map(_decimals, inner))


def _in_microseconds(field: pa.Field) -> pa.Field:
    ty = field.type
    if getattr(ty, "unit", None) == "ns":
        if pa.types.is_timestamp(ty):
            return field.with_type(pa.timestamp("us", ty.tz))
        return field.with_type(pa.time64("us") if pa.types.is_time(ty) else pa.duration("us"))
    before = [ty.field(at) for at in range(ty.num_fields)]
    if (inner := list(map(_in_microseconds, before))) == before:
        return field
    if pa.types.is_map(ty):
        return field.with_type(pa.map_(*inner[0].type))
    return field.with_type(pa.struct(inner) if pa.types.is_struct(ty) else pa.list_(inner[0]))


def _place(path: str, before: int, row: int) -> str:
    return f'"{path}", row {before + row + 1}'
