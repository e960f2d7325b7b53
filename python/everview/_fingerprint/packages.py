"""Tells installed code, which is known by name and version, from the user's own, which is read."""

import csv
import functools
import hashlib
import importlib.machinery
import re
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

_STANDARD = Path(sysconfig.get_path("stdlib"))


def release(module_name: object) -> str | None:
    """What identifies the installed code of a module, or `None` if it is the user's own."""
    module = sys.modules.get(module_name) if isinstance(module_name, str) else None
    if module is None and isinstance(module_name, str):
        # Extensions name modules that do not exist, within packages that do.
        module = sys.modules.get(module_name.partition(".")[0])
    return release_of(module) if isinstance(module, ModuleType) else None


def release_of(module: ModuleType) -> str | None:
    names = vars(module)
    name, file = names.get("__name__", ""), names.get("__file__")
    top = name.partition(".")[0]
    if top == "__main__":
        return None
    if top == "everview":
        return ""
    if file is None and top != name and isinstance(sys.modules.get(top), ModuleType):
        return release_of(sys.modules[top])
    if file is None:
        return "" if top in sys.stdlib_module_names else None
    installed = _release(name, file, module, id(names.get("__spec__")))
    # After an upgrade under a running process, the imported version is the one that runs.
    running = getattr(sys.modules.get(top), "__dict__", {}).get("__version__")
    return f"{installed} {running}" if installed and isinstance(running, str) else installed


@functools.lru_cache(maxsize=4096)
def _release(name: str, file: str, *_import: object) -> str | None:
    """`_import` differs when the module is imported again, perhaps after an upgrade."""
    path = Path(file)
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names and path.is_relative_to(_STANDARD):
        return ""
    depth = name.count(".") + path.name.startswith("__init__.")
    # A compiled module may go by a shorter name than its place in a package gives it.
    sites = (folder for folder in path.parents if folder.name.endswith("-packages"))
    root = next(sites, path.parents[depth] if depth < len(path.parents) else path.parent)
    if (version := _installed(root, path.relative_to(root).as_posix())) is not None:
        return version
    if file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)):
        return hashlib.sha256(path.read_bytes()).hexdigest()
    return None


def _installed(root: Path, file: str) -> str | None:
    """The version of the distribution in `root` that has `file`."""
    top = file.partition("/")[0].removesuffix(".py")
    likeliest_first = sorted(root.glob("*-info"), key=lambda info: top not in info.name.lower())
    for info in likeliest_first:
        record = _text(info / "RECORD")
        if f"\n{file}," in f"\n{record}":
            if not (info / "direct_url.json").exists() or "conda" in _text(info / "INSTALLER"):
                return _version(info)
            # Installed from a folder or a repository, where code changes under one version.
            rows = csv.reader(record.splitlines())
            sources = sorted(row[:2] for row in rows if row and row[0].endswith((".py", ".so")))
            return f"{_version(info)} {hashlib.sha256(ascii(sources).encode()).hexdigest()}"
        # System packages list no files. In a project's own folder, this marks an editable install.
        unlisted = not record.strip() and root.name.endswith("-packages")
        if unlisted and top in [
            info.name.partition("-")[0],
            *_text(info / "top_level.txt").split(),
        ]:
            return _version(info)
    return None


def _version(info: Path) -> str:
    stated = re.search("^Version: (.*)", _text(info / "METADATA"), re.MULTILINE)
    return stated[1] if stated else info.stem


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def public_name(module_name: str, name: str) -> str:
    """A dotted name without the private modules among which Python and everview move code."""
    top, *inner = module_name.split(".")
    if top in sys.stdlib_module_names:
        top = {"posix": "os", "nt": "os"}.get(top, top.lstrip("_"))
        inner = [part for part in inner if not part.startswith("_")]
    elif top == "everview" and inner and inner[0].startswith("_"):
        inner = []
    return ".".join([top, *inner, name] if name else [top, *inner])
