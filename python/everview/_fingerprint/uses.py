"""Follows a function's reference to the value that it stands for now."""

import builtins
import collections
from dataclasses import dataclass, field
from types import CellType, FunctionType, ModuleType
from typing import Any

from everview._cell_names import as_written
from everview._fingerprint.installed import named
from everview._fingerprint.namespaces import UNBOUND, Namespaces, Variable
from everview._fingerprint.packages import release, release_of
from everview._fingerprint.recipe import ATOMS, Recipe
from everview._fingerprint.shape import Reference

_COLLECTIONS = (list, set, dict, collections.Counter, collections.defaultdict, collections.deque)
#: The methods of those that give nothing back.
_WRITES = {"append", "appendleft", "extend", "add", "update"}
#: What reaches variables by names that are computed as it runs.
_DYNAMIC = {"builtins.globals", "builtins.eval", "builtins.exec", "builtins.__import__"} | {
    *("importlib.import_module", "sys.modules", "sys._getframe", "inspect.currentframe")
}


@dataclass(eq=False)
class Use:
    """One reference of one function, followed through modules as far as it goes."""

    function: FunctionType
    reference: Reference
    value: Any = UNBOUND
    #: The attributes still to be read off `value`.
    path: tuple[str, ...] = ()
    #: The variables on the way, each but the last holding one of the user's modules.
    variables: list[Variable] = field(default_factory=list)
    imported: ModuleType | None = None
    #: The last installed module on the way, and the attribute read off it.
    installed: tuple[ModuleType, str] | None = None

    def __post_init__(self) -> None:
        scope, name, self.path = self.reference[:3]
        if scope in ("import", "from"):
            self.value = self.imported = self._import()
            if self.imported is None:
                self.value = UNBOUND
        else:
            home: Any = self.function.__globals__
            if scope == "free":
                cells = self.function.__closure__ or ()
                home = cells[self.function.__code__.co_freevars.index(name)]
            self._enter(Variable(home, name))
            if self.value is UNBOUND and scope == "global":
                self.value = vars(builtins).get(name, UNBOUND)
        while isinstance(self.value, ModuleType) and self.path:
            module, attribute = self.value, self.path[0]
            if len(self.path) == 1 and self.reference.access in ("store", "update"):
                break
            if release_of(module) is not None:
                self.installed, self.value = (
                    (module, attribute),
                    getattr(module, attribute, UNBOUND),
                )
            elif attribute in vars(module) and not self.installed:
                self._enter(Variable(vars(module), attribute))
            else:
                break
            self.path = self.path[1:]

    def _enter(self, variable: Variable) -> None:
        self.variables.append(variable)
        self.value = variable.value()

    def _import(self) -> ModuleType | None:
        name = self.reference.name.lstrip(".")
        level = len(self.reference.name) - len(name)
        members = self.path[:1] if self.reference.scope == "from" else ()
        try:
            return __import__(name, self.function.__globals__, None, members, level)
        except Exception:
            # The function meets the same error, if it comes to the import.
            return None

    @property
    def name(self) -> str:
        """As the code spells it, up to the value."""
        scope, name, path = self.reference[:3]
        root = name.partition(".")[0] if scope == "import" else name
        return as_written(".".join([root, *path[: len(path) - len(self.path)]]))

    def written(self) -> list[Any] | None:
        """If all it does is write, as to a log or a counter: the objects that it writes through."""
        access, path = self.reference.access, self.path
        if access == "read" and not (path and path[-1] in _WRITES):
            return None
        if access != "store item" and not path:
            return [] if access == "store" or type(self.value) in ATOMS else None
        objects = [self.value]
        for attribute in path if access == "store item" else path[:-1]:
            objects.append(getattr(objects[-1], "__dict__", {}).get(attribute))
        if access in ("read", "store item"):
            return objects if type(objects[-1]) in _COLLECTIONS else None
        held = getattr(objects[-1], "__dict__", {}).get(path[-1], UNBOUND)
        return objects if type(held) in ATOMS else None

    def writing_recipe(self, namespaces: Namespaces) -> Recipe:
        """Leaves the value out of the fingerprint, and lets the writes reach the original."""
        if self.variables and isinstance(cell := self.variables[-1].home, CellType):
            namespaces.share(cell)
        return Recipe("use", ("writes", self.path), make=lambda: self.bind(namespaces))

    def recipe(self, namespaces: Namespaces) -> Recipe:
        value = self.value
        recipe = Recipe("use", self.path, name=self.name, make=lambda: self.bind(namespaces))
        if value is UNBOUND:
            recipe.label = "unbound", self.name, self.path
        elif self.installed and type(value) not in ATOMS and not _is_code(value):
            # The package's own state, such as `sys.path`.
            recipe.state = [named(self.installed[0].__name__, self.installed[1])]
        else:
            recipe.state = [value]
            recipe.fill = lambda _, copies: self._assign(namespaces, copies[0])
        if dynamic := self._dynamic():
            recipe.refusal = f"`{dynamic}` can reach any variable"
        return recipe

    def _dynamic(self) -> str | None:
        if self.installed:
            module, name = self.installed[0].__name__, self.installed[1]
        elif callable(self.value) and release(getattr(self.value, "__module__", None)) == "":
            module, name = self.value.__module__, getattr(self.value, "__name__", "")
        else:
            return None
        has_namespace = name in ("eval", "exec") and (self.reference.arguments or 0) > 1
        return name if f"{module}.{name}" in _DYNAMIC and not has_namespace else None

    def bind(self, namespaces: Namespaces) -> None:
        """Leads the frozen function to the live value, until there is a copy."""
        if self.imported and release_of(self.imported) is None:
            name = self.reference.name
            package = self.function.__globals__.get("__package__") if name[0] == "." else None
            namespaces.redirect(package, name, self.reference.scope == "from", self.imported)
        if self._dynamic():
            for name in list(self.function.__globals__):
                namespaces.offer(Variable(self.function.__globals__, name))
        for variable in self.variables[:-1]:
            namespaces.assign(variable, namespaces.module(vars(variable.value())))
        if self.variables:
            namespaces.offer(self.variables[-1])

    def _assign(self, namespaces: Namespaces, copy: Any) -> None:
        if self.variables and not self.installed:
            namespaces.assign(self.variables[-1], copy)


def _is_code(value: object) -> bool:
    return callable(value) or isinstance(value, ModuleType)
