"""Files of JSON objects: one on each line, or all in one array.

Python's `json` parses them. PyArrow's reader rounds long numbers, and fails on a field that changes
its kind.
"""

import itertools
import json
import re
from collections.abc import Generator, Iterable, Iterator
from typing import Any, TextIO

import pyarrow as pa

from everview._errors import LimitError, PlanError
from everview._files.columns import Spelling
from everview._files.json_values import Number, Shape
from everview._files.names import Names
from everview._files.options import Options
from everview._files.reading import Column, MisfitError
from everview._files.scan import Part, Request, Scan, batch_of
from everview._files.text import bad_line, not_text, opened_text

PIECE_CHARACTERS = 1 << 19
_MOST_COLUMNS = 2000
_SPACE = re.compile(r"\s*")

_Records = list[tuple[int, dict[str, Any]]]
"""Each with its line."""


class JsonScan(Scan):
    knows_columns = False

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if isinstance(self.options.types, list):
            raise PlanError("the types of JSON fields must be given by name")
        given = (self.options.columns or {}) | self.options.types
        self._declare(given)
        self._spelling = Spelling(self.options, None)
        self._declared_names, self._taken = Names(self.declared), Names(self.declared)
        self._name_of_key: dict[str, str] = {}
        self._shapes: dict[str, Shape] = {}
        for name in self.options.columns or []:
            self._add(name)

    def survey(self) -> None:
        super().survey()
        for name in self.options.types:  # those that no record has
            self._add(name)

    def _add(self, name: str) -> None:
        if name not in self._shapes and self._is_wanted(name):
            self._shapes[name] = Shape(self._spelling, *self._known_type(name))

    def _columns(self) -> Iterable[Column]:
        return [column for shape in self._shapes.values() for column in shape.columns()]

    def _fields(self) -> list[pa.Field]:
        return [shape.field(name) for name, shape in self._shapes.items()]

    def _parts(self) -> Generator[Part]:
        for path in self.request.paths:
            with opened_text(path, self.options) as file:
                for records in _Parser(path, file, self.options).pieces():
                    yield self._part(path, records)

    def _part(self, path: str, records: _Records) -> Part:
        objects = [each for _, each in records]
        keys_of: dict[str, list[str]] = {}
        for key in dict.fromkeys(itertools.chain.from_iterable(objects)):
            keys_of.setdefault(self._name(key, path), []).append(key)
        arrays = []
        for name, shape in self._shapes.items():
            try:
                arrays.append(shape.convert(_values(objects, keys_of.get(name, []))))
            except MisfitError as misfit:
                line = records[misfit.row][0]
                raise bad_line(path, line, misfit.problem, misfit.hint, name) from None
        batch = batch_of(self._fields(), arrays, len(objects))
        return Part(path, batch, lambda row: f'"{path}", line {records[row][0]}')

    def _name(self, key: str, path: str) -> str:
        if key in self._name_of_key:
            return self._name_of_key[key]
        if len(self._name_of_key) >= _MOST_COLUMNS + len(self.declared):
            raise LimitError(f'the records of "{path}" have more than {_MOST_COLUMNS} keys')
        name = self._declared_names.find(key) or self._taken.add(key or "column")
        if self.options.columns is None:
            self._add(name)
        return self._name_of_key.setdefault(key, name)


def _values(objects: list[dict[str, Any]], keys: list[str]) -> list[Any]:
    """What each object has under any of `keys`, which are spellings of one name."""
    values = [each.get(keys[0]) for each in objects] if keys else [None] * len(objects)
    for key, (row, each) in itertools.product(keys[1:], enumerate(objects)):
        if each.get(key) is not None:
            if values[row] is not None:
                raise MisfitError(row, key, "is a second key for this column")
            values[row] = each[key]
    return values


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        repeated = next(key for key, after in itertools.pairwise(keys) if key == after)
        raise ValueError(f'the key "{repeated}" is repeated')
    return result


class _Parser:
    """Reads one file's objects through a buffer that grows to hold the largest."""

    def __init__(self, path: str, file: TextIO, options: Options) -> None:
        self._path, self._file, self._options = path, file, options
        self._text, self._at, self._line = "", 0, 1
        self._decode = json.JSONDecoder(
            parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_object
        ).raw_decode

    def pieces(self) -> Iterator[_Records]:
        records: _Records = []
        size = 0
        in_array = self._take("[")
        while self._peek() not in ("", "]" if in_array else ""):
            line, (record, length) = self._line, self._record()
            records.append((line, record))
            if (size := size + length) >= PIECE_CHARACTERS:
                yield records
                records, size = [], 0
            if in_array and not self._take(","):
                break
        if in_array and (not self._take("]") or self._peek()):
            raise bad_line(self._path, self._line, "it is not one JSON array of objects")
        if records:
            yield records

    def _record(self) -> tuple[dict[str, Any], int]:
        while True:
            try:
                record, end = self._decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                is_cut = error.pos >= len(self._text) - len("-Infinity")
                if (is_cut or error.msg.startswith("Unterminated")) and self._read_more():
                    continue
                if "\0" in self._text[self._at : self._at + 2]:
                    raise not_text(self._path, self._line, self._options) from None
                line = self._line + self._text.count("\n", self._at, error.pos)
                problem = f"it is not JSON: {error.msg.lower().removesuffix(' at')}"
                where = f"line {line}, " if line > self._line else ""
                problem += f" at {where}character {error.colno}"
            except RecursionError:
                problem = "it is nested too deeply"
            except ValueError as error:
                problem = str(error)
            raise bad_line(self._path, self._line, problem)
        if not isinstance(record, dict):
            raise bad_line(self._path, self._line, "it is not a JSON object")
        length = end - self._at
        self._move_to(end)
        return record, length

    def _peek(self) -> str:
        """The next character but for space, or none at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move_to(space.end() if space else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, character: str) -> bool:
        is_next = self._peek() == character
        self._at += is_next
        return is_next

    def _move_to(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _read_more(self) -> bool:
        rest = self._text[self._at :]
        size = max(PIECE_CHARACTERS, len(rest))
        more = self._file.read(size) + self._file.readline(size)  # an array is often one line
        if more:
            self._text, self._at = rest + more, 0
        return bool(more)
