"""Recipes for data: containers, and objects, which are taken apart as `pickle` would."""

import copyreg
import decimal
import enum
import fractions
import functools
import inspect
import io
import itertools
import logging
import marshal
import pathlib
import re
import sys
import types
import typing
import weakref
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import Any

from everview._fingerprint.arrays import array_recipe
from everview._fingerprint.installed import by_own_name, is_installed_class, named, singleton
from everview._fingerprint.packages import release
from everview._fingerprint.recipe import ATOMS, Recipe, opaque, type_name
from everview._fingerprint.shape import digest_of

_LARGE, _DEEPEST_PLAIN = 1000, 4
#: The modules of locks and events, which order work and hold no data.
_SYNCHRONISATION = {"_thread", "threading"}
_BUILTIN_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_BUILTIN_DESCRIPTORS = (
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
    types.WrapperDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)


def container_recipe(value: Any) -> Recipe | None:
    kind = type(value)
    if kind not in (tuple, list, dict, set, frozenset):
        return None
    items = [*value, *value.values()] if kind is dict else list(value)
    recipe = Recipe("container", kind.__name__, has_identity=kind in (list, dict, set))
    recipe.unordered = kind in (set, frozenset)
    if (inner := _plain_tree(items)) is not None:
        if recipe.unordered:
            is_sortable = set(map(type, items)) in ({str}, {int})
            items = sorted(items if is_sortable else map(digest_of, items))
        recipe.label, recipe.inner = (kind.__name__, digest_of(items)), inner
        if inner:
            recipe.make = lambda: marshal.loads(marshal.dumps(value))
        elif recipe.has_identity:
            recipe.make = value.copy
    elif kind is list:
        recipe.state, recipe.make, recipe.fill = items, list, list.extend
    elif kind is dict:
        recipe.state, recipe.make, recipe.fill = items, dict, _fill_dict
    else:
        recipe.parts, recipe.make = items, lambda *copies: kind(copies)
    return recipe


def _plain_tree(items: list[Any]) -> set[int] | None:
    """The identities of the lists and dicts within `items`, if all can be hashed in one call."""
    # A small container is taken apart, which also records what it shares with other values.
    nestable = {tuple, list, dict} if len(items) >= _LARGE else {tuple}
    inner: set[int] = set()
    for _ in range(_DEEPEST_PLAIN):
        kinds = set(map(type, items)) - ATOMS
        if not kinds:
            return inner
        if not kinds <= nestable:
            return None
        nested = [item for item in items if type(item) in kinds]
        mutable = [id(item) for item in nested if type(item) is not tuple]
        expected = len(inner) + len(mutable)
        inner.update(mutable)
        if len(inner) < expected:
            return None
        values = (item.values() for item in nested if type(item) is dict)
        items = list(itertools.chain(*nested, *values))
    return None


def _fill_dict(copy: dict[Any, Any], items: list[Any]) -> None:
    half = len(items) // 2
    copy.update(zip(items[:half], items[half:], strict=True))


def object_recipe(value: Any) -> Recipe:
    if not is_installed_class(type(value)):
        return _instance(value)
    return (
        _callable(value)
        or _standard(value)
        or array_recipe(value)
        or by_own_name(value)
        or singleton(value)
        or _reduced(value)
    )


def _callable(value: Any) -> Recipe | None:
    """Python's own wrappers around functions."""
    kind = type(value)
    if kind is types.MethodType:
        parts = [value.__func__, value.__self__]
        return Recipe("container", "method", parts, kind, name=getattr(value, "__name__", ""))
    if isinstance(value, _BUILTIN_METHODS):
        owner = value.__self__
        if owner is None or isinstance(owner, types.ModuleType):
            module = getattr(value, "__module__", None) or getattr(owner, "__name__", None)
            if release(module) is not None or module is None and "." in value.__qualname__:
                # Python moves its compiled functions about, as `isqrt` to `math.integer`.
                home = str(module or "builtins")
                home = home.partition(".")[0] if release(home) == "" else home
                return named(home, value.__qualname__)
            return opaque(value, f"`{value.__qualname__}` is compiled code of no known package")
        return Recipe(
            "container", "attribute", [owner, value.__name__], getattr, name=value.__name__
        )
    if isinstance(value, _BUILTIN_DESCRIPTORS):
        return Recipe("container", "attribute", [value.__objclass__, value.__name__], getattr)
    if kind in (staticmethod, classmethod):
        return Recipe("container", kind.__name__, [value.__func__], kind)
    if kind is property:
        return Recipe("container", "property", [value.fget, value.fset, value.fdel], kind)
    if kind is functools.cached_property:
        return Recipe("container", "cached", [value.func, value.attrname], _cached_property)
    if kind in (functools.partial, functools.partialmethod):
        parts = [value.func, value.args, dict(sorted(value.keywords.items()))]
        parts.append(tuple(value.keywords))
        recipe = Recipe("container", kind.__name__, parts, functools.partial(_partial, kind))
        return _with_attributes(recipe, value, ("func", "args", "keywords"))
    if kind is functools.singledispatchmethod:
        return Recipe("container", "dispatch", [value.dispatcher], _dispatching_method)
    if kind is functools._lru_cache_wrapper and not by_own_name(value):
        cache = functools.lru_cache(**value.cache_parameters())
        label = "lru_cache", value.cache_parameters()["typed"]
        recipe = Recipe("container", label, [value.__wrapped__], cache)
        covered = (*functools.WRAPPER_ASSIGNMENTS, "__wrapped__", "cache_parameters")
        return _with_attributes(recipe, value, covered)
    return None


def _cached_property(function: Any, name: str) -> Any:
    copy = functools.cached_property(function)
    copy.attrname = name
    return copy


def _partial(kind: Any, function: Any, args: Any, keywords: Any, order: Any) -> Any:
    return kind(function, *args, **{name: keywords[name] for name in order})


def _dispatching_method(dispatcher: Any) -> Any:
    copy = functools.singledispatchmethod(dispatcher.registry[object])
    copy.dispatcher = dispatcher
    return copy


def _standard(value: Any) -> Recipe | None:
    """Objects that do not pickle, or do so differently from one Python to the next."""
    kind = type(value)
    if kind is object:
        return Recipe("object", "sentinel", has_identity=True)
    if kind is re.Pattern:
        return Recipe("object", ("pattern", value.pattern, value.flags))
    if isinstance(value, pathlib.PurePath | fractions.Fraction | decimal.Decimal):
        return Recipe("object", str(value), [kind])
    if isinstance(value, enum.Enum):
        return Recipe("object", "member", [kind, value._value_])
    if kind is types.MappingProxyType:
        return Recipe("container", "mappingproxy", [dict(value)], kind)
    if kind in (type({}.keys()), type({}.values()), type({}.items())):
        view = kind.__name__.removeprefix("dict_")
        return Recipe("container", view, [dict(value.mapping)], lambda d: getattr(d, view)())
    if kind is weakref.ref:
        # Nothing would keep a copy of its target alive.
        return Recipe("object", "weak", [value()])
    if kind.__module__ == "_struct":
        return Recipe("object", ("struct", value.format))
    if (origin := typing.get_origin(value)) is not None:
        origin = "union" if origin in (typing.Union, types.UnionType) else origin
        return Recipe("object", "generic", [origin, *typing.get_args(value)])
    if kind is typing.NewType:
        return Recipe("object", "new type", [value.__supertype__])
    if kind is typing.TypeVar:
        return Recipe("object", ("type variable", value.__name__))
    if isinstance(value, logging.Logger | logging.LoggerAdapter):
        return Recipe("installed", "logger")
    if kind.__module__ in _SYNCHRONISATION and kind.__name__ not in ("_local", "Thread"):
        return Recipe("opaque", "lock")
    if kind.__module__.partition(".")[0] == "everview":
        return Recipe("installed", kind.__name__, name=f"everview.{kind.__name__}")
    if isinstance(value, io.IOBase) and value in (sys.stdout, sys.stderr):
        return Recipe("installed", "output")
    if isinstance(value, Iterator):
        return opaque(value, f"a `{type_name(value)}` is used up as it is read")
    return None


def _instance(value: Any) -> Recipe:
    """An object of one of the user's classes."""
    kind = type(value)
    installed = [base for base in kind.__mro__ if is_installed_class(base)]
    if isinstance(value, enum.Enum):
        recipe = _member(value)
    elif all(base.__module__ in ("abc", "typing") for base in installed[:-1]):
        # Not through `__getstate__`, which may leave out what the methods read.
        recipe = Recipe("instance", "instance", [kind], object.__new__)
        recipe.state, recipe.fill = [_attributes(object.__getstate__(value))], _set_attributes
    else:
        recipe = _reduced(value)
    if recipe.kind == "object":
        recipe.kind = "instance"
    recipe.has_identity = not isinstance(value, tuple)
    return recipe


def _member(value: Any) -> Recipe:
    kind = type(value)
    data_type = kind._member_type_

    def make(copied_kind: Any) -> Any:
        if copied_kind is kind:
            return value
        data = () if data_type is object else data_type.__getnewargs__(value)
        copy = data_type.__new__(copied_kind, *data)
        vars(copy).update(vars(value))
        return copy

    def fill(copy: Any, state: list[Any]) -> None:
        if copy is not value:
            vars(copy).update(state[0], _value_=state[1], __objclass__=type(copy))

    own = {name: item for name, item in vars(value).items() if not name[0] == name[-1] == "_"}
    return Recipe("instance", ("member", value._name_), [kind], make, [own, value._value_], fill)


def _attributes(state: Any) -> dict[str, Any]:
    """The attributes in a default pickled state, which has those in slots apart."""
    groups = state if isinstance(state, tuple) else (state,)
    return {name: item for group in groups for name, item in (group or {}).items()}


def _set_attributes(copy: Any, state: list[Any]) -> None:
    for name, item in state[0].items():
        if isinstance(getattr(type(copy), name, None), types.MemberDescriptorType):
            object.__setattr__(copy, name, item)
        else:
            vars(copy)[name] = item


def _with_attributes(recipe: Recipe, value: Any, covered: Container[str]) -> Recipe:
    """Adds the attributes that were set on `value`, but for those that `recipe` has `covered`."""
    own = {
        name: item
        for name, item in getattr(value, "__dict__", {}).items()
        # What a descriptor keeps under its own name is a cache.
        if name not in covered
        and not hasattr(inspect.getattr_static(type(value), name, None), "__get__")
    }
    fill_rest = recipe.fill

    def fill(copy: Any, state: list[Any]) -> None:
        if fill_rest:
            fill_rest(copy, state[:-1])
        if copy is not value:
            vars(copy).update(state[-1])

    return replace(recipe, state=[*recipe.state, own], fill=fill) if own else recipe


def _reduced(original: Any) -> Recipe:
    value, kind = original, type(original)
    is_pandas = kind.__module__.startswith("pandas") and kind.__name__ in ("DataFrame", "Series")
    if is_pandas:
        # This merges the blocks that record how its columns were added.
        value = value.copy()
    if kind.__module__.startswith("polars.") and hasattr(value, "n_chunks"):
        # How it is split follows the number of threads that read it.
        value = value.rechunk()
    reducer = copyreg.dispatch_table.get(kind)
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return _global(value, reduced)
    padded: list[Any] = [*reduced, None, None, None, None]
    build, arguments, state, items, pairs, setter = padded[:6]
    if type_name(value) == "numpy.vectorize":
        state = state | {"_ufunc": {}, "__doc__": None, "_doc": None}
    if hasattr(value, "get_params") and type(state) is dict:
        # Fitting an estimator again reorders its attributes.
        state = dict(sorted(state.items()))
    if isinstance(value, set | frozenset) and build is kind:
        arguments = (frozenset(value),)

    def fill(copy: Any, copies: list[Any]) -> None:
        state, items, pairs, setter = copies
        if state is not None and setter:
            setter(copy, state)
        elif state is not None and hasattr(copy, "__setstate__"):
            copy.__setstate__(state)
        elif state is not None:
            _set_attributes(copy, [_attributes(state)])
        for item in items or ():
            copy.append(item)
        for key, item in pairs or ():
            copy[key] = item

    rest = [state, _listed(items), _listed(pairs), setter]
    recipe = Recipe("object", "reduced", [kind, build, *arguments], _build, rest, fill)
    if is_installed_class(kind) and not is_pandas:
        return recipe
    # The pickle of a `Counter` or an array leaves out the attributes that a subclass adds.
    covered = set(state) if type(state) is dict else set()
    if any("__getstate__" in vars(base) and release(base.__module__) for base in kind.__mro__):
        # A package that picks its state leaves out its own caches.
        covered.update(name for name in getattr(original, "__dict__", ()) if name.startswith("_"))
    return _with_attributes(recipe, original, covered)


def _listed(items: Iterable[Any] | None) -> list[Any] | None:
    return None if items is None else list(items)


def _build(_kind: type, build: Any, *arguments: Any) -> Any:
    return build(*arguments)


def _global(value: Any, name: str) -> Recipe:
    """An object that pickles as its name, as NumPy's universal functions do."""
    likely = [getattr(value, "__module__", None), type(value).__module__]
    for module in itertools.chain(likely, sorted(sys.modules)):
        found = getattr(sys.modules.get(module or ""), "__dict__", {}).get(name)
        if found is value and module and release(module) is not None:
            return named(module, name)
    return opaque(value, f"a `{type_name(value)}` does not show what it holds")
