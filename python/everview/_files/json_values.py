"""Parsed JSON as Arrow arrays. Numbers stay text until their column's type is known."""

from __future__ import annotations

import bisect
import itertools
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from everview._files.columns import Spelling
from everview._files.names import Names
from everview._files.reading import Column, MisfitError
from everview._type_notes import is_json, noted_field

# Objects with more keys are keyed by data, and a struct of them would be nearly all NULL.
_MOST_STRUCT_FIELDS = 200
_MOST_LEVELS = 16
_NOT_FINITE = {"NaN", "Infinity", "-Infinity"}


class Number(str):
    """A number as it was written."""

    __slots__ = ()


class Shape:
    """What is known so far of the values at one place in the records.

    Without a `field`, values of several kinds make it JSON.
    """

    def __init__(
        self, spelling: Spelling, field: pa.Field | None, exact: bool, level: int = 0
    ) -> None:
        self._spelling, self._given, self._exact, self._level = spelling, field, exact, level
        self._kind: type | None = None
        self._has_words = False
        self._column: Column | None = None
        self._inner: dict[str, Shape] = {}
        self._is_json = field is not None and is_json(field)
        if field is None or self._is_json:
            return
        if pa.types.is_map(field.type):
            self._kind, inner = dict, [field.type.key_field, field.type.item_field]
        elif pa.types.is_struct(field.type):
            self._kind, inner = dict, list(field.type)
        elif pa.types.is_list(field.type) or pa.types.is_large_list(field.type):
            self._kind, inner = list, [field.type.value_field.with_name("item")]
        else:
            self._column, inner = spelling.column_of(field.type, exact), []
        self._inner = {each.name: Shape(spelling, each, exact) for each in inner}

    def columns(self) -> Iterator[Column]:
        if self._column is not None:
            yield self._column
        for shape in self._inner.values():
            yield from shape.columns()

    def field(self, name: str) -> pa.Field:
        if self._is_json or (self._kind is dict and not self._inner):
            return noted_field(name, "json")
        inner = [shape.field(key) for key, shape in self._inner.items()]
        if self._is_map:
            return pa.field(name, pa.map_(inner[0].type, inner[1]))
        if inner:
            return pa.field(name, pa.struct(inner) if self._kind is dict else pa.list_(inner[0]))
        return pa.field(name, pa.string() if self._column is None else self._column.reading.type)

    def convert(self, values: list[Any]) -> pa.Array:
        kinds = set(map(type, values)) - {type(None)}
        if self._given is None:
            self._learn(kinds, values)
        if self._is_json or (self._kind is dict and not self._inner):
            return _texts([None if it is None else _dumped(it) for it in values])
        if not self._inner:
            if kinds - {str, Number}:
                values = [it if it is None or isinstance(it, str) else _dumped(it) for it in values]
            return _texts(values) if self._column is None else self._column.convert(_texts(values))
        if kinds - {self._kind}:
            row = next(
                at for at, it in enumerate(values) if type(it) not in (self._kind, type(None))
            )
            wanted = "an object" if self._kind is dict else "an array"
            raise MisfitError(row, _dumped(values[row]), f"is not {wanted}")
        missing = pa.array([value is None for value in values], pa.bool_())
        if self._kind is dict and not self._is_map:
            return self._structs([value or {} for value in values], missing)
        return self._collections([value or () for value in values], missing)

    @property
    def _is_map(self) -> bool:
        return self._given is not None and pa.types.is_map(self._given.type)

    def _learn(self, kinds: set[type], values: list[Any]) -> None:
        if self._is_json or not kinds:
            return
        if str in kinds and not self._has_words:
            self._has_words = any(type(it) is str and it not in _NOT_FINITE for it in values)
        # JSON has no number for these, so among numbers they are written as strings.
        if not self._has_words and {*kinds, self._kind} - {None} == {str, Number}:
            kinds, self._kind = {Number}, Number if self._kind is Number else None
        if self._kind is None:
            self._kind = next(iter(kinds))
            if self._kind is Number:
                self._column = self._spelling.json_numbers()
            elif self._kind is str:
                self._column = self._spelling.json_strings()
            elif self._kind is bool:
                self._column = self._spelling.column_of(pa.bool_(), exact=True)
        keys = dict.fromkeys(["item"] if self._kind is list else self._inner)
        if kinds == {dict}:
            keys |= dict.fromkeys(itertools.chain.from_iterable(filter(None, values)))
        is_struct_like = (
            len({key.lower() for key in keys if key}) == len(keys) <= _MOST_STRUCT_FIELDS
        )
        if kinds != {self._kind} or not is_struct_like or self._level >= _MOST_LEVELS:
            self._is_json, self._column, self._inner = True, None, {}
            return
        for key in keys:
            if key not in self._inner:
                self._inner[key] = Shape(self._spelling, None, True, self._level + 1)

    def _structs(self, objects: list[dict[str, Any]], missing: pa.Array) -> pa.Array:
        if set().union(*objects) - self._inner.keys():
            names = Names(self._inner)
            for row, each in enumerate(objects):
                objects[row] = dict(zip(names.respelled(list(each)), each.values(), strict=True))
                if strange := objects[row].keys() - self._inner.keys():
                    raise MisfitError(row, min(strange), "is not one of its fields")
        arrays = [
            shape.convert([it.get(key) for it in objects]) for key, shape in self._inner.items()
        ]
        return pa.StructArray.from_arrays(arrays, fields=list(self.field("").type), mask=missing)

    def _collections(self, collections: list[Any], missing: pa.Array) -> pa.Array:
        offsets = [0, *itertools.accumulate(map(len, collections))]
        items = [[item for each in collections for item in each]]
        if self._is_map:
            items.append([each[key] for each in collections for key in each])
        try:
            arrays = [it.convert(own) for it, own in zip(self._inner.values(), items, strict=True)]
        except MisfitError as misfit:
            misfit.row = bisect.bisect_right(offsets, misfit.row) - 1
            raise
        is_null = pa.concat_arrays([missing, pa.array([False])])
        starts = pc.if_else(is_null, None, pa.array(offsets, pa.int32()))  # NULL for a NULL
        kind = pa.MapArray if self._is_map else pa.ListArray
        return kind.from_arrays(starts, *arrays, type=self.field("").type)


def _texts(values: list[str | None]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except UnicodeEncodeError as error:
        row = values.index(error.object)
        raise MisfitError(row, error.object, "holds half of a character") from None


def _dumped(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dumped(key)}:{_dumped(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_dumped, value)) + "]"
    return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)
