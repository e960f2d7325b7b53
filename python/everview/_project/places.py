"""Places in a project's files, and errors that name them."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from everview._errors import Error, PlanError
from everview._statements import POSITION


class Place(NamedTuple):
    """A line of a file, whose path begins with the folder's as the user gave it."""

    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@contextmanager
def errors_at(place: Place, files: dict[str, Path]) -> Iterator[None]:
    """Puts a place before any error: its own if it has one, or else `place`.

    SQL counts its lines from `place`. `files` are the project's, by their absolute paths.
    """
    try:
        yield
    except (Exception, SystemExit) as error:
        message = str(error)
        for frame, line in traceback.walk_tb(error.__traceback__):
            if file := files.get(frame.f_code.co_filename):
                place = Place(file, line)
        if isinstance(error, SyntaxError) and (file := files.get(error.filename or "")):
            place, message = Place(file, error.lineno or 1), error.msg
        if isinstance(error, UnicodeDecodeError) and place.file.suffix.lower() == ".sql":
            place = Place(place.file, error.object[: error.start].count(b"\n") + 1)
            raise PlanError(f"{place}: it is not UTF-8\nhint: Save the file as UTF-8.") from error
        if not isinstance(error, Error):
            raise PlanError(f"{place}: {type(error).__name__}: {message}") from error
        where = str(place)
        if place.file.suffix.lower() == ".sql" and (position := POSITION.search(message)):
            where = f"{Place(place.file, place.line + int(position[1]) - 1)}:{position[2]}"
            message = POSITION.sub("", message, count=1)
        error.args = (f"{where}: {message}",)
        raise
