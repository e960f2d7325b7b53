"""What the formats share: several files as one stream, under the names of a table."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from everview._errors import ConstraintError, DataError, Error, PlanError
from everview._everview import Function, table_schema
from everview._files.casts import failure_in_sql
from everview._files.names import Names
from everview._files.options import Options
from everview._files.reading import Column

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    """What to read."""

    paths: list[str]
    options: Options
    table: pa.Schema | None = None
    """The columns that the rows are for."""
    by_position: bool = False
    """Whether columns with other names go to those of `table` in order, as with `COPY`."""
    wanted: pa.Schema | None = None
    """The only columns to give, in lowercase, with the types that an earlier scan found."""
    share: tuple[int, int] | None = None
    """A reader's rank and the number of readers, if it is to give only its part. For Parquet."""


@dataclass(frozen=True)
class Part:
    """Some consecutive rows of one file."""

    path: str
    rows: pa.RecordBatch
    place: Callable[[int], str]
    """Says where one of them is."""


class _RevisedError(Exception):
    """Rows that have been given were read in a way that later ones ruled out."""


class Scan(ABC):
    """Reads the files of a request, as often as it takes to know how."""

    knows_columns = True
    """Whether it can name them before it has read the rows."""

    def __init__(self, request: Request) -> None:
        self.request, self.options = request, request.options
        self._conventions: dict[str, object] = {}
        self.declared: dict[str, pa.Field] = {field.name: field for field in request.table or []}
        """The columns whose types are given."""
        self._table_names = Names(self.declared)
        self._wanted = {field.name: field for field in request.wanted or []}

    @abstractmethod
    def _parts(self) -> Generator[Part]:
        """All rows, read as well as is known by then."""

    @abstractmethod
    def _fields(self) -> list[pa.Field]:
        """The columns, as far as is known."""

    def _columns(self) -> Iterable[Column]:
        """Those that are read from text."""
        return ()

    def schema(self) -> pa.Schema:
        fields = self._fields()
        if self._filename is not None and self._is_wanted(self._filename):
            if Names(field.name for field in fields).find(self._filename):
                raise PlanError(
                    f'the file has a column "{self._filename}"\n'
                    'hint: Give the new one another name, as in filename="source".'
                )
            fields = [*fields, pa.field(self._filename, pa.string())]
        return pa.schema(fields)

    def survey(self) -> None:
        """Reads until every column has a reading that fits all of it and is beyond doubt."""
        while True:
            for _ in self._pass():
                pass
            if not self._is_revised() and not self._settle_doubts():
                return

    def settled(self) -> dict[str, object]:
        """After a survey, the options that a scan of fewer columns needs to read them alike."""
        shown = self._shown()
        agreed = {option: values[0] for option, values in shown.items() if len(values) == 1}
        settled = (agreed | self._conventions).items()
        return {name: value for name, value in settled if getattr(self.options, name) is None}

    def reader(self) -> pa.RecordBatchReader:
        """The rows, for one who cannot start again."""

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                yield from self._batches(self._pass(), schema)
            except _RevisedError:
                raise self._changed() from None

        self.survey()
        schema = self.schema()
        return pa.RecordBatchReader.from_batches(schema, batches())

    def load(self, consume: Callable[[pa.RecordBatchReader], T]) -> T:
        """Gives `consume` the rows. It must do nothing if its stream fails.

        The first rows nearly always show how to read the rest, so one pass is tried first.
        """
        try:
            return self._offer(consume)
        except _RevisedError:
            self.survey()
        try:
            return self._offer(consume)
        except _RevisedError:
            raise self._changed() from None

    def _place_of(self, row: int) -> str:
        with closing(self._pass()) as parts:
            for part in parts:
                if row < len(part.rows):
                    return part.place(row)
                row -= len(part.rows)
        raise self._changed()

    def _placed(self, error: Error) -> Error:
        """What the engine said of the stream, with the file and line of any row that it names."""
        message, newline, rest = str(error).partition("\n")
        if row := re.search(r"\(row (\d+)\)$|^detail: Row (\d+) ", str(error), re.MULTILINE):
            place = self._place_of(int(row[1] or row[2]) - 1)
            message = message.removesuffix(f" {row[0]}")
        else:
            more = len(self.request.paths) - 1
            place = f'"{self.request.paths[0]}"' + (f" and {more} more" if more else "")
        return type(error)(f"{message}, reading {place}{newline}{rest}")

    def _offer(self, consume: Callable[[pa.RecordBatchReader], T]) -> T:
        raised: list[BaseException] = []

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                yield from self._batches(itertools.chain(first, parts), schema)
            except (Exception, KeyboardInterrupt) as error:
                raised.append(error)
                raise

        with closing(self._pass()) as parts:
            first = list(itertools.islice(parts, 1))
            schema = self.schema()
            try:
                return consume(pa.RecordBatchReader.from_batches(schema, batches()))
            except (DataError, ConstraintError) as error:
                refusal = error
        # An Arrow stream passes on only the text of what it raised.
        raise raised[0] if raised else self._placed(refusal)

    def _pass(self) -> Generator[Part]:
        for column in self._columns():
            column.begin()
        return self._parts()

    def _batches(self, parts: Iterable[Part], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for part in parts:
            rows = part.rows
            if self._filename is not None and self._is_wanted(self._filename):
                rows = rows.append_column(self._filename, pa.repeat(part.path, len(rows)))
            if not rows.schema.equals(schema, check_metadata=True) or self._is_revised():
                raise _RevisedError
            if self._in_doubt():
                raise _RevisedError
            self._check_casts(part)
            yield rows

    def _check_casts(self, part: Part) -> None:
        """`COPY` casts some columns once all rows are read, when their places are forgotten."""
        for field in self.request.table or []:
            name, given = field.name, self._wanted.get(field.name.lower())
            if given is None or name not in part.rows.schema.names:
                continue
            if Function.type_name(given) == Function.type_name(field):
                continue
            if failure := failure_in_sql(part.rows[name], field):
                problem = str(failure[1]).partition("\n")[0]
                raise DataError(f'cannot read {part.place(failure[0])}, column "{name}": {problem}')

    def _is_revised(self) -> bool:
        return any(column.is_revised() for column in self._columns())

    def _in_doubt(self) -> list[Column]:
        settled = set(self._conventions.items())

        def is_open(column: Column) -> bool:
            reading = column.reading
            return reading.doubt is not None and reading.convention not in settled

        return [column for column in self._columns() if is_open(column)]

    def _shown(self) -> dict[str, list[object]]:
        """For each option, the values that some column proves."""
        readings, shown = [column.reading for column in self._columns()], dict[str, list[object]]()
        for option, value in {it.convention for it in readings if it.convention and not it.doubt}:
            shown.setdefault(option, []).append(value)
        return shown

    def _settle_doubts(self) -> bool:
        """Reads columns that are in doubt as the others are written. Tells if there were any."""
        shown, in_doubt = self._shown(), self._in_doubt()
        for column in in_doubt:
            if (doubt := column.reading.doubt) is None:
                continue
            values = shown.get(doubt.option, [doubt.usual])
            if len(values) == 1 and values[0] is not None:
                self._conventions[doubt.option] = values[0]
                column.settle((doubt.option, values[0]))
            else:
                column.refuse(doubt)
        return bool(in_doubt)

    def _changed(self) -> DataError:
        return DataError(f'"{self.request.paths[0]}" changed while it was being read')

    @property
    def _filename(self) -> str | None:
        return "filename" if self.options.filename is True else self.options.filename or None

    def _is_wanted(self, name: str) -> bool:
        return self.request.wanted is None or name.lower() in self._wanted

    def _declare(self, types: dict[str, str]) -> None:
        self.declared |= {field.name: field for field in table_schema(list(types.items()))}

    def _known_type(self, name: str) -> tuple[pa.Field | None, bool]:
        """The column's field if it is known, and whether it was inferred."""
        if name in self.declared:
            return self.declared[name], False
        return self._wanted.get(name.lower()), True

    def _aligned(self, headers: Sequence[tuple[str, list[str]]]) -> list[list[str]]:
        """The names in each file, spelled as the table or else the first file spells them."""
        known, result = Names(), list[list[str]]()
        for path, names in headers:
            names = known.respelled(self._for_table(path, names))
            if result and set(names) != set(result[0]) and not self.options.union_by_name:
                odd = next(
                    name for name in names + result[0] if (name in names) != (name in result[0])
                )
                raise DataError(
                    f'only one of "{headers[0][0]}" and "{path}" has a column "{odd}"\n'
                    "hint: With union_by_name=True, a column is NULL where a file lacks it."
                )
            for name in names:
                if name not in known:
                    known.add(name)
            result.append(names)
        return result

    def _for_table(self, path: str, names: list[str]) -> list[str]:
        if self.request.table is None:
            return names
        names, wanted = self._table_names.respelled(names), self.request.table.names
        strange = [name for name in names if name not in wanted]
        if not strange or not self.request.by_position:
            return names
        if len(names) != len(wanted):
            problem = f"it has {len(names)} columns for {len(wanted)}"
        elif any(name in wanted and name != own for name, own in zip(names, wanted, strict=True)):
            problem = "its columns are in another order"
        else:
            return list(wanted)
        raise DataError(
            f'cannot copy from "{path}": {problem}, and "{strange[0]}" is not one of the table\'s'
        )


def batch_of(fields: Sequence[pa.Field], arrays: Sequence[pa.Array], rows: int) -> pa.RecordBatch:
    """A batch of so many rows, even without columns. Each field takes the type of its array."""
    if not arrays:
        return pa.record_batch([pa.nulls(rows)], names=["none"]).select([])
    typed = [field.with_type(array.type) for field, array in zip(fields, arrays, strict=True)]
    return pa.record_batch(list(arrays), schema=pa.schema(typed))
