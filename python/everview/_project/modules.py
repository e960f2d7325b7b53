"""Imports a folder's Python files afresh, and leaves no trace of them.

The folder is a package of its own name. What is at its top can be imported without that name too,
as if a script in the folder were running, but never hides the standard library.
"""

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

_RESERVED = sys.stdlib_module_names | {"everview", "pyarrow", "__main__"}
#: `sys.modules` is shared, and two projects may both have a `helpers`.
_ONE_AT_A_TIME = threading.RLock()


class _FromSource(SourceFileLoader):
    """Cached bytecode would hide an edit that keeps the file's size and second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Alias(Loader):
    def __init__(self, target: str) -> None:
        self._target = target

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._target)


class _Finder(MetaPathFinder):
    def __init__(self, folder: Path, files: list[Path]) -> None:
        within = {file: file.relative_to(folder).with_suffix("").parts for file in files}
        tops = {parts[0] for parts in within.values()}
        self._root = folder.resolve().name.replace(".", "_") or "_"
        while self._root in _RESERVED or self._root in tops:
            self._root += "_"
        self._tops = ({self._root} | tops) - _RESERVED if files else set()
        self._folders: dict[str, Path] = {}
        self.files: dict[str, Path] = {}
        for file, parts in within.items():
            names = [self._root, *(part.replace(".", "_") for part in parts)]
            for depth in range(len(parts)):
                self._folders[".".join(names[: depth + 1])] = folder.joinpath(*parts[:depth])
            name = ".".join(names).removesuffix(".__init__")
            while name in self.files:
                name += "_"
            self.files[name] = file

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        file, folder = self.files.get(name), self._folders.get(name)
        if not (file or folder):
            target = f"{self._root}.{name}"
            is_known = target in self.files or target in self._folders
            return ModuleSpec(name, _Alias(target)) if is_known and self.owns(name) else None
        origin = str(file.absolute()) if file else None
        spec = ModuleSpec(name, _FromSource(name, origin) if origin else None, origin=origin)
        spec.has_location = file is not None
        spec.submodule_search_locations = [str(folder.absolute())] if folder else None
        return spec

    def owns(self, name: str) -> bool:
        return name.partition(".")[0] in self._tops

    def take_out_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if self.owns(name)}


@contextmanager
def importable(folder: Path, files: list[Path]) -> Iterator[dict[str, Path]]:
    """Gives `files` by the names of their modules. Others of those names are set aside."""
    finder = _Finder(folder, files)
    with _ONE_AT_A_TIME:
        hidden = finder.take_out_modules()
        sys.meta_path.insert(0, finder)
        try:
            yield finder.files
        finally:
            sys.meta_path.remove(finder)
            finder.take_out_modules()
            sys.modules.update(hidden)
