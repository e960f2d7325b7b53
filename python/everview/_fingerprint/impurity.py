"""Finds the shortest path from a function to the clock, randomness or I/O.

A method counts only if it can be called, so that a model whose `fit` is random may `predict`.
"""

from collections import deque
from typing import Any, NamedTuple

from everview._fingerprint import effects
from everview._fingerprint.annotations import DECLARED_TYPES
from everview._fingerprint.graph import Graph, undecorated
from everview._fingerprint.installed import named
from everview._fingerprint.packages import public_name, release
from everview._fingerprint.recipe import ATOMS, Recipe
from everview._fingerprint.uses import Use

_CONSTRUCTION = {"__init__", "__new__", "__post_init__"}
_NEVER_CALLED = {"__getstate__", "__setstate__", "__reduce__", "__del__", "__hash__", "__repr__"}


class _Visit(NamedTuple):
    value: Any
    path: tuple[str, ...]
    #: Whether installed code holds it, and so may call any of its methods.
    is_held: bool = False
    #: For a class, whether it was reached as that of an object which exists already.
    is_built: bool = False


def find_impurity(graph: Graph) -> str | None:
    return _Search(graph).run()


def _words(path: tuple[str, ...], effect: str) -> str:
    names = [name for at, name in enumerate(path) if name not in path[at + 1 : at + 2]]
    return " -> ".join(f"`{name}`" for name in names) + f", which {effect}"


class _Search:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.pending = deque([_Visit(graph.root, ())])
        self.seen: set[tuple[int, bool, bool]] = set()
        self.mentioned: set[str] = set()
        self.calls_any_method = False
        #: Methods that no code reached so far mentions.
        self.dormant: list[tuple[str, _Visit]] = []
        self.functions: list[_Visit] = []
        self.packages: set[str] = set()
        self.own_attributes: set[str] = set()

    def run(self) -> str | None:
        while self.pending:
            while self.pending:
                visit = self.pending.popleft()
                key = id(visit.value), visit.is_held, visit.is_built
                if type(visit.value) not in ATOMS and key not in self.seen:
                    self.seen.add(key)
                    if found := self.visit(visit, self.graph[visit.value]):
                        return found
            dormant, self.dormant = self.dormant, []
            for name, method in dormant:
                if self.calls_any_method or name in self.mentioned:
                    self.pending.append(method)
                else:
                    self.dormant.append((name, method))
        return self.telling_method()

    def visit(self, visit: _Visit, recipe: Recipe) -> str | None:
        value, path = visit.value, visit.path
        if undecorated(value) is not value and path:
            declared = getattr(value, "deterministic", None)
            if declared is not None:
                name = getattr(value, "__name__", "")
                return None if declared else _words((*path, name), "is not deterministic")
        if recipe.kind == "container" and recipe.label == DECLARED_TYPES:
            return None
        if recipe.kind == "use":
            return self.use(visit, recipe)
        if recipe.kind == "class":
            self.methods(visit, recipe)
            return None
        if recipe.shape:
            path = (
                (*path[:-1], recipe.name)
                if path[-1:] == (value.__name__,)
                else (*path, recipe.name)
            )
            self.functions.append(_Visit(value, path))
            self.mentioned |= recipe.shape.attributes | recipe.shape.strings
        elif name := self.installed_name(value, recipe):
            self.packages.add(name.partition(".")[0])
            # A fitted model keeps the generator that it was trained with.
            effect = None if visit.is_held else effects.effect_of(name)
            if (
                recipe.kind != "installed"
                and name.startswith("numpy.random.")
                and not visit.is_held
            ):
                effect = effects.RANDOM
            if effect:
                return _words((*path, name), effect)
        # The standard library's objects, such as a `SimpleNamespace`, only store what they hold.
        is_holder = recipe.kind == "object" and release(type(value).__module__) != ""
        is_held = is_holder or visit.is_held and not recipe.shape
        for child in recipe.hashed():
            is_built = recipe.kind == "instance" and child is type(value)
            self.pending.append(_Visit(child, path, is_held, is_built))
        return None

    def installed_name(self, value: Any, recipe: Recipe) -> str | None:
        """The name of installed code, or of the installed class of an object or a method."""
        if recipe.kind == "installed":
            return recipe.name
        if recipe.kind == "container" and recipe.name:
            owner = value.__self__
            kind = owner if isinstance(owner, type) else type(owner)
            suffix = f".{recipe.name}"
        elif recipe.kind in ("object", "opaque"):
            kind, suffix = type(value), ""
        else:
            return None
        if release(kind.__module__) is None:
            return None
        return public_name(kind.__module__, kind.__qualname__ + suffix)

    def use(self, visit: _Visit, recipe: Recipe) -> str | None:
        use: Use = visit.value
        if use in self.graph.counters:
            return _words((*visit.path, use.name), "changes from call to call")
        for held in recipe.state:
            if type(held) in ATOMS:
                continue
            target = self.graph[held]
            if use.installed and target.kind == "container":
                # A method of a hidden object, as `random.random` is.
                target = named(use.installed[0].__name__, use.installed[1])
            if target.kind != "installed":
                is_shown = target.kind not in ("function", "class") and not use.installed
                self.pending.append(
                    _Visit(held, (*visit.path, use.name)[: None if is_shown else -1])
                )
                continue
            self.packages.add(target.name.partition(".")[0])
            name = ".".join([target.name, *use.path])
            self.calls_any_method |= name in ("builtins.getattr", "operator.methodcaller")
            effect = effects.effect_of(name, use.reference.arguments)
            if use.path and not effect and name.startswith("everview."):
                effect = effects.effect_of(target.name)
            shape = self.graph[use.function].shape
            if name.endswith(effects.DATE_PARSERS) and shape and shape.strings & {"now", "today"}:
                effect = effects.CLOCK
            if effect:
                shown = ".".join([use.name, *use.path]) if use.installed else name
                shown = shown.removeprefix("builtins.").replace("io.open", "open")
                return _words((*visit.path, shown), effect)
        return None

    def methods(self, visit: _Visit, recipe: Recipe) -> None:
        self.own_attributes.update(recipe.members)
        self.pending.extend(visit._replace(value=base) for base in recipe.parts)
        self.pending.append(_Visit(recipe.state[-1], (*visit.path, recipe.name), visit.is_built))
        # The methods of an installed base class call those that the user wrote.
        is_driven = visit.is_held or any(release(base.__module__) for base in visit.value.__mro__)
        for name, member in zip(recipe.members, recipe.state, strict=False):
            method = _Visit(member, visit.path)
            if name in _NEVER_CALLED:
                continue
            if name in _CONSTRUCTION:
                is_called = not visit.is_built
            else:
                is_called = name.startswith("__") or is_driven and "fit" not in name
            if is_called:
                self.pending.append(method)
            else:
                self.dormant.append((name, method))

    def telling_method(self) -> str | None:
        """A call such as `path.read_text()`, on a value that is known only when it runs."""
        methods = dict(effects.METHODS)
        for package in sorted(self.packages & effects.METHODS_OF.keys()):
            methods |= effects.METHODS_OF[package]
        for function in self.functions:
            shape = self.graph[function.value].shape
            if shape is None:
                continue
            called = shape.attributes | (shape.strings if self.calls_any_method else set())
            for name in sorted(methods.keys() & called - self.own_attributes):
                is_seeded = shape.keywords & effects.SEED_KEYWORDS
                if not (methods[name] == effects.RANDOM and is_seeded):
                    return _words((*function.path, f".{name}"), methods[name])
        return None
