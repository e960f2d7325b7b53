"""This process's connection to Ray, of which it can have only one."""

import atexit
import logging
import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from everview._errors import PlanError, StorageError

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_SECONDS_TO_ANSWER = 10
_MOST_LOCAL_OBJECT_BYTES = 2 << 30


class Runtime:
    """One connection, from `ray.init` to `ray.shutdown`."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.idle_actors: list[Any] = []
        """Those that closed databases have left. Starting one takes a second or more."""
        self._process, self._identity = os.getpid(), _identity()
        self._is_exiting = False
        atexit.register(setattr, self, "_is_exiting", True)  # runs before Ray's own

    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    def is_live(self) -> bool:
        return not (self._is_exiting or self.is_inherited()) and self._identity == _identity()

    def require_live(self) -> None:
        if not self.is_live():
            raise StorageError("this process has left the Ray cluster that ran the workers")

    def cores(self) -> dict[str, float]:
        """Of each node that takes work. A head node often has none, to keep work away."""
        nodes = [node for node in ray.nodes() if node["Alive"]]
        cores = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in nodes}
        if not any(cores.values()):
            raise StorageError("the Ray cluster has no node with a CPU")
        return {node: count for node, count in cores.items() if count}


def _identity() -> object:
    if not ray.is_initialized():
        return None
    with suppress(AttributeError, AssertionError):  # another thread is shutting it down
        return ray.get_runtime_context().get_worker_id(), ray.get_runtime_context().get_node_id()
    return None


_joining = threading.Lock()
_current: Runtime | None = None


def joined(address: str) -> Runtime:
    """The connection to the cluster at `address`, which is started if it is "local"."""
    global _current
    if _current is not None and _current.is_inherited():
        raise PlanError(
            "a forked process cannot use Ray if its parent has\n"
            'hint: Start it with multiprocessing\'s method "spawn".'
        )
    with _joining:
        if not ray.is_initialized():
            _init(address)
            _current = Runtime(address)
        elif _current is None or not _current.is_live():
            _current = Runtime("auto")
        if address not in ("auto", _current.address, ray.get_runtime_context().gcs_address):
            raise PlanError(
                f'cannot use the cluster "{address}": this process is connected to another\n'
                'hint: Pass cluster="auto" to use that one, or call ray.shutdown() first.'
            )
        return _current


def _init(address: str) -> None:
    host = None if address in ("local", "auto") else _answering_host(address)
    options: dict[str, Any] = {"logging_level": logging.ERROR}
    if address == "local":
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        # Only messages pass through Ray's store, which would take 30% of memory.
        options |= {"object_store_memory": min(_MOST_LOCAL_OBJECT_BYTES, memory // 10)}
        options |= {"include_dashboard": False}
    started: Future[None] = Future()

    def keep() -> None:
        try:
            with ExitStack() as stack:
                if address == "local" or host in _LOOPBACK:
                    stack.enter_context(on_this_machine_only())
                ray.init(address, **options)
        except BaseException as error:
            started.set_exception(error)
            return
        started.set_result(None)
        threading.Event().wait()

    # Linux ends Ray's processes with the thread that started them, which the caller's may outlive.
    threading.Thread(target=keep, name="everview ray", daemon=True).start()
    try:
        started.result()
    except Exception as error:
        raise StorageError(f'cannot use the Ray cluster "{address}": {error}') from error


def _answering_host(address: str) -> str:
    """Ray itself would keep trying for minutes."""
    if "://" in address:
        raise PlanError(
            f'Ray Client, as in "{address}", is not supported\n'
            'hint: Run this program on a node of the cluster, and give an address like "head:6379".'
        )
    host = port = None
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    if not host or not port:
        raise PlanError(
            f'"{address}" is not a Ray address\n'
            'hint: Give a host and a port, as in "head:6379", or "local" or "auto".'
        )
    try:
        socket.create_connection((host, port), _SECONDS_TO_ANSWER).close()
    except (OSError, UnicodeError) as error:
        raise StorageError(f'cannot reach the Ray cluster "{address}": {error}') from error
    return host


@contextmanager
def on_this_machine_only() -> Iterator[None]:
    """Nodes that are started meanwhile listen and connect on the loopback interface alone.

    Ray has no options for some of this. If a release lacks one of the names, nothing is started.
    """
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, it makes the address 127.0.0.1
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_task_events_report_interval_ms": "0",
        "RAY_enable_metrics_collection": "0",
        "RAY_enable_gpu_metrics_collection": "0",
    }
    node = "ray._private.node.Node"
    resources = "ray._private.resource_and_label_spec.ResourceAndLabelSpec"
    # After a shutdown, any call would start Ray again with its defaults. This one is for good.
    patch("ray._private.auto_init_hook.enable_auto_connect", False).__enter__()
    with (
        _environment(settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage reports off, it asks cloud metadata services.
        patch(f"{node}.start_api_server"),
        patch(f"{node}.start_monitor"),  # the autoscaler, which serves metrics
        patch(f"{resources}._get_current_node_accelerator", return_value=(None, 0)),
    ):
        yield


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    """`patch.dict` would empty the environment for a moment, under other threads."""
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
