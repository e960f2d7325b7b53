"""Runs a function on the arguments that the engine has no result for.

What goes wrong with one argument is that argument's failure, which the engine keeps as data.
Only an interrupt, a lack of memory, or a batch that is no column of the right length, is raised.
"""

import reprlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from everview._errors import DataError, Error
from everview._everview import Results, Rows
from everview._udf_types import Classes, Convert, converted, plain

_SECONDS_BETWEEN_CHECKS = 0.02
_MOST_MESSAGE_CHARS = 1000
_PARTS_OF_A_FAILED_BATCH = 16
_CAUSES_OF_ONE_CALL = 8

_causes: deque[tuple[str, Exception]] = deque(maxlen=512)
"""Recent exceptions, by the text of their failure. Nothing else of them can be stored."""


def cause_of(message: str) -> Exception | None:
    """The exception behind the failure that an error's message ends with."""
    return next((cause for text, cause in reversed(list(_causes)) if message.endswith(text)), None)


@dataclass(frozen=True)
class Caller:
    """A function as the engine calls it."""

    name: str
    function: Callable[..., Any]
    batch: bool
    returns: str
    converters: Sequence[Convert]
    """One for each parameter. The last serves any further arguments."""
    classes: Classes = field(default_factory=dict)
    is_deterministic: bool = True

    def __call__(self, arguments: Rows, results: Results, may_stop: bool) -> None:
        run = _Run(self, results)
        if self.batch:
            steps = run.batches([column.chunk(0) for column in arguments.to_arrow().columns])
        else:
            steps = run.rows(arguments.tuples())
        for _ in steps:
            if (may_stop and run.failures) or results.is_cancelled():
                break
        # An error reports the first failure, or the least of those that a change brought.
        least = sorted(run.failures, key=lambda failure: failure[0])[:1]
        _causes.extend(run.failures[:_CAUSES_OF_ONE_CALL] + least)

    def convert(self, arguments: Sequence[Any]) -> Iterator[Any]:
        """The arguments in the classes of their parameters."""
        last = len(self.converters) - 1
        for position, argument in enumerate(arguments):
            yield converted(self.converters[min(position, last)], argument, self.classes)


class _Run:
    """One call of a `Caller`. Its methods yield wherever the call may be given up."""

    def __init__(self, caller: Caller, results: Results) -> None:
        self.caller, self.results = caller, results
        self.failures: list[tuple[str, Exception]] = []

    def rows(self, rows: list[tuple[Any, ...]]) -> Iterator[None]:
        caller, function = self.caller, self.caller.function
        if any(caller.converters):

            def function(*arguments: Any) -> Any:
                return caller.function(*caller.convert(arguments))

        done, size = 0, 1
        while done < len(rows):
            values, raised, began = [], None, time.monotonic()
            try:
                for row in rows[done : done + size]:
                    values.append(plain(function(*row)))
            except MemoryError:
                raise
            except Exception as error:
                raised = error
            # Slices grow while they are quick, so a slow function can still be cancelled soon.
            is_quick = time.monotonic() - began < _SECONDS_BETWEEN_CHECKS and raised is None
            size = size * 2 if is_quick else max(size // 2, 1)
            yield from self._add(values)
            done += len(values)
            if raised is not None:
                self._fail_by(raised)
                done += 1
            yield

    def batches(self, columns: list[pa.Array]) -> Iterator[None]:
        count, raised = len(columns[0]), None
        try:
            values = self.caller.function(*self.caller.convert(columns))
        except MemoryError:
            raise
        except Exception as error:
            raised = error
        if raised is None:
            yield from self._add(self._column(values, count))
        elif count == 1:
            self._fail_by(raised)
        else:
            # A failure must belong to an argument, or it would depend on the rest of the batch.
            for part in _parts(count):
                yield from self.batches([column[part] for column in columns])
        yield

    def _column(self, values: Any, count: int) -> Any:
        name, column = self.caller.name, _as_column(values)
        if column is None:
            raise DataError(
                f'function "{name}" returned {reprlib.repr(values)}, which is not a column\n'
                "hint: A batch function returns an Arrow or NumPy array, a Series or a list."
            )
        if len(column) != count:
            raise DataError(
                f'function "{name}" returned a column of length {len(column)}, '
                f"but its arguments have length {count}"
            )
        return column

    def _add(self, values: Any) -> Iterator[None]:
        if len(values) == 0:
            return
        try:
            self.results.add(values)
        except Error as error:
            if len(values) > 1:
                for part in _parts(len(values)):
                    yield from self._add(values[part])
                return
            value = values[0] if isinstance(values, list) else values.to_pylist()[0]
            self._fail(
                f"returned {reprlib.repr(value)} of type {type(value).__name__}, "
                f"which its return type {self.caller.returns} cannot hold",
                error,
            )
            yield

    def _fail_by(self, raised: Exception) -> None:
        text = str(raised)[:_MOST_MESSAGE_CHARS]
        self._fail(f"raised {type(raised).__name__}{': ' if text else ''}{text}", raised)

    def _fail(self, what: str, cause: Exception) -> None:
        message = f'function "{self.caller.name}" {what}'.encode(errors="replace").decode()
        self.results.fail(message)
        self.failures.append((message, cause))


def _parts(count: int) -> Iterator[slice]:
    size = -(-count // _PARTS_OF_A_FAILED_BATCH)
    return (slice(start, start + size) for start in range(0, count, size))


def _as_column(values: Any) -> Any:
    """A list or an Arrow array, or `None` if `values` is no column."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        if hasattr(values, "__arrow_c_stream__"):
            return pa.chunked_array(values)
        if hasattr(values, "__arrow_c_array__"):
            return pa.array(values)
        if hasattr(values, "__array_interface__") and values.ndim == 2 and values.shape[1] > 0:
            return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
        if hasattr(values, "__array_interface__") and values.ndim > 0 and values.dtype.kind != "O":
            return pa.array(values)
    except pa.ArrowException:
        pass  # values of mixed or unusual types, which are judged one by one
    if isinstance(values, str | bytes | dict | set) or getattr(values, "ndim", 1) == 0:
        return None
    return list(map(plain, values)) if hasattr(values, "__len__") else None
