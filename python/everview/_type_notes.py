"""JSON and UUID are text in Arrow, and are told from it by a note on their field."""

import pyarrow as pa

_KEY = b"everview.type"


def noted_field(name: str, note: str) -> pa.Field:
    """A field of `"json"` or `"uuid"`."""
    return pa.field(name, pa.string(), metadata={_KEY: note})


def note_of(field: pa.Field) -> str:
    """It is empty if there is none."""
    return str((field.metadata or {}).get(_KEY, b"").decode())


def is_json(field: pa.Field) -> bool:
    return note_of(field) == "json"
