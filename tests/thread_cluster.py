"""A cluster whose workers are threads of this process, and can be lost at a chosen message."""

import itertools
import queue
import threading
from contextlib import contextmanager, suppress
from unittest.mock import patch

import everview as ev
from everview._everview import Worker


class ThreadCluster:
    """A link. `messages` counts those from the driver and between workers."""

    def __init__(self, workers):
        self.workers, self.restarts, self.messages, self.is_closed = workers, 0, 0, False
        self._lock = threading.RLock()
        self._doom = None
        self._processes = [_Process(self) for _ in range(workers)]

    def lose(self, rank):
        self._processes[rank].kill()

    def lose_at(self, count, handled=False):
        """Loses the receiver of the message `count` from now, before or after it is `handled`."""
        self._doom = self.messages + count, handled

    def send(self, messages):
        replies = _Replies()
        for rank, message in messages:
            self._deliver(rank, message, lambda reply, rank=rank: replies.put((rank, reply)))
        return replies

    def restart(self):
        with self._lock:
            self.restarts += 1
            self._processes = [it if it.worker else _Process(self) for it in self._processes]

    def close(self):
        self.is_closed = True
        for process in self._processes:
            process.kill()

    def _deliver(self, rank, message, answer):
        with self._lock:
            process, doom = self._processes[rank], self._doom
            handled = doom[1] if doom and doom[0] == self.messages else None
            self.messages += 1
        if handled is False:
            process.kill()
        process.handle(message, answer, is_last=handled is True)


class _Replies(queue.SimpleQueue):
    def next(self, timeout):
        with suppress(queue.Empty):
            return self.get(timeout=timeout)


class _Process:
    """A thread cannot be killed, so a lost worker may run on. Nobody hears from it again.

    It still hears until its work has ended, or it would wait for its peers in every later test.
    """

    def __init__(self, cluster):
        self._cluster, self._answers, self._numbers = cluster, {}, itertools.count()
        self.worker, self._running = Worker(self._post), {}

    def handle(self, message, answer, is_last):
        def run():
            try:
                reply = worker.handle(message)
            except BaseException:
                self.kill()
                raise
            finally:
                del self._running[number]
            if is_last:
                self.kill()
            self._answer(number, reply)

        number = next(self._numbers)
        self._answers[number] = answer
        if self.worker is None:
            self._answer(number, None)
        if worker := self.worker or next(iter(self._running.copy().values()), None):
            self._running[number] = worker
            threading.Thread(target=run, name="worker", daemon=True).start()

    def kill(self):
        self.worker = None
        for number in list(self._answers):
            self._answer(number, None)

    def _answer(self, number, reply):
        if answer := self._answers.pop(number, None):
            answer(reply)

    def _post(self, messages):
        if self.worker is None:
            return False
        replies = self._cluster.send(messages)
        return all(replies.get()[1] is not None for _ in messages)


def connect_on(cluster, path=None, **options):
    """Like `ev.connect`."""
    with patch("everview._database._link", lambda *_: cluster):
        return ev.connect(path, **options)


@contextmanager
def every_database_on(workers):
    """Meanwhile, each `connect` in this process that names no cluster gets one of threads."""
    from everview._database import _link

    def link(cluster, count):
        return _link(cluster, count) or ThreadCluster(workers)

    with patch("everview._database._link", link):
        yield
