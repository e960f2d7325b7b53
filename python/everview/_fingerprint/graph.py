"""Everything that a function reaches, each value with its recipe."""

import inspect
import typing
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import fields, is_dataclass
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from everview._fingerprint.classes import class_recipe
from everview._fingerprint.functions import function_recipe, module_recipe
from everview._fingerprint.installed import is_installed_class, named
from everview._fingerprint.namespaces import Namespaces
from everview._fingerprint.recipe import ATOMS, Recipe, opaque, type_name
from everview._fingerprint.uses import Use
from everview._fingerprint.values import container_recipe, object_recipe

T = TypeVar("T")
#: A recursive computation that yields its recursive calls, so that depth needs no stack.
Steps = Generator[Any, Any, T]

#: An object can make up new parts for ever as it is taken apart.
_DEEPEST = 200_000


def run(steps: Steps[T]) -> T:
    stack, result = [steps], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return typing.cast(T, result)


class Graph:
    def __init__(self, function: object) -> None:
        self.function = function
        #: A function is handed objects of these classes, whether or not its code names them.
        self.argument_classes = _argument_classes(function)
        self.root = (function, *self.argument_classes, object)
        self.namespaces = Namespaces()
        #: By the identity of the value. Holding the value keeps that identity from being reused.
        self.nodes: dict[int, tuple[Any, Recipe]] = {}
        self._parents: dict[int, Any] = {}
        self._read: set[tuple[int, str]] = set()
        self._writes: list[Use] = []
        #: The updates, such as `count += 1`, of variables that are also read.
        self.counters: list[Use] = []
        self._explore(self.root)
        self._settle_writes()
        #: The nodes that the fingerprint covers, nearest first.
        self.hashed = list(self.reached(self.root))

    def __getitem__(self, value: object) -> Recipe:
        return self.nodes[id(value)][1]

    def _explore(self, start: object) -> None:
        pending = deque([(start, 0)])
        while pending:
            value, depth = pending.popleft()
            if id(value) in self.nodes:
                continue
            recipe = self._recipe(value) if depth < _DEEPEST else opaque(value, "it has no end")
            self.nodes[id(value)] = value, recipe
            for child in (*recipe.parts, *recipe.state, *recipe.derived):
                if type(child) not in ATOMS:
                    self._parents.setdefault(id(child), value)
                    pending.append((child, depth + 1))

    def _settle_writes(self) -> None:
        """What is only written to is left out, unless other code turns out to read it."""
        while read := [use for use in self._writes if self._is_read(use)]:
            for use in read:
                self._writes.remove(use)
                if use.reference.access == "update":
                    self.counters.append(use)
                recipe = use.recipe(self.namespaces)
                self.nodes[id(use)] = use, recipe
                for child in recipe.state:
                    if type(child) not in ATOMS:
                        self._parents.setdefault(id(child), use)
                        self._explore(child)
        for use in self._writes:
            self.nodes[id(use)] = use, use.writing_recipe(self.namespaces)

    def _is_read(self, use: Use) -> bool:
        if any(variable.key in self._read for variable in use.variables[-1:]):
            return True
        written = use.written() or ()
        identities = {id(value) for value in written}
        if any(identity in self.nodes for identity in identities):
            return True
        if any(i in recipe.inner for _, recipe in self.nodes.values() for i in identities):
            return True
        modules = {id(vars(value)) for value in written if isinstance(value, ModuleType)}
        return any(home in modules for home, _ in self._read)

    def _recipe(self, value: Any) -> Recipe:
        kind = type(value)
        if kind is Recipe:
            return typing.cast(Recipe, value)
        if kind is Use:
            if value.written() is not None:
                self._writes.append(value)
                return Recipe("use", None)
            self._read.update(variable.key for variable in value.variables[-1:])
            return typing.cast(Use, value).recipe(self.namespaces)
        if kind is FunctionType and "__everview_function__" not in vars(value):
            return function_recipe(value, self.namespaces)
        try:
            return container_recipe(value) or self._other_recipe(value)
        except Exception as error:
            # Taking an object apart runs its own code, which may raise anything.
            return opaque(value, f"a `{type_name(value)}` cannot be read ({error})")

    def _other_recipe(self, value: Any) -> Recipe:
        if issubclass(type(value), ModuleType):
            recipe = module_recipe(value, self.namespaces)
            self._read.update((id(vars(value)), name) for name in recipe.label if recipe.state)
            return recipe
        if issubclass(type(value), type):
            if is_installed_class(value):
                return named(value.__module__, value.__qualname__)
            return class_recipe(value)
        if (inner := undecorated(value)) is not value:
            label = "decorated", getattr(value, "version", None)
            return Recipe("container", label, [inner], lambda copy: copy)
        return object_recipe(value)

    def reached(self, start: object) -> Iterator[tuple[Any, Recipe]]:
        seen, pending = {id(start)}, deque([start])
        while pending:
            node = self.nodes[id(pending.popleft())]
            yield node
            for child in node[1].hashed():
                if type(child) not in ATOMS and id(child) not in seen:
                    seen.add(id(child))
                    pending.append(child)

    def ancestors(self, value: object) -> Iterator[Any]:
        """`value`, then what holds it, and so on up to the function."""
        while value is not self.root:
            yield value
            value = self._parents[id(value)]

    def path(self, value: object) -> str:
        """The names by which the function comes to `value`."""
        names: list[str] = []
        for holder in self.ancestors(value):
            recipe = self[holder]
            if recipe.name and recipe.kind != "container" and names[-1:] != [recipe.name]:
                names.append(recipe.name)
        return " -> ".join(f"`{name}`" for name in reversed(names))


def undecorated(value: Any) -> Any:
    """The function that `@ev.udf` was put on, or else `value`."""
    while inspect.getattr_static(value, "__everview_function__", None) is not None:
        value = value.__everview_function__
    return value


def _argument_classes(function: Any) -> list[type]:
    try:
        hints = typing.get_type_hints(function)
    except (NameError, TypeError):
        hints = dict(getattr(function, "__annotations__", {}))
    pending = [hint for name, hint in hints.items() if name != "return"]
    classes: list[type] = []
    while pending:
        hint = pending.pop()
        pending += typing.get_args(hint)
        if isinstance(hint, type) and not is_installed_class(hint) and hint not in classes:
            classes.append(hint)
            if is_dataclass(hint):
                try:
                    pending += typing.get_type_hints(hint).values()
                except NameError:
                    pending += [field.type for field in fields(hint)]
    return classes
