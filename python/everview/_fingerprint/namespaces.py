"""The private modules and closure cells in which frozen functions find their outer names."""

import builtins
import contextlib
from dataclasses import dataclass
from types import CellType, ModuleType
from typing import Any

UNBOUND: Any = object()
_MODULE_ATTRIBUTES = ("__name__", "__package__", "__spec__", "__file__", "__path__")


@dataclass(frozen=True, eq=False)
class Variable:
    """A global of a module, or a closure cell."""

    home: dict[str, Any] | CellType
    name: str

    @property
    def key(self) -> tuple[int, str]:
        return id(self.home), self.name

    def value(self) -> Any:
        if isinstance(self.home, dict):
            return self.home.get(self.name, UNBOUND)
        try:
            return self.home.cell_contents
        except ValueError:
            return UNBOUND


class Namespaces:
    """One stand-in for each module and cell, so that frozen functions share what theirs did."""

    def __init__(self) -> None:
        self._modules: dict[int, ModuleType] = {}
        self._cells: dict[int, CellType] = {}
        self._imports: dict[tuple[Any, str, bool], ModuleType] = {}
        self._builtins = vars(builtins) | {"__import__": _importer(self._imports)}

    def module(self, names: dict[str, Any]) -> ModuleType:
        if id(names) not in self._modules:
            module = self._modules[id(names)] = ModuleType("")
            vars(module).update({name: names[name] for name in _MODULE_ATTRIBUTES if name in names})
            vars(module)["__builtins__"] = self._builtins
        return self._modules[id(names)]

    def cell(self, cell: CellType) -> CellType:
        if id(cell) not in self._cells:
            self._cells[id(cell)] = CellType()
            with contextlib.suppress(ValueError):
                self._cells[id(cell)].cell_contents = cell.cell_contents
        return self._cells[id(cell)]

    def share(self, cell: CellType) -> None:
        self._cells[id(cell)] = cell

    def assign(self, variable: Variable, value: Any) -> None:
        if value is UNBOUND:
            return
        if isinstance(variable.home, dict):
            vars(self.module(variable.home))[variable.name] = value
        else:
            self.cell(variable.home).cell_contents = value

    def offer(self, variable: Variable) -> None:
        """Gives a global its live value, unless it has a frozen one."""
        if isinstance(variable.home, dict) and variable.name not in vars(
            self.module(variable.home)
        ):
            self.assign(variable, variable.value())

    def redirect(self, package: object, name: str, is_from: bool, module: ModuleType) -> None:
        """Makes an import statement in a frozen function give the stand-in of `module`."""
        self._imports[package, name, is_from] = self.module(vars(module))


def _importer(imports: dict[tuple[Any, str, bool], ModuleType]) -> Any:
    def frozen_import(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        package = globals.get("__package__") if level else None
        module = imports.get((package, "." * level + name, bool(fromlist)))
        if module is None:
            return __import__(name, globals, locals, fromlist, level)
        for unread in set(fromlist or ()) - vars(module).keys():
            live = __import__(name, globals, locals, fromlist, level)
            if hasattr(live, unread):
                setattr(module, unread, getattr(live, unread))
        return module

    return frozen_import
