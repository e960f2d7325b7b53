"""Finding files, and what their names say of them."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from everview._errors import DataError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "csv"),
    **dict.fromkeys([".ndjson", ".jsonl", ".json"], "ndjson"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}


def format_named(path: str) -> str | None:
    """The format that the end of a file's name stands for."""
    name = Path(path.lower())
    return _FORMATS.get((name.with_suffix("") if name.suffix in COMPRESSIONS else name).suffix)


def compression_of(path: str, given: str | None) -> str | None:
    """The codec that the option or else the name asks for."""
    if given in (None, "auto"):
        return COMPRESSIONS.get(Path(path.lower()).suffix)
    return None if given in ("none", "uncompressed") else given


def expanded(patterns: Sequence[str], folder: str | None = None) -> list[str]:
    """The files that the patterns name, those of each in order of name.

    `folder` was the working directory when they were given.
    """
    root = Path() if folder is None or Path(folder) == Path.cwd() else Path(folder)
    return [path for pattern in patterns for path in _matches(pattern, root)]


def _matches(pattern: str, root: Path) -> list[str]:
    shown = pattern if len(pattern) < 300 else f"{pattern[:80]}…"
    if re.match(r"\w+://", pattern):
        raise DataError(f'cannot read "{shown}"\nhint: Only local files are read.')
    with reading(shown):
        given = Path(pattern).expanduser()
        path = root / given
        if path.is_file():  # a name may hold brackets
            return [str(path)]
        if path.is_dir():
            raise DataError(f'"{shown}" is a folder\nhint: Name its files, as in "{path}/*.csv".')
        if path.exists():
            raise DataError(f'"{shown}" is not a regular file\nhint: Save it as one first.')
        found = glob.glob(str(given), root_dir=root, recursive=True)  # pathlib's takes hidden files
        if files := sorted(str(root / each) for each in set(found) if (root / each).is_file()):
            return files
    raise DataError(f'no file matches "{shown}"')


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Restates what the system or PyArrow finds wrong with a file."""
    try:
        yield
    except (OSError, ValueError, RuntimeError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f'cannot read "{path}": {reason}') from error
