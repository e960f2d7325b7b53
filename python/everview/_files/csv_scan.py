"""CSV files, in pieces that several threads split and convert."""

import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from everview._errors import PlanError
from everview._files.columns import Spelling
from everview._files.csv_dialect import Record, lines_of
from everview._files.csv_layout import Layout, layout_of
from everview._files.names import Names
from everview._files.reading import TEXT, Column, MisfitError
from everview._files.scan import Part, Request, Scan, batch_of
from everview._files.text import bad_line, opened_text

PIECE_CHARACTERS = 1 << 21
_MOST_THREADS = 8


@dataclass(frozen=True)
class _Piece:
    layout: Layout
    first_line: int
    text: str

    def records(self) -> Iterator[Record]:
        dialect, keeps_empty_text = self.layout.dialect, not self.layout.quoted_nulls
        for record in dialect.records(lines_of(self.text), self.first_line):
            is_quoted = bool(dialect.quote) and dialect.quote in record.text
            if not record.is_blank or (keeps_empty_text and is_quoted):
                yield record

    def line_of(self, row: int) -> int:
        return next(itertools.islice(self.records(), row, None)).line


class CsvScan(Scan):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        table = request.table
        found = [it for path in request.paths if (it := layout_of(path, self.options, table))]
        aligned = self._aligned([(it.dialect.path, it.names) for it in found])
        self._layouts = [replace(it, names=names) for it, names in zip(found, aligned, strict=True)]
        names = list(dict.fromkeys(itertools.chain(*aligned))) or list(self.options.columns or [])
        self._declare(self._given_types(names))
        delimiters = {layout.dialect.delimiter for layout in found}
        self._is_mixed = ";" in delimiters and len(delimiters) > 1 and not self.options.decimal
        spelling = Spelling(
            self.options, ";" if ";" in delimiters else min(delimiters, default=",")
        )
        self._by_name = {
            name: self._column(name, spelling) for name in names if self._is_wanted(name)
        }

    def _given_types(self, names: list[str]) -> dict[str, str]:
        types = self.options.types
        if isinstance(types, list):
            if len(types) > len(names):
                raise PlanError(f"{len(types)} types are given for {len(names)} columns")
            types = dict(zip(names, types, strict=False))
        known, result = Names(names), {}
        for name, ty in ((self.options.columns or {}) | types).items():
            if (found := known.find(name)) is None:
                raise PlanError(
                    f'"{self.request.paths[0]}" has no column "{name}" to give a type to'
                    f"\nhint: It has {', '.join(names[:20])}."
                )
            result[found] = ty
        return result

    def _column(self, name: str, spelling: Spelling) -> Column:
        field, is_inferred = self._known_type(name)
        if field is not None:
            return spelling.column_of(field.type, exact=is_inferred)
        return Column([TEXT]) if self.options.all_varchar else spelling.any_column()

    def _columns(self) -> Iterable[Column]:
        return self._by_name.values()

    def _fields(self) -> list[pa.Field]:
        return [pa.field(name, column.reading.type) for name, column in self._by_name.items()]

    def _parts(self) -> Generator[Part]:
        pieces = self._pieces()
        # The first is read alone: it rules out most readings, and is often all there is.
        yield from map(self._part, itertools.islice(pieces, 1))
        threads, pending = min(pa.cpu_count(), _MOST_THREADS), deque[Future[Part]]()
        with ThreadPoolExecutor(threads, "everview-csv") as pool:
            for piece in pieces:
                pending.append(pool.submit(self._part, piece))
                if len(pending) > threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _pieces(self) -> Iterator[_Piece]:
        for layout in self._layouts:
            with opened_text(layout.dialect.path, self.options) as file:
                for _ in range(layout.first_line - 1):
                    file.readline()
                for line, text in layout.dialect.pieces(file, layout.first_line, PIECE_CHARACTERS):
                    yield _Piece(layout, line, text)

    def _part(self, piece: _Piece) -> Part:
        layout, path = piece.layout, piece.layout.dialect.path
        fields = self._split(piece)
        rows, arrays = len(fields[0]), []
        texts = {name: fields[at] for name, at in zip(layout.names, layout.positions, strict=True)}
        for name, column in self._by_name.items():
            values = texts.get(name, pa.nulls(rows, pa.string()))
            if name in texts and not self.options.empty_is_null:
                values = values.fill_null("")
            if markers := self.options.null_values:
                values = pc.if_else(pc.is_in(values, pa.array(markers)), None, values)
            try:
                arrays.append(column.convert(values))
                if self._is_mixed:
                    _check_mark(values, column, layout.dialect.delimiter)
            except MisfitError as misfit:
                line = piece.line_of(misfit.row)
                raise bad_line(path, line, misfit.problem, misfit.hint, name) from None
        batch = batch_of(self._fields(), arrays, rows)
        return Part(path, batch, lambda row: f'"{path}", line {piece.line_of(row)}')

    def _split(self, piece: _Piece) -> list[pa.Array]:
        """The fields by position, without blank rows."""
        layout = piece.layout
        unnamed = sorted(set(range(layout.width)) - set(layout.positions))
        fields = layout.dialect.split(piece.text, layout.width, layout.quoted_nulls)
        if fields is not None and all(fields[at].null_count == len(fields[at]) for at in unnamed):
            filled = _without_blank_rows(fields)
            # Only the slow way tells whether the spaces of a blank row were in quotes.
            if _values_in(filled) == _values_in(fields) or layout.dialect.quote not in piece.text:
                return filled
        rows = [self._cells(record, layout, unnamed) for record in piece.records()]
        columns = zip(*rows, strict=True) if rows else [()] * layout.width
        return [pa.array(cells, pa.string()) for cells in columns]

    def _cells(self, record: Record, layout: Layout, unnamed: list[int]) -> list[str | None]:
        fields, width, path = record.fields, layout.width, layout.dialect.path
        needed = layout.positions[-1] + 1
        if len(fields) < needed and not self.options.null_padding:
            problem = f"it has {len(fields)} of {needed} fields"
            hint = "With null_padding=True, the missing ones are NULL."
            raise bad_line(path, record.line, problem, hint)
        for at in itertools.chain(unnamed, range(width, len(fields))):
            if at < len(fields) and fields[at].strip():
                problem = f"field {at + 1}, {fields[at][:60]!r}, belongs to no column"
                hint = (
                    f"Quote a value that holds {layout.dialect.delimiter!r}. "
                    "If the header or the delimiter was mistaken, give skip= or delimiter=."
                )
                raise bad_line(path, record.line, problem, hint)
        cells = [field or None for field in fields]
        if not layout.quoted_nulls and None in cells:
            for at, is_quoted in enumerate(layout.dialect.quoted_empties(record)):
                cells[at] = "" if is_quoted else cells[at]
        padding = next(iter(self.options.null_values), None)
        return cells[:width] + [padding] * (width - len(cells))


def _check_mark(texts: pa.Array, column: Column, delimiter: str) -> None:
    """A file with another delimiter was saved in another locale, so it cannot settle 1.234."""
    if column.reading.convention == ("decimal", "." if delimiter == ";" else ","):
        in_doubt = pc.match_substring_regex(texts, r"^\D*[1-9]\d{0,2}[.,]\d{3}[\s)-]*$")
        if (row := pc.index(in_doubt, True).as_py()) >= 0:
            raise MisfitError(
                row,
                texts[row].as_py(),
                "may have a decimal mark or a thousands separator",
                "The files have different delimiters. Read each alone, or give decimal=.",
            )


def _without_blank_rows(fields: list[pa.Array]) -> list[pa.Array]:
    is_filled = pa.scalar(False)
    for texts in fields:
        has_text = pc.invert(pc.utf8_is_space(texts))  # an empty string was in quotes
        is_filled = pc.or_(is_filled, has_text.fill_null(False))
        if is_filled.false_count == 0:
            return fields
    return [texts.filter(is_filled) for texts in fields]


def _values_in(fields: list[pa.Array]) -> int:
    return sum(len(texts) - texts.null_count for texts in fields)
