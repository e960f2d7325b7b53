"""Recipes for NumPy and Arrow data, which are hashed by value whatever their layout in memory."""

import hashlib
import sys
from typing import Any

from everview._fingerprint.packages import release
from everview._fingerprint.recipe import Recipe


def array_recipe(value: Any) -> Recipe | None:
    numpy, arrow = sys.modules.get("numpy"), sys.modules.get("pyarrow")
    if numpy and type(value) in (numpy.ndarray, numpy.memmap):
        return _numpy(numpy, value)
    if arrow and isinstance(
        value, arrow.Array | arrow.ChunkedArray | arrow.Table | arrow.RecordBatch
    ):
        return _arrow(arrow, value)
    return None


def _numpy(numpy: Any, array: Any) -> Recipe:
    label = "ndarray", release("numpy"), array.shape
    copy = numpy.array(array, order="K")
    if not array.dtype.hasobject:
        return Recipe("object", (label, _numbers(numpy, copy)), [array.dtype], lambda _: copy)

    def fill(_: object, state: list[Any]) -> None:
        for index, item in zip(numpy.ndindex(copy.shape), state[0], strict=True):
            copy[index] = item

    return Recipe("object", label, [array.dtype], lambda _: copy, [copy.ravel().tolist()], fill)


def _numbers(numpy: Any, array: Any) -> Any:
    if array.dtype.names:
        # Field by field, as the padding between fields holds anything.
        return [_numbers(numpy, array[name]) for name in array.dtype.names]
    flat = numpy.ascontiguousarray(array).reshape(-1)
    return hashlib.sha256(flat.view("u1") if flat.nbytes else b"").digest()


def _arrow(arrow: Any, value: Any) -> Recipe:
    is_column = isinstance(value, arrow.Array | arrow.ChunkedArray)
    table = arrow.table({"": value} if is_column else value)
    sink = arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, table.schema) as writer:
        # Joining chunks copies them, without the bytes that lie around a slice.
        writer.write_table(arrow.concat_tables([table, table[:0]]).combine_chunks())
    stream = sink.getvalue()

    def make(*_: object) -> Any:
        # Arrow data cannot be written to, but may be a view of a NumPy array that can.
        copy = arrow.ipc.open_stream(stream).read_all()
        if not len(value) or copy.schema != table.schema:
            return value
        if isinstance(value, arrow.Array):
            return copy.column(0).chunk(0)
        if isinstance(value, arrow.RecordBatch):
            return copy.to_batches()[0]
        return copy.column(0) if is_column else copy

    return Recipe("object", hashlib.sha256(stream).digest(), [type(value)], make)
