"""Sends functions to workers as they were frozen.

The user's own code travels by value. A worker may lack its files, or have imported an older
edit of them, and neither would match the function's fingerprint.
"""

import builtins
import io
import pickle
import sys
import threading
from importlib.machinery import ModuleSpec
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from ray import cloudpickle

from everview._errors import PlanError
from everview._fingerprint.namespaces import UNBOUND, Variable
from everview._fingerprint.packages import release_of
from everview._udf_calls import Caller

_ATTRIBUTES = ["__annotations__", "__defaults__", "__dict__", "__doc__", "__kwdefaults__"]
_ATTRIBUTES += ["__module__", "__name__", "__qualname__"]

_registering = threading.RLock()


def shipped(caller: Caller) -> bytes:
    """What `revived` takes, in any process that has the same packages."""
    file = io.BytesIO()
    pickle.dump(caller.name, file)
    try:
        _Pickler(file).dump(caller)
    except Exception as error:  # pickling runs the objects' own code
        raise PlanError(
            f"it cannot be sent to the workers: {error}\n"
            "hint: Open files, connections and locks inside the function."
        ) from error
    return file.getvalue()


def revived(code: bytes) -> Any:
    """The caller that was `shipped` as these bytes."""
    file = io.BytesIO(code)
    name = pickle.load(file)
    try:
        return pickle.load(file)
    except Exception as error:
        raise PlanError(
            f'a worker cannot load function "{name}": {type(error).__name__}: {error}\n'
            "hint: Every node needs the packages that it uses."
        ) from error


class _Namespace:
    """The globals of frozen functions, which they and a stand-in for their module share."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def __reduce__(self) -> tuple[Any, ...]:
        names = dict(self.names)
        if isinstance(spec := names.get("__spec__"), ModuleSpec):
            # Its loader may hold anything, as pytest's does. Imports need only the name.
            is_package = spec.submodule_search_locations is not None
            names["__spec__"] = ModuleSpec(spec.name, None, is_package=is_package)
        return _module, (names.pop("__builtins__")["__import__"],), names, None, None, _fill_module


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    """Left alone, cloudpickle would import the live module in place of a frozen one."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._namespaces: dict[int, _Namespace] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and _is_frozen(vars(value)):
            return _same, (self._namespace(vars(value)),)
        if isinstance(value, FunctionType) and _is_frozen(value.__globals__):
            attributes = {name: getattr(value, name) for name in _ATTRIBUTES}
            cells = (Variable(cell, "").value() for cell in value.__closure__ or ())
            state = attributes, {at: it for at, it in enumerate(cells) if it is not UNBOUND}
            parts = value.__code__, self._namespace(value.__globals__)
            return _function, parts, state, None, None, _fill_function
        home = sys.modules.get(value.__module__) if isinstance(value, type | FunctionType) else None
        if not isinstance(home, ModuleType) or release_of(home) is not None:
            return super().reducer_override(value)
        with _registering:
            if home.__name__ in cloudpickle.list_registry_pickle_by_value():
                return super().reducer_override(value)
            cloudpickle.register_pickle_by_value(home)
            try:
                return super().reducer_override(value)
            finally:
                cloudpickle.unregister_pickle_by_value(home)

    def _namespace(self, names: dict[str, Any]) -> _Namespace:
        return self._namespaces.setdefault(id(names), _Namespace(names))


def _is_frozen(names: dict[str, Any]) -> bool:
    own = names.get("__builtins__")
    importer = own.get("__import__") if isinstance(own, dict) else None
    return getattr(importer, "__module__", None) == Variable.__module__


def _same(value: object) -> object:
    return value


def _module(importer: object) -> ModuleType:
    module = ModuleType("")
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": importer}
    return module


def _fill_module(module: ModuleType, names: dict[str, Any]) -> None:
    vars(module).update(names)


def _function(code: CodeType, module: ModuleType) -> FunctionType:
    return FunctionType(code, vars(module), closure=tuple(CellType() for _ in code.co_freevars))


def _fill_function(function: FunctionType, state: tuple[dict[str, Any], dict[int, Any]]) -> None:
    for name, value in state[0].items():
        setattr(function, name, value)
    for at, cell in enumerate(function.__closure__ or ()):
        if at in state[1]:
            cell.cell_contents = state[1][at]
