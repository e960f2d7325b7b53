"""The messages of PostgreSQL's logical replication protocol, version 1, with values as text."""

import struct
from enum import Enum
from typing import NamedTuple, TypeAlias

from everview._errors import DataError


class Toast(Enum):
    UNCHANGED = "unchanged"
    """A large value that an update left alone, and that the server therefore does not send."""


Values: TypeAlias = list[str | None | Toast]


class Begin(NamedTuple):
    """A transaction starts. The server sends only those that have committed, in that order."""


class Commit(NamedTuple):
    end: int
    """The place in the server's log after it."""


class Relation(NamedTuple):
    """The layout of a table's rows in the messages that follow."""

    oid: int
    columns: list[tuple[str, int, int]]
    """The name, type and type modifier of each."""
    identity: frozenset[str]
    """The columns that an old row has values for."""


class Change(NamedTuple):
    """An insert has no `old` and a delete no `new`. An update may lack `old` if its key stays."""

    oid: int
    old: Values | None
    new: Values | None
    is_insert: bool = False


class Truncate(NamedTuple):
    oids: frozenset[int]


Message: TypeAlias = Begin | Commit | Relation | Change | Truncate

_COUNT = struct.Struct(">H").unpack_from
_NUMBER = struct.Struct(">I").unpack_from
_TYPE = struct.Struct(">Ii").unpack_from
_COMMIT = struct.Struct(">xxQQq")
_BEGIN = struct.Struct(">xQqI")
_TEXT, _NULL, _UNCHANGED = b"tnu"


def decode(data: bytes) -> Message | None:
    """One message, or None for those that only name a type or a transaction's origin."""
    try:
        message, end = _message(data)
    except (IndexError, struct.error):
        cause = "it ends too soon"
    except ValueError as error:
        cause = str(error)
    else:
        if end == len(data):
            return message
        cause = f"it has {len(data)} bytes, and describes {end}"
    raise DataError(f"PostgreSQL sent a malformed message of kind {data[:1]!r}: {cause}")


def _message(data: bytes) -> tuple[Message | None, int]:
    match data[:1]:
        case b"U":
            old, at = _values(data, 5, b"KO") if data[5] in b"KO" else (None, 5)
            new, at = _values(data, at, b"N")
            return Change(_NUMBER(data, 1)[0], old, new), at
        case b"I":
            new, at = _values(data, 5, b"N")
            return Change(_NUMBER(data, 1)[0], None, new, True), at
        case b"D":
            old, at = _values(data, 5, b"KO")
            return Change(_NUMBER(data, 1)[0], old, None), at
        case b"B":
            return Begin(), _BEGIN.size
        case b"C":
            return Commit(_COMMIT.unpack_from(data)[1]), _COMMIT.size
        case b"R":
            return _relation(data)
        case b"T":
            end = 6 + 4 * _NUMBER(data, 1)[0]
            return Truncate(frozenset(_NUMBER(data, at)[0] for at in range(6, end, 4))), end
        case b"Y":
            return None, _name(data, _name(data, 5)[1])[1]
        case b"O":
            return None, _name(data, 9)[1]
    raise ValueError("there is no such kind")


def _name(data: bytes, at: int) -> tuple[str, int]:
    if (end := data.find(0, at)) < 0:
        raise ValueError("a name has no end")
    return data[at:end].decode(), end + 1


def _relation(data: bytes) -> tuple[Relation, int]:
    _, at = _name(data, _name(data, 5)[1])  # its schema and its own name
    (count,) = _COUNT(data, at + 1)
    at += 3
    columns, identity = [], set()
    for _ in range(count):
        flags = data[at]
        name, at = _name(data, at + 1)
        type_oid, modifier = _TYPE(data, at)
        columns.append((name, type_oid, modifier))
        at += 8
        if flags & 1:
            identity.add(name)
    return Relation(_NUMBER(data, 1)[0], columns, frozenset(identity)), at


def _values(data: bytes, at: int, tags: bytes) -> tuple[Values, int]:
    if data[at] not in tags:
        raise ValueError(f"a row is marked {data[at : at + 1]!r}")
    (count,) = _COUNT(data, at + 1)
    at += 3
    values: Values = []
    for _ in range(count):
        kind = data[at]
        if kind == _TEXT:
            start = at + 5
            at = start + _NUMBER(data, at + 1)[0]
            values.append(data[start:at].decode())
        elif kind in (_NULL, _UNCHANGED):
            values.append(None if kind == _NULL else Toast.UNCHANGED)
            at += 1
        else:
            raise ValueError(f"a value is marked {data[at : at + 1]!r}")
    return values, at
