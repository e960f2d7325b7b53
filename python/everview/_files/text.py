"""Opening a file as text, and the errors that name one of its lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import pyarrow as pa

from everview._errors import DataError
from everview._files.options import Options
from everview._files.paths import compression_of, reading


@contextmanager
def opened_text(path: str, options: Options) -> Iterator[TextIO]:
    """The text without its byte-order mark, and with its line ends as they are."""
    with reading(path):
        try:
            with _decoded(path, options, "strict") as text:
                yield text
        except UnicodeError as error:
            with _decoded(path, options, "replace") as text:
                line = next((n for n, line in enumerate(text, 1) if "\ufffd" in line), 1)
            raise not_text(path, line, options) from error


def not_text(path: str, line: int, options: Options) -> DataError:
    return bad_line(
        path,
        line,
        f"it is not {options.encoding} text",
        'Name its encoding, as in encoding="cp1252" or encoding="utf-16".',
    )


def bad_line(
    path: str, line: int, problem: str, hint: str | None = None, column: str | None = None
) -> DataError:
    place = f'"{path}", line {line}' + ("" if column is None else f', column "{column}"')
    return DataError(f"cannot read {place}: {problem}" + (f"\nhint: {hint}" if hint else ""))


def _decoded(path: str, options: Options, errors: str) -> TextIO:
    stream = pa.input_stream(pa.OSFile(path), compression_of(path, options.compression))
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    return io.TextIOWrapper(stream, encoding, errors, newline="")
