"""Many messages parsed together by Arrow, where that gives what one at a time would.

Whatever is in doubt gives None, and the caller then hands each message to the decoder.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from everview._connectors.events.changes import Row, Target
from everview._connectors.events.decoding import MISREADS, UNAVAILABLE, Decoder
from everview._connectors.events.values import Convert, Described, members_of
from everview._errors import DataError
from everview._type_notes import is_json


class Bulk(NamedTuple):
    """What some messages do in all: keys leave, and then rows arrive."""

    gone: list[Row]
    rows: pa.Table

    def write(self, target: Target) -> None:
        if self.gone:
            target.table.delete(self.gone)
        (target.table.upsert if target.key else target.table.insert)(self.rows)


class _Column(NamedTuple):
    field: pa.Field
    spelled: str
    parsed_as: pa.DataType | None
    """None if Arrow would not read its values as the decoder does."""
    convert: Convert | None


class _DoubtError(Exception):
    pass


def in_bulk(keys: Sequence[Any], values: Sequence[Any], decoder: Decoder) -> Bulk | None:
    """The net effect of messages, or None if they must be decoded one at a time."""
    try:
        return _in_bulk(keys, values, decoder)
    except (_DoubtError, DataError, pa.ArrowException, *MISREADS):
        return None


def _require(condition: object) -> None:
    if not condition:
        raise _DoubtError


def _in_bulk(keys: Sequence[Any], values: Sequence[Any], decoder: Decoder) -> Bulk:
    target = decoder.target
    payloads, schema = decoder.payloads(list(filter(None, values)))
    columns = _columns(decoder.sample(payloads), schema, decoder)
    row = pa.struct({it.spelled: it.parsed_as for it in columns if it.parsed_as is not None})
    text = b"\n".join(payloads)
    if decoder.is_debezium:
        _require(not any(each.encode() in text for each in UNAVAILABLE))
        key = [it.spelled for it in columns if it.field.name in target.key]
        event = pa.struct(
            {"op": pa.string(), "before": pa.struct(map(row.field, key)), "after": row}
        )
        events = _parsed(text, event, payloads)
        gives_row = _gives_row(events, key)
        rows = events.field("after")
    else:
        _require(b'"_weight"' not in text)
        rows = _parsed(text, row, payloads)
        gives_row = rows.is_valid()
    if gives_row.true_count == len(values):
        return Bulk([], _as_table(rows, columns, target, text))
    table = _as_table(rows.filter(gives_row), columns, target, text)
    flags = iter(gives_row.to_pylist())
    is_row = [bool(value) and next(flags) for value in values]
    return _with_deletes(table, is_row, lambda at: decoder.change(values[at], keys[at]), target)


def _parsed(text: bytes, ty: pa.StructType, payloads: list[bytes]) -> pa.StructArray:
    """A value for each payload. `text` has them on lines."""
    # `}` and `{` can meet only between documents, so no message runs on into the next.
    if set(map(itemgetter(0, -1), payloads)) == {tuple(b"{}")}:
        values = _documents(text, ty)
    else:  # braces of our own, which cost half as much again
        text = b'{"v":[%b]}' % b']}\n{"v":['.join(payloads)
        lists = _documents(text, pa.struct({"v": pa.list_(ty)})).field("v")
        _require(len(lists) == len(payloads) and lists.value_lengths().unique().to_pylist() == [1])
        values = lists.flatten()
    _require(len(values) == len(payloads))
    return values


def _documents(text: bytes, ty: pa.StructType) -> pa.StructArray:
    table = pyarrow.json.read_json(
        pa.BufferReader(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(pa.schema(ty), unexpected_field_behavior="ignore"),
    )
    table.validate(full=True)
    (batch,) = table.to_batches()
    return batch.to_struct_array()


def _gives_row(events: pa.StructArray, key: list[str]) -> pa.BooleanArray:
    """Which events just put their `after` in the table."""
    op, before, after = events.flatten()
    gives = pc.is_in(op, pa.array(["c", "r"]))
    if key:
        same = (pc.equal(before.field(name), after.field(name)) for name in key)
        keeps_key = pc.or_kleene(before.is_null(), functools.reduce(pc.and_, same))
        gives = pc.or_kleene(gives, pc.and_(pc.equal(op, "u"), keeps_key))
    return pc.and_(gives, after.is_valid()).fill_null(False)


def _with_deletes(
    rows: pa.Table, is_row: list[bool], decode: Callable[[int], Any], target: Target
) -> Bulk:
    """The other messages may only delete by key, which also undoes the rows before them."""
    last: dict[tuple[Any, ...], tuple[int, Row]] = {}
    for at in (at for at, flag in enumerate(is_row) if not flag):
        if change := decode(at):
            _require(change.old and not change.new and target.is_plain_key(change.old))
            last[tuple(change.old[name] for name in target.key)] = (at, change.old)
    if last:
        row_keys = zip(*(rows[name].to_pylist() for name in target.key), strict=True)
        places = zip(row_keys, itertools.compress(itertools.count(), is_row), strict=True)
        stays = [key not in last or last[key][0] < at for key, at in places]
        rows = rows.filter(pa.array(stays, pa.bool_()))
    return Bulk([key for _, key in last.values()], rows)


def _columns(sample: Row, schema: Described, decoder: Decoder) -> list[_Column]:
    """How to read each column, guessed from one row. A wrong guess makes the parser fail."""
    spelled, members = {name.lower(): name for name in sample}, members_of(schema)
    columns, types = [], pa.types
    for folded, field in decoder.target.fields.items():
        name, ty = spelled.get(folded, folded), field.type
        _, convert = decoder.columns(schema)[folded]
        value, is_encoded = sample.get(name), "name" in members.get(folded, {})
        is_moment = types.is_temporal(ty) and not types.is_interval(ty)
        is_number = types.is_decimal(ty) and decoder.spelling.decimals == "string"
        if convert is None or (not is_encoded and (is_number or _as_it_is(field) is not None)):
            columns.append(_Column(field, name, ty if is_number else _as_it_is(field), None))
        elif type(value) is int or (value is None and is_moment and _is_counted(ty, decoder)):
            columns.append(_Column(field, name, pa.int64(), convert))
        else:
            is_text = value is None or isinstance(value, str)
            parsed_as = pa.string() if is_text and not types.is_nested(ty) else None
            columns.append(_Column(field, name, parsed_as, None if is_moment else convert))
    return columns


def _is_counted(ty: pa.DataType, decoder: Decoder) -> bool:
    """Debezium gives a date or a time as a number, unless it has a zone."""
    return decoder.is_debezium and getattr(ty, "tz", None) is None


def _as_it_is(field: pa.Field) -> pa.DataType | None:
    """What Arrow reads the field as, if its values need no converting."""
    ty, types = field.type, pa.types
    if types.is_integer(ty) or types.is_boolean(ty) or (types.is_string(ty) and not is_json(field)):
        return ty
    if types.is_floating(ty):
        return pa.float64()
    if types.is_list(ty) and (item := _as_it_is(ty.value_field)) is not None:
        return pa.list_(item)
    return None


def _as_table(
    rows: pa.StructArray, columns: list[_Column], target: Target, text: bytes
) -> pa.Table:
    found = dict(zip((it.name for it in rows.type), rows.flatten(), strict=True))
    lowered = functools.cache(text.lower)
    arrays = {}
    for field, name, _, convert in columns:
        array = found.get(name)
        if array is None or array.null_count:
            # Arrow gives NULL too for a field in another case, and for an absent one, which should
            # take the column's default or the message's key.
            _require(field.name not in target.key and name.isascii() and name.isidentifier())
            quoted = f'"{name}"'.encode()
            if not (mentions := lowered().count(quoted.lower())):
                continue
            _require(array is not None and field.name not in target.with_defaults)
            _require(mentions == text.count(quoted))
        arrays[field.name] = array if convert is None else _converted(array, convert, field.type)
    given = map(pc.is_valid, arrays.values())
    _require(arrays and functools.reduce(pc.or_, given).true_count == len(rows))
    return pa.table(arrays)


def _converted(array: pa.Array, convert: Convert, ty: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(ty) and array.null_count < len(array):
        # Positive counts between two of one unit are of that unit too.
        ends = list(pc.min_max(array).as_py().values())
        meant = pa.array(map(convert, ends))
        for unit in ("ms", "us"):
            as_unit = pa.timestamp(unit, meant.type.tz)
            if ends[0] > 0 and pa.array(ends, as_unit).cast(meant.type, safe=False) == meant:
                return array.cast(as_unit)
    coded = array.dictionary_encode()
    return pa.array(map(convert, coded.dictionary.to_pylist())).take(coded.indices)
