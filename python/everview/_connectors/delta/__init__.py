"""Delta Lake tables as sources and sinks."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from everview._arguments import listed
from everview._connectors.connector import Connector
from everview._connectors.delta.reader import DeltaReader
from everview._connectors.delta.writer import DeltaWriter
from everview._connectors.ends import (
    Following,
    Publishing,
    Reader,
    Sink,
    Source,
    Writer,
    client_library,
)
from everview._errors import PlanError

_SECRET_OPTION = re.compile("key|secret|token|password|sas|credential|service_account", re.I)


def delta(
    uri: str | os.PathLike[str],
    *,
    storage_options: Mapping[str, str] | None = None,
    primary_key: str | Sequence[str] | None = None,
    interval: float = 1.0,
) -> Connector:
    """A Delta Lake table, for `Database.follow` or `Database.publish`.

    Args:
        uri: Its folder, or a URI such as `s3://bucket/table`.
        storage_options: Those of the `deltalake` package. They are never stored or shown.
        primary_key: That of the table that follows it.
        interval: How many seconds pass between looks for a new version.
    """
    if not interval > 0:
        raise PlanError(f"interval must be above 0, not {interval}")
    options, key = dict(storage_options or {}), listed(primary_key)
    return Connector(Delta(os.fspath(uri), options, key, interval))


class Delta(Source, Sink):
    def __init__(self, uri: str, options: dict[str, str], key: list[str], interval: float) -> None:
        self.deltalake = client_library("deltalake", "delta")
        self.options, self.key, self.interval = options, key, interval
        secrets = [value for name, value in options.items() if _SECRET_OPTION.search(name)]
        if "://" in uri:
            parts = urlsplit(uri)
            secrets += [parts.password or "", unquote(parts.password or ""), parts.query]
            secrets += [value for name, value in parse_qsl(parts.query) if name == "sig"]
            self.uri, place = uri, parts.netloc.replace(f":{parts.password}@", "@")
            self._shown = f"{parts.scheme}://{place}{parts.path}".rstrip("/")
        else:
            self.uri = self._shown = os.path.abspath(os.path.expanduser(uri))
        self.name, self.secrets = f"delta {self._shown}", secrets

    def load(self) -> Any:
        """Its latest version. An update of an earlier one would miss a table that was made anew."""
        return self.deltalake.DeltaTable(self.uri, storage_options=self.options)

    def is_transient(self, error: Exception) -> bool:
        is_race = isinstance(error, self.deltalake.exceptions.CommitFailedError)
        # In the midst of a scan, a failure of the storage has no class of its own.
        is_storage = "object store error" in str(error).lower()
        return is_race or is_storage or super().is_transient(error)

    def target(self, into: str | None) -> str:
        return into or os.path.basename(self._shown)

    def open_reader(self, following: Following) -> Reader:
        return DeltaReader(self, following)

    def open_writer(self, publishing: Publishing) -> Writer:
        return DeltaWriter(self, publishing)
