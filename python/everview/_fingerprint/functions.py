"""Recipes for functions, and for the user's modules when they are passed around whole."""

import functools
import re
from types import CodeType, FunctionType, ModuleType
from typing import Any

from everview._cell_names import as_written
from everview._fingerprint.annotations import annotations_of
from everview._fingerprint.bytecode import shape_from_bytecode
from everview._fingerprint.installed import by_own_name, named
from everview._fingerprint.namespaces import UNBOUND, Namespaces, Variable
from everview._fingerprint.packages import release, release_of
from everview._fingerprint.recipe import Recipe
from everview._fingerprint.shape import Reference, Shape
from everview._fingerprint.source import find
from everview._fingerprint.syntax import shape_from_syntax
from everview._fingerprint.uses import Use


@functools.lru_cache(maxsize=4096)
def _shape(code: CodeType, _file: str) -> Shape:
    """Equal code may have source in one file and none in another."""
    try:
        definition = find(code)
        shape = shape_from_syntax(definition, code) if definition else shape_from_bytecode(code)
    except RecursionError:
        shape = shape_from_bytecode(code)
    if shape.attributes & {"query", "eval"}:
        # pandas finds the `@name` of an expression among its caller's variables.
        for name in sorted({n for text in shape.strings for n in re.findall(r"@(\w+)", text)}):
            shape.position(Reference("global", name))
            shape.attributes.add("f_locals")
    return shape


def function_recipe(function: FunctionType, namespaces: Namespaces) -> Recipe:
    code, home = function.__code__, function.__globals__.get("__name__")
    if release(home) is not None and (recipe := by_own_name(function)):
        return recipe
    if home == "functools" and code.co_qualname.startswith("singledispatch.<locals>.wrapper"):
        return Recipe("container", "dispatch", [dict(vars(function)["registry"])], _dispatcher)

    keyword_only = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    given = function.__kwdefaults__ or {}
    defaults = [(at, given[name]) for at, name in enumerate(keyword_only) if name in given]
    attributes = {
        name: value
        for name, value in vars(function).items()
        if name not in ("__signature__", "__type_params__")
    }
    variables = [
        Variable(cell, name)
        for cell, name in zip(function.__closure__ or (), code.co_freevars, strict=True)
    ]
    # Code that is compiled from a string can claim any module, so it is read like the user's.
    is_installed = release(home) is not None and not re.match("<(?!frozen)", code.co_filename)
    shape = None if is_installed else _shape(code, code.co_filename)

    def make() -> FunctionType:
        names = function.__globals__
        if shape:
            for name in shape.annotation_names:
                namespaces.offer(Variable(names, name))
            names = vars(namespaces.module(names))
        cells = tuple(map(namespaces.cell, function.__closure__ or ()))
        copy = FunctionType(code, names, function.__name__, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        for name in functools.WRAPPER_ASSIGNMENTS:
            setattr(copy, name, getattr(function, name))
        return copy

    def fill(copy: FunctionType, state: list[Any]) -> None:
        copy.__defaults__ = state[0]
        copy.__kwdefaults__ = {keyword_only[at]: value for at, value in state[1]} or None
        vars(copy).update(vars(function) | state[2])
        if is_installed:
            for variable, value in zip(variables, state[3:], strict=True):
                namespaces.assign(variable, value)

    state: list[Any] = [function.__defaults__, defaults, attributes]
    if shape is None:
        # A closure that a package made, perhaps around one of the user's functions.
        line = code.co_firstlineno if code.co_name == "<lambda>" or release(home) else None
        label = named(str(home), code.co_qualname).label, line
        state += [variable.value() for variable in variables]
        return Recipe("object", label, (), make, state, fill)
    state += [Use(function, reference) for reference in shape.references]
    recipe = Recipe("function", shape.digest, (), make, state, fill, shape=shape)
    recipe.name = as_written(code.co_qualname.rpartition("<locals>.")[2])
    recipe.has_identity = True
    recipe.spelling = function.__name__, function.__qualname__, str(function.__doc__)
    recipe.spelling += (annotations_of(function),)
    if "__subclasses__" in shape.attributes:
        recipe.refusal = "`__subclasses__` can reach any class"
    return recipe


def _dispatcher(registry: dict[type, Any]) -> Any:
    copy = functools.singledispatch(registry[object])
    for kind, function in registry.items():
        copy.register(kind, function)
    return copy


def module_recipe(module: ModuleType, namespaces: Namespaces) -> Recipe:
    if release_of(module) is not None:
        return named(module.__name__, "")
    live = vars(module)
    order = [name for name in live if not name.startswith("__") or name == "__getattr__"]
    names = sorted(order)

    def fill(copy: ModuleType, values: list[Any]) -> None:
        vars(copy).update(zip(names, values, strict=True))
        for name in order:
            vars(copy)[name] = vars(copy).pop(name)

    values = [live.get(name, UNBOUND) for name in names]
    recipe = Recipe("module", names, (), lambda: namespaces.module(live), values, fill)
    recipe.name, recipe.has_identity, recipe.order = module.__name__, True, order
    return recipe
