"""A view's changes, commit by commit."""

from typing import Self

import pyarrow as pa

from everview._everview import Subscription


class Feed:
    """One table for each commit that changed a view: the view's columns, then `_weight`.

    A positive weight adds copies of the row and a negative one removes them. Iterating waits for
    each change, and ends when the feed is closed.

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
