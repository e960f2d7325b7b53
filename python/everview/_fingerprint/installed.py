"""Recipes for what belongs to Python or an installed package, and is known by its name."""

import functools
import sys
from types import ModuleType
from typing import Any

from everview._fingerprint.packages import public_name, release
from everview._fingerprint.recipe import Recipe

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


def named(module: str, name: str) -> Recipe:
    dotted = public_name(module, name)
    return Recipe("installed", (dotted, release(module)), name=dotted)


def by_own_name(value: Any) -> Recipe | None:
    """The recipe of a function or class that an installed module has under its own name."""
    module = getattr(value, "__module__", None)
    name = getattr(value, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(name, str) or release(module) is None:
        return None
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return named(module, name) if getattr(found, "__func__", found) is value else None


def is_installed_class(cls: type) -> bool:
    """A class that `exec` or a factory made may name a module that does not have it."""
    if not cls.__flags__ & _HEAP_TYPE or cls.__flags__ & _IMMUTABLE_TYPE:
        return True
    # Before Python 3.12, some of its own compiled classes are neither.
    is_private = cls.__module__.startswith("_") and release(cls.__module__) == ""
    return is_private or by_own_name(cls) is not None


def singleton(value: object) -> Recipe | None:
    """The recipe of an object that the module of its class holds, such as `os.environ`."""
    module = sys.modules.get(type(value).__module__)
    if not isinstance(module, ModuleType):
        return None
    name = _names_by_identity(module).get(id(value))
    if name is None or vars(module).get(name) is not value or module.__name__ == "builtins":
        return None
    return named(module.__name__, name)


@functools.lru_cache(maxsize=256)
def _names_by_identity(module: ModuleType) -> dict[int, str]:
    return {id(value): name for name, value in sorted(vars(module).items(), reverse=True)}
