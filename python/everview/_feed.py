"""A view's changes, commit by commit."""

import threading
from contextlib import suppress
from typing import Self

import pyarrow as pa

from everview._everview import Subscription


class Feed:
    """One table for each commit that changed a view: the view's columns, then `_weight`.

    A positive weight adds copies of the row and a negative one removes them. Both `for` and
    `async for` wait for each change, and end when the feed is closed.

    >>> import everview as ev
    >>> db = ev.connect()
    >>> t = db.create_table("t", {"a": [1]})
    >>> with db.create_view("v", "SELECT a * 2 AS b FROM t").subscribe(snapshot=False) as feed:
    ...     _ = t.insert({"a": [4]})
    ...     feed.poll().to_pylist()
    [{'b': 8, '_weight': 1}]
    """

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription

    def poll(self, timeout: float | None = 0) -> pa.Table | None:
        """The next change, or `None` if none comes in `timeout` seconds (`None`: no limit)."""
        return self._subscription.poll(timeout)

    @property
    def version(self) -> int:
        """The commit of the last change that was given."""
        return self._subscription.version()

    def close(self) -> None:
        """Stops collecting changes, and wakes a reader that is waiting."""
        self._subscription.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> pa.Table:
        if (change := self._subscription.poll(None)) is None:
            raise StopIteration
        return change

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> pa.Table:
        import asyncio

        # Other tasks get their turn even if changes never run out.
        await asyncio.sleep(0)
        while (change := self._subscription.poll(0)) is None:
            if self._subscription.is_closed():
                raise StopAsyncIteration
            await self._readiness()
        return change

    async def _readiness(self) -> None:
        """Waits without taking anything, so that a task that is cancelled loses no change."""
        import asyncio

        loop, ready, abandoned = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

        def wait() -> None:
            while not (abandoned.is_set() or self._subscription.wait()):
                pass
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(ready.set)

        # Not the loop's executor, all of whose few threads idle feeds would hold.
        threading.Thread(target=wait, name="everview feed", daemon=True).start()
        try:
            await ready.wait()
        finally:
            abandoned.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
