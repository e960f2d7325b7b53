"""A folder of files as a source: the table holds the rows of the files that are there now."""

from __future__ import annotations

import os
from glob import escape
from pathlib import Path
from typing import Any, Literal

from everview._arguments import require_choice
from everview._connectors.connector import Connector
from everview._connectors.ends import Following, Reader, Source
from everview._errors import PlanError


def files(
    glob: str | os.PathLike[str],
    *,
    format: Literal["csv", "parquet", "ndjson"] | None = None,
    settle: float = 1.0,
    **options: Any,
) -> Connector:
    """The files that match a glob, or that are in a folder, as a source for `Database.follow`.

    A new file adds its rows, and a rewritten or removed one retracts them.

    Args:
        format: `"csv"`, `"parquet"` or `"ndjson"`; by default, what each file's name ends in.
        settle: The seconds for which a file must be left alone before it counts as whole.
        options: Those of `Database.read_csv` and its like.
    """
    require_choice("format", format, (None, "csv", "parquet", "ndjson"))
    if not settle >= 0:
        raise PlanError(f"settle cannot be {settle}")
    path = os.path.expanduser(glob)
    if "://" in path:
        raise PlanError("ev.files follows local files, not a URL")
    if os.path.isdir(path) or path.endswith(os.sep):
        path = os.path.join(escape(path) if os.path.isdir(path) else path, "*")
    # Absolute, so that neither the job nor its name depends on the working directory.
    pattern = os.path.normpath(os.path.join(escape(os.getcwd()), path))
    return Connector(Files(pattern, format, settle, options))


class Files(Source):
    def __init__(
        self, pattern: str, format: str | None, settle: float, options: dict[str, Any]
    ) -> None:
        self.name = f"files {pattern}"
        self.pattern, self.format, self.settle, self.options = pattern, format, settle, options

    def target(self, into: str | None) -> str:
        folders = (each.name for each in Path(self.pattern).parents)
        return into or next(name for name in folders if escape(name) == name) or "files"

    def open_reader(self, following: Following) -> Reader:
        from everview._connectors.files.reader import FolderReader

        return FolderReader(self, following)
