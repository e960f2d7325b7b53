"""The recipe of one of the user's classes.

Its copy has methods that read frozen globals, and attributes that later assignments do not reach.
"""

import abc
import contextlib
import dataclasses
import enum
import types
import typing
from collections.abc import Iterator
from typing import Any

from everview._fingerprint.annotations import annotations_of, declared_types
from everview._fingerprint.installed import is_installed_class
from everview._fingerprint.packages import release
from everview._fingerprint.recipe import Recipe

#: What Python records about a class, differently from one version to the next.
_BOOKKEEPING = {
    *("__module__", "__qualname__", "__doc__", "__firstlineno__", "__static_attributes__"),
    *("__annotations__", "__annotate__", "__annotate_func__", "__annotations_cache__"),
    *("__orig_bases__", "__parameters__", "__type_params__", "__slotnames__", "__classdictcell__"),
    *("__abstractmethods__", "_abc_impl", "_is_protocol", "_is_runtime_protocol"),
    *("__protocol_attrs__", "__non_callable_proto_members__", "__signature__"),
    *("__dataclass_fields__", "__dataclass_params__", "__match_args__", "__slots__"),
}
_DATACLASS_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")
_TUPLE_METHODS = ("_make", "_replace", "_asdict")
_PLAIN_METACLASSES = (type, abc.ABCMeta, enum.EnumType, type(typing.Protocol))
_LAYOUT = (types.GetSetDescriptorType, types.MemberDescriptorType)


def class_recipe(cls: type) -> Recipe:
    attributes = {
        name: value for name, value in vars(cls).items() if not isinstance(value, _LAYOUT)
    }
    written = {name: value for name, value in attributes.items() if _is_written(cls, name, value)}
    # The order of methods means nothing, but `vars` shows that of other attributes.
    names = sorted(written, key=lambda name: name if _is_method(written[name]) else "")
    derived = [
        name
        for name, value in attributes.items()
        if name not in written
        and name not in _BOOKKEEPING
        and (isinstance(cls, enum.EnumType) or name in ("__init__", "__setattr__", "__delattr__"))
    ]

    def make(metaclass: type, *bases: type) -> type:
        namespace = {name: attributes[name] for name in attributes.keys() & _BOOKKEEPING}
        namespace |= {"__qualname__": cls.__qualname__}
        namespace.pop("__classdictcell__", None)
        # Past the metaclass, whose work on the original is copied with the attributes.
        create: Any = abc.ABCMeta if issubclass(metaclass, abc.ABCMeta) else type
        with _hooks_silenced(bases):
            copy: type = create.__new__(metaclass, cls.__name__, bases, namespace)
        for name, value in attributes.items():
            if name not in namespace or name == "__abstractmethods__":
                type.__setattr__(copy, name, value)
        return copy

    def fill(copy: type, values: list[Any]) -> None:
        registered, *_ = values.pop(len(names))
        for name, value in zip([*names, *derived], values, strict=True):
            type.__setattr__(copy, name, value)
        for subclass in registered:
            abc.ABCMeta.register(typing.cast(abc.ABCMeta, copy), subclass)

    return Recipe(
        "class",
        ("class", cls.__name__, names),
        [type(cls), *cls.__bases__],
        make,
        [*(written[name] for name in names), _declarations(cls)],
        fill,
        [attributes[name] for name in derived] if can_be_copied(cls) else [],
        name=cls.__name__,
        members=names,
        has_identity=True,
        spelling=(cls.__qualname__, cls.__module__, str(cls.__doc__), annotations_of(cls)),
        order=list(written),
    )


@contextlib.contextmanager
def _hooks_silenced(bases: tuple[type, ...]) -> Iterator[None]:
    """The user's `__init_subclass__` has run once, and would now register the copy too."""
    name = "__init_subclass__"
    hooks = {
        cls: vars(cls)[name]
        for base in bases
        for cls in base.__mro__
        if name in vars(cls) and not is_installed_class(cls)
    }
    try:
        for cls in hooks:
            type.__setattr__(cls, name, classmethod(lambda _: None))
        yield
    finally:
        for cls, hook in hooks.items():
            type.__setattr__(cls, name, hook)


def can_be_copied(cls: type) -> bool:
    """An installed metaclass may have recorded the class where no copy can follow."""
    metaclasses: tuple[type, ...] = type.mro(type(cls))[:-1]  # type: ignore[assignment]
    return all(m in _PLAIN_METACLASSES or not is_installed_class(m) for m in metaclasses)


def is_better_shared(cls: type) -> bool:
    """Whether callers tell it by identity, as `except` does, so that a copy would surprise."""
    return issubclass(cls, BaseException | enum.Enum) or not can_be_copied(cls)


def _is_method(value: object) -> bool:
    return isinstance(value, types.FunctionType | staticmethod | classmethod | property)


def _is_written(cls: type, name: str, value: Any) -> bool:
    """Whether the user wrote this attribute, as against Python deriving it from declarations."""
    if name in _BOOKKEEPING:
        return False
    function = getattr(value, "__func__", value) if _is_method(value) else None
    is_special = name.startswith("_") and name.endswith("_")
    is_named_tuple = issubclass(cls, tuple) and "_fields" in vars(cls)
    is_declared = is_named_tuple or dataclasses.is_dataclass(cls) or isinstance(cls, enum.EnumType)
    if isinstance(function, types.FunctionType):
        if not is_declared or not (is_special or is_named_tuple and name in _TUPLE_METHODS):
            return True
        # Generated methods are compiled from a string, inside a function or a module of their own.
        inner = getattr(function, "__wrapped__", function)
        return not (
            inner.__code__.co_qualname.startswith("__create_fn__")
            or inner.__globals__.get("__name__", "").startswith("namedtuple_")
            or release(inner.__globals__.get("__name__")) == ""
        )
    if isinstance(cls, enum.EnumType):
        return not is_special and name not in cls.__members__
    if is_named_tuple:
        return name not in vars(cls)["_fields"]
    if name.startswith("__pydantic_"):
        # The rest is compiled from these, and holds addresses.
        return name in ("__pydantic_fields__", "__pydantic_decorators__")
    return True


def _declarations(cls: Any) -> list[Any]:
    """Its virtual subclasses, and then what the derived attributes were derived from."""
    is_abstract = isinstance(cls, abc.ABCMeta)
    registered = abc._get_dump(cls)[0] if is_abstract else ()  # type: ignore[attr-defined]
    declared: list[Any] = [frozenset(reference() for reference in registered)]
    declared += [vars(cls).get("__match_args__"), sorted(vars(cls).get("__slots__", ()))]
    if "__dataclass_fields__" in vars(cls):
        declared.append([getattr(cls.__dataclass_params__, name) for name in _DATACLASS_OPTIONS])
        declared += [
            (f.name, f.default, f.default_factory, f.init, f.repr, f.hash, f.compare)
            + (f.kw_only is True, f._field_type.name, dict(f.metadata))
            for f in cls.__dataclass_fields__.values()
        ]
        declared.append(declared_types([f.type for f in cls.__dataclass_fields__.values()]))
    if isinstance(cls, enum.EnumType):
        declared += [dict(cls.__members__), str(getattr(cls, "_boundary_", None))]
    if not can_be_copied(cls):
        hints = getattr(cls, "__annotations__", {})
        declared += [list(hints), declared_types(list(hints.values()))]
    return declared
