"""What the files of a folder declare."""

import importlib
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from everview._errors import PlanError
from everview._everview import declared_views
from everview._project.declarations import CreateView, Declaration, collected
from everview._project.modules import importable
from everview._project.places import Place, errors_at
from everview._statements import statements
from everview._udf import Udf


@dataclass(frozen=True)
class Project:
    """Its views and functions, by their names in lower case."""

    views: dict[str, Declaration]
    #: All those of each name, with the first file that has each.
    functions: dict[str, dict[Udf, Path]]
    #: The Python files, by their absolute paths.
    files: dict[str, Path]


@contextmanager
def read_project(folder: Path) -> Iterator[Project]:
    """Within the block, the project's functions can import its modules."""
    paths = sorted(_files_in(folder))
    for path in paths:
        if path.suffix != ".py" and path.suffix.lower() == ".py":
            raise PlanError(f"{path}: Python cannot import it\nhint: End its name with .py.")
    sources = {str(path.absolute()): path for path in paths if path.suffix == ".py"}
    functions: dict[str, dict[Udf, Path]] = defaultdict(dict)
    with importable(folder, list(sources.values())) as modules:
        with collected(sources) as declarations:
            for module, path in modules.items():
                with errors_at(Place(path, 1), sources):
                    names = vars(importlib.import_module(module))
                for name, value in names.items():
                    if isinstance(value, Udf):
                        functions[name.lower()].setdefault(value, path)
        for path in paths:
            if path.suffix.lower() == ".sql":
                with errors_at(Place(path, 1), sources):
                    declarations += _declared_in_sql(path)
        yield Project(_by_name(declarations), functions, sources)


def _files_in(folder: Path) -> Iterator[Path]:
    """A part that is passed over by mistake would have its views pruned, so links are followed."""

    def refuse(error: OSError) -> NoReturn:
        raise PlanError(f'cannot read the folder "{error.filename}": {error.strerror}')

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen or "pyvenv.cfg" in files:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def _declared_in_sql(path: Path) -> Iterator[Declaration]:
    text = path.read_text(encoding="utf-8-sig")
    for (line, column, name), found in zip(declared_views(text), statements(text), strict=True):
        if name is None:
            yield Declaration(path.stem, Place(path, 1), text)
        else:
            # The padding keeps the columns of errors as they are in the file.
            statement = " " * (column - 1) + found.text
            yield Declaration(name, Place(path, line), CreateView(statement))


def _by_name(declarations: list[Declaration]) -> dict[str, Declaration]:
    views: dict[str, Declaration] = {}
    for each in sorted(declarations, key=lambda declaration: declaration.place):
        if (first := views.setdefault(each.name.lower(), each)) is not each:
            raise PlanError(
                f'{each.place}: view "{each.name}" is already declared at {first.place}'
            )
    return views
