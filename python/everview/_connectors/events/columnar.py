"""Plain JSON messages, parsed together by Arrow, where that gives what one at a time would."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from everview._connectors.events.changes import Target, parsed
from everview._connectors.events.values import is_json
from everview._errors import DataError


def as_columns(values: Sequence[bytes], target: Target) -> pa.Table | None:
    """A row for each message, or None if any needs the decoder."""
    # `}` and `{` can meet only between documents, so no message runs on into the next.
    text = b'{"v":[%b]}' % b']}\n{"v":['.join(values)
    try:
        first = parsed(values[0])
        if not isinstance(first, dict) or b'"_weight"' in text:
            return None
        spelled = {name.lower(): name for name in first}
        types = {spelled.get(name, name): _parsed_as(it) for name, it in target.fields.items()}
        wanted = pa.struct({name: ty for name, ty in types.items() if ty is not None})
        schema = pa.schema({"v": pa.list_(wanted)})
        messages = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )["v"]
        messages.validate(full=True)
    except (DataError, pa.ArrowException, UnicodeError):
        return None
    if (
        len(messages) != len(values)
        or pc.any(pc.not_equal(pc.list_value_length(messages), 1)).as_py()
    ):
        return None
    found = dict(zip((it.name for it in wanted), pc.list_flatten(messages).flatten(), strict=True))
    lowered = functools.cache(text.lower)
    columns = {}
    for name, field in zip(types, target.fields.values(), strict=True):
        column = found.get(name)
        if column is None or column.null_count:
            # Arrow gives NULL too for a field in another case, and for an absent one, which should
            # take the column's default or the message's key.
            if field.name in target.key or not (name.isascii() and name.isidentifier()):
                return None
            quoted = f'"{name}"'.encode()
            if not (mentions := lowered().count(quoted.lower())):
                continue
            if (
                column is None
                or field.name in target.with_defaults
                or mentions > text.count(quoted)
            ):
                return None
        columns[field.name] = column
    given = [pc.is_valid(column) for column in columns.values()]
    return pa.table(columns) if given and pc.all(functools.reduce(pc.or_, given)).as_py() else None


def _parsed_as(field: pa.Field) -> pa.DataType | None:
    """None for a column whose values Arrow would not read as the decoder does."""
    ty, types = field.type, pa.types
    if types.is_integer(ty) or types.is_boolean(ty) or types.is_decimal(ty):
        return ty
    if types.is_floating(ty):
        return pa.float64()
    if (types.is_string(ty) and not is_json(field)) or types.is_temporal(ty):
        return pa.string()
    if types.is_list(ty) and (item := _parsed_as(ty.value_field)) is not None:
        return pa.list_(item)
    return None
