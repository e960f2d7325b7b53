"""Plain JSON messages and Debezium's events, as changes to one table."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from everview._connectors.events.changes import Change, Row, Target, parsed
from everview._connectors.events.values import Convert, Described, Spelling, converter, members_of
from everview._connectors.intake import refusals
from everview._errors import DataError

if TYPE_CHECKING:
    from everview._table import Table

_MARK = "__debezium_unavailable_value"
UNAVAILABLE = (_MARK, base64.b64encode(_MARK.encode()).decode())
"""What stands for a large value that an update left alone, in text and in binary columns."""
_PLACEHOLDERS = (*UNAVAILABLE, [_MARK])
MISREADS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError)


def unwrapped(message: Any) -> tuple[Any, Described]:
    """The payload and the schema of what may be in Kafka Connect's envelope."""
    if isinstance(message, dict) and "payload" in message:
        schema = message.get("schema")
        if message.keys() == {"schema", "payload"} and (
            schema is None or "type" in _object(schema)
        ):
            return message["payload"], schema or {}
    return message, {}


def row_schema(envelope: Described) -> Described:
    """The part of an event's schema that describes its rows."""
    members = members_of(envelope)
    return members.get("after") or members.get("before", {})


def _object(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


class Decoder:
    """Fields match columns in any case. Those that the table has no column for are left out."""

    def __init__(self, target: Target, format: str, spelling: Spelling) -> None:
        self.target, self.spelling = target, spelling
        self.is_debezium = format == "debezium"
        self._preamble = b""
        self._schema: Described = {}
        self._recent: list[tuple[Described, dict[str, tuple[str, Convert | None]]]] = []

    def change(self, value: Any, key: bytes | None = None) -> Change | None:
        """What a message does, if anything. `value` is JSON text, a dict, or None."""
        try:
            message, schema = self._opened(value)
            if message is None:
                return self._tombstone(key)
            if not isinstance(message, dict):
                raise DataError("the message is not a JSON object")
            if self.is_debezium:
                return self._event(message, schema, key)
            return self._plain(message, schema, key)
        except MISREADS as error:  # such as from a schema that is no schema
            raise DataError(f"the message is malformed: {type(error).__name__}: {error}") from None

    def payloads(self, values: list[bytes]) -> tuple[list[bytes], Described]:
        """Messages without their envelopes if all have the same one, and their rows' schema."""
        if not self._opened(values[0])[1]:
            return values, {}
        preamble, size = self._preamble, len(self._preamble)
        inner = [it[size:-1] for it in values if it.startswith(preamble) and it.endswith(b"}")]
        if not preamble or len(inner) < len(values):
            raise DataError("the messages have several schemas")
        return inner, self._schema

    def sample(self, payloads: list[bytes]) -> Row:
        """The fields of the first row, as they are."""
        for message in map(parsed, payloads):
            if row := _object(message.get("after") if self.is_debezium else message):
                return dict(row)
        return {}

    def _opened(self, value: Any) -> tuple[Any, Described]:
        """The payload, and the schema of its rows.

        A schema is most of a message and rarely changes, so its text is not parsed again.
        """
        if isinstance(value, bytes) and self._preamble and value.startswith(self._preamble):
            with suppress(DataError):
                if value.endswith(b"}"):
                    return parsed(value[len(self._preamble) : -1]), self._schema
        payload, schema = unwrapped(parsed(value) if isinstance(value, (str, bytes)) else value)
        if schema:
            schema = row_schema(schema) if self.is_debezium else schema
            if isinstance(value, bytes):
                self._note_preamble(value, schema)
        return payload, schema

    def _note_preamble(self, value: bytes, schema: Described) -> None:
        preamble = b"".join(value.partition(b'"payload":')[:2])
        with suppress(DataError):
            if unwrapped(parsed(preamble + b"0}"))[1]:
                self._preamble, self._schema = preamble, schema

    def _tombstone(self, key: bytes | None) -> Change | None:
        row = self._message_key(key)
        if self.target.key and all(name in row for name in self.target.key):
            return Change(old=self.target.key_of(row))
        if self.is_debezium:
            return None  # it only repeats the delete before it
        raise DataError("a tombstone needs a table with a primary key, and a key that matches it")

    def _plain(self, message: Mapping[str, Any], schema: Described, key: bytes | None) -> Change:
        row = self._row(message, schema)
        if any(name not in row for name in self.target.key):
            row = self._message_key(key) | row
        if "_weight" in message and "_weight" not in self.target.fields:
            return Change(new=row | {"_weight": message["_weight"]}, verb="apply")
        self.target.key_of(row)
        return Change(new=row)

    def _event(
        self, event: Mapping[str, Any], schema: Described, key: bytes | None
    ) -> Change | None:
        if "op" not in event and isinstance(event.get("payload"), dict):
            event = event["payload"]
        op, before, after = (
            event.get("op"),
            _object(event.get("before")),
            _object(event.get("after")),
        )
        if op == "t":
            return Change(verb="truncate")
        if op == "m":
            return None
        if op not in ("c", "r", "u", "d"):
            found = 'has no "op"' if op is None else f"has the unknown op {op!r}"
            raise DataError(f"the message {found}, so it is no change event")
        if op != "d" and not after:
            raise DataError(f'the event has op "{op}" but no "after"')
        if op in ("c", "r"):
            new = self._row(after, schema)
            self.target.key_of(new)
            return Change(new=new)
        old = self._old(before, schema)
        if op == "d":
            return Change(old=old or self.target.key_of(self._message_key(key)))
        # The placeholder goes before conversion, since a binary column would decode it.
        given = {name: it for name, it in after.items() if it not in _PLACEHOLDERS}
        new = self._row(given, schema)
        lacking = [name.lower() for name in after.keys() - given.keys()]
        unchanged = tuple(self.target.fields[it].name for it in lacking if it in self.target.fields)
        if old and not self.target.key:
            return Change(old, new | {name: old[name] for name in unchanged})
        self.target.key_of(new)
        return Change(old, new, unchanged=unchanged)

    def _old(self, before: Mapping[str, Any], schema: Described) -> Row | None:
        """The key or, if the table has none, the whole row. Other fields may hold dummies."""
        needed = [name.lower() for name in self.target.key] or list(self.target.fields)
        given = {name: it for name, it in before.items() if name.lower() in needed}
        if self.target.key:
            is_whole = len(given) == len(needed) and None not in given.values()
            return self._row(given, schema) if is_whole else None
        if len(given) < len(needed):
            raise DataError(
                'a table with no primary key needs the whole old row in "before"\n'
                "hint: Give the table a primary key."
            )
        return self._row(given, schema)

    def _message_key(self, key: bytes | None) -> Row:
        """The columns of the primary key that a message's key gives."""
        names = self.target.key
        if key is None or not names:
            return {}
        try:
            value, schema = unwrapped(parsed(key))
        except DataError:
            value, schema = key.decode(), {}
        if isinstance(value, dict):
            wanted = [name.lower() for name in names]
            given = {name: it for name, it in value.items() if name.lower() in wanted}
            return self._row(given, schema) if given else {}
        if len(names) > 1:
            return {}
        if self.target.schema.field(names[0]).type == "string" and not isinstance(value, str):
            value = key.decode()
        return self._row({names[0]: value}, {})

    def _row(self, values: Mapping[str, Any], schema: Described) -> Row:
        columns, row = self.columns(schema), {}
        for name, value in values.items():
            if column := columns.get(name) or columns.get(name.lower()):
                name, convert = column
                try:
                    row[name] = value if value is None or convert is None else convert(value)
                except (DataError, *MISREADS) as error:
                    raise DataError(f'column "{name}": {error}') from None
        if not row:
            raise DataError(f'no field is a column of table "{self.target.table.name}"')
        return row

    def columns(self, schema: Described) -> dict[str, tuple[str, Convert | None]]:
        """Each column's name and converter, under its name as it is and in lowercase."""
        for known, columns in self._recent:
            if known is schema or known == schema:
                return columns
        members, columns = members_of(schema), {}
        for folded, field in self.target.fields.items():
            described = members.get(folded, {})
            convert = converter(field, described, self.spelling, self.is_debezium or bool(schema))
            columns[folded] = columns[field.name] = (field.name, convert)
        self._recent = [(schema, columns), *self._recent[:3]]
        return columns


def apply_events(table: Table, events: Any, spelling: Spelling) -> int:
    """Applies Debezium's events in order, all or none."""
    if isinstance(events, str | bytes):
        events = _documents(events)
    elif isinstance(events, Mapping):
        events = [dict(events)]
    elif not isinstance(events, Iterable):
        raise DataError(f"events are dicts or JSON text, not a {type(events).__name__}")
    listed = list(events)
    return table._sessions.outliving_workers(lambda: _apply(table, listed, spelling))


def _apply(table: Table, events: list[Any], spelling: Spelling) -> int:
    with table._sessions.transaction():
        target = Target(table)
        decoder = Decoder(target, "debezium", spelling)
        numbers, changes, affected = [], [], []
        for number, event in enumerate(events, 1):
            try:
                if change := decoder.change(event):
                    numbers.append(number)
                    changes.append(change)
            except DataError as error:
                raise DataError(f"event {number}: {error}") from None

        def write(start: int, end: int) -> None:
            affected.append(target.write(changes[start:end]))

        for index, refusal in refusals(table._sessions, len(changes), write):
            raise type(refusal)(f"event {numbers[index]}: {refusal}")
        return sum(affected)


def _documents(text: str | bytes) -> list[Any]:
    """The events in one JSON value, in an array, or on lines."""
    try:
        whole = parsed(text)
    except DataError:
        lines = text.split("\n") if isinstance(text, str) else text.split(b"\n")
        return [line for line in lines if line.strip()]
    return whole if isinstance(whole, list) else [whole]
