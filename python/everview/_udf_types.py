"""SQL types from annotations, and the conversion of the values that they describe."""

import dataclasses
import datetime
import decimal
import enum
import types
import typing
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from everview._arguments import SQL_TYPES
from everview._everview import Function

Classes = Mapping[type, Callable[..., Any]]
"""The copies of the user's classes that a frozen function knows in their place."""

Convert = Callable[[Any, Classes], Any] | None
"""What a value that is not `None` goes through, if anything."""

_PLAIN_TYPES = SQL_TYPES | {decimal.Decimal: "DECIMAL(38, 9)", uuid.UUID: "UUID"}
_NUMPY_TYPES = {"bool", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class Described(NamedTuple):
    """What an annotation says about a value."""

    sql: str | None = None
    """Its type, unless the annotation leaves that open."""
    to_python: Convert = None
    """Makes an instance of the annotated class from the value that `rows()` would give."""
    form: str = ""
    """Which conversion that is, but for the classes."""
    classes: tuple[type, ...] = ()
    """The user's classes that it makes instances of, whose code the function may therefore run."""


def describe(annotation: Any, within: tuple[Any, ...] = ()) -> Described:
    """Reads an annotation. `within` has the classes of which it is a field."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, pa.DataType):
        return Described(Function.type_name(annotation))
    if origin is typing.Annotated:
        inner = describe(arguments[0], within)
        noted = [Function.type_name(note) for note in arguments if isinstance(note, pa.DataType)]
        return inner._replace(sql=noted[0]) if noted else inner
    if origin in (typing.Union, types.UnionType):
        return _one_of([each for each in arguments if each is not type(None)], within)
    if origin is typing.Literal:
        return _one_of([type(each) for each in arguments if each is not None], within)
    if origin in (list, Sequence) or (origin is tuple and arguments[1:] == (...,)):
        return _list(describe(arguments[0], within), tuple if origin is tuple else list)
    if origin in (dict, Mapping) and len(arguments) == 2:
        key, value = (describe(each, within).sql for each in arguments)
        return Described(f"MAP({key}, {value})" if key and value else None)
    if isinstance(annotation, typing.NewType):
        return describe(annotation.__supertype__, within)
    if isinstance(annotation, type) and annotation not in within:
        return _of_class(annotation, (*within, annotation))
    return Described()


def _one_of(choices: list[Any], within: tuple[Any, ...]) -> Described:
    distinct = list(dict.fromkeys(choices))
    if set(distinct) == {int, float}:
        distinct = [float]
    return describe(distinct[0], within) if len(distinct) == 1 else Described()


def _list(element: Described, container: type) -> Described:
    sql = element.sql and f"{element.sql}[]"

    def build(items: list[Any], classes: Classes) -> Any:
        return container(converted(element.to_python, item, classes) for item in items)

    if container is list and element.to_python is None:
        return Described(sql)
    return Described(sql, build, f"{container.__name__}[{element.form}]", element.classes)


def _of_class(kind: type, within: tuple[Any, ...]) -> Described:
    if kind in _PLAIN_TYPES:
        return Described(_PLAIN_TYPES[kind])
    if issubclass(kind, enum.Enum):
        sql = _one_of([type(each.value) for each in kind], within).sql
        return Described(
            sql, lambda value, classes: classes.get(kind, kind)(value), "enum", (kind,)
        )
    if kind.__module__ == "numpy" and kind.__name__ in _NUMPY_TYPES:
        return Described(Function.type_name(pa.from_numpy_dtype(kind)))
    if dataclasses.is_dataclass(kind):
        return _record(kind, [field.name for field in dataclasses.fields(kind)], within)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return _record(kind, kind._fields, within)
    if typing.is_typeddict(kind):
        return _record(kind, list(kind.__annotations__), within)
    return Described()


def _record(kind: type, names: Sequence[str], within: tuple[Any, ...]) -> Described:
    hints = {name: hint(kind, name) for name in names}
    fields = {name: describe(hints[name], within) for name in names}
    sql = "STRUCT(" + ", ".join(f'"{name}" {field.sql}' for name, field in fields.items()) + ")"

    def build(row: dict[str, Any], classes: Classes) -> Any:
        present = (name for name in fields if name in row)
        values = {name: converted(fields[name].to_python, row[name], classes) for name in present}
        return classes.get(kind, kind)(**values)

    is_typed = bool(fields) and all(field.sql for field in fields.values())
    form = f"record({', '.join(field.form for field in fields.values())})"
    nested = (each for field in fields.values() for each in field.classes)
    return Described(sql if is_typed else None, build, form, (kind, *nested))


def hint(owner: Any, name: str) -> Any:
    """One annotation of a class or function, or `None` if it has none that can be evaluated."""
    try:
        return typing.get_type_hints(owner, include_extras=True).get(name)
    except (NameError, TypeError):
        return None


def converted(convert: Convert, value: Any, classes: Classes) -> Any:
    """Converts a value that may be `None`."""
    return value if convert is None or value is None else convert(value, classes)


_SCALARS = frozenset({type(None), bool, int, float, str, bytes, datetime.date, datetime.datetime})


def plain(value: Any) -> Any:
    """A function's result in the classes that a table takes: records become dicts."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, enum.Enum):
        return value.value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, map(plain, value), strict=True))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return list(value) if _SCALARS.issuperset(map(type, value)) else list(map(plain, value))
    # The next call may fill the same buffer again.
    if type(value).__module__ == "numpy" and value.ndim > 0:
        return value.tolist() if value.dtype.kind in "biuf" else value.copy()
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def describe_column(annotation: Any) -> Described:
    """Reads the annotation of a batch function's parameter: a class of columns, or of values."""
    kind = typing.get_origin(annotation) or annotation
    match getattr(kind, "__module__", "").partition(".")[0], getattr(kind, "__name__", ""):
        case "numpy", "ndarray" | "NDArray":
            return Described(None, lambda array, _: _to_numpy(array), "numpy")
        case "pandas", "Series":
            return Described(None, lambda array, _: array.to_pandas().copy(), "pandas")
        case "polars", "Series":
            return Described(None, lambda array, _: kind(array), "polars")
        case _:
            return Described(describe(annotation).sql)


def _to_numpy(array: pa.Array) -> Any:
    return array.to_numpy(zero_copy_only=False, writable=True)
