"""Looks at a folder now and then, and commits what differs from the ledger."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from everview._connectors.ends import Batch, Following, Reader
from everview._connectors.files.ledger import Ledger
from everview._connectors.intake import REFUSALS, Intake
from everview._errors import DataError
from everview._files import open_file
from everview._files.paths import format_named

if TYPE_CHECKING:
    from everview._connectors.files import Files

SCAN_SECONDS = 0.2
MOST_BYTES = 256_000_000
"""A commit takes no further file once it has this much, so that a restart repeats little work."""

# What programs call a file while they write it, or put beside their data.
_UNFINISHED_STARTS = (".", "_", "~")
_UNFINISHED_ENDS = (".tmp", ".temp", ".part", ".partial", ".crdownload", ".inprogress", "~")


@dataclass(frozen=True)
class _File:
    path: str
    stamp: str
    size: int
    modified: float
    since: float
    """When it was first seen with this stamp."""


class _StillWritten(Exception):
    pass


class FolderReader(Reader):
    def __init__(self, source: Files, following: Following) -> None:
        assert following.into is not None
        self._source, self._db, self._table = source, following.db, following.into
        self._ledger = Ledger(self._db, self._table)
        # A change of options makes every file count as rewritten.
        options = repr((source.format, sorted(source.options.items())))
        self._options = hashlib.blake2b(options.encode(), digest_size=4).hexdigest()
        with self._db.transaction(read_only=True):
            self._has_ledger = self._ledger.is_in_force()
            if self._has_ledger:
                self._ledger.require_same_columns()
            stamps = self._ledger.stamps() if self._has_ledger else {}
        self._written: dict[str, str | None] = {}
        self._present: dict[str, _File] = {}
        self._read: dict[str, str | None] = {}
        self._scan()
        for name, stamp in stamps.items():
            # A file that is there, but that the pattern does not match, is another job's.
            if name in self._present or not os.path.isfile(_path_of(name)):
                self._read[name] = None if following.position is None else stamp
        self._next_scan = 0.0

    def read(self, timeout: float) -> Batch | None:
        self._note_commit()
        if (pause := self._next_scan - time.monotonic()) > 0:
            time.sleep(min(pause, timeout))
            return None
        self._scan()
        removed = [name for name in self._read if name not in self._present]
        changed = {name: self._present[name] for name in self._differing() - set(removed)}
        settled = [(name, file) for name, file in changed.items() if self._is_settled(file)]
        arrived, size = {}, 0
        for name, file in sorted(settled, key=lambda each: (each[1].modified, each[0])):
            if size >= MOST_BYTES:
                self._next_scan = 0
                break
            arrived[name] = file
            size += file.size
        if not removed and not arrived:
            return None
        # The ledger is the position.
        return Batch("read", lambda intake: self._write(intake, removed, arrived))

    def goal(self) -> Callable[[], bool]:
        self._note_commit()
        self._scan()
        awaited = {name: self._stamp_now(name) for name in self._differing()}
        self._next_scan = 0

        def is_met() -> bool:
            self._note_commit()
            for name, stamp in list(awaited.items()):
                # One that has changed again was still being written.
                if self._stamp_now(name) != stamp or not self._differs(name):
                    del awaited[name]
            return not awaited

        return is_met

    def _note_commit(self) -> None:
        if self._written:
            for name, stamp in self._written.items():
                if stamp is None:
                    del self._read[name]
                else:
                    self._read[name] = stamp
            self._written = {}
            self._has_ledger = self._table in self._db
            self.lag = len(self._differing())

    def _stamp_now(self, name: str) -> str | None:
        return file.stamp if (file := self._present.get(name)) else None

    def _differs(self, name: str) -> bool:
        if file := self._present.get(name):
            return self._read.get(name) != file.stamp
        return name in self._read

    def _differing(self) -> set[str]:
        return {name for name in self._present.keys() | self._read if self._differs(name)}

    def _scan(self) -> None:
        began, before, self._present = time.monotonic(), self._present, {}
        for path in glob.iglob(self._source.pattern, recursive=True):
            if self._is_data(path) and (file := self._look_at(path)):
                name = _name_of(path)
                is_same = name in before and before[name].stamp == file.stamp
                self._present[name] = before[name] if is_same else file
        self.lag = len(self._differing())
        ended = time.monotonic()
        self._next_scan = ended + max(SCAN_SECONDS, 10 * (ended - began))

    def _is_data(self, path: str) -> bool:
        pattern = self._source.pattern
        if glob.escape(path) == pattern:
            return True
        # The names that the pattern spells out are meant, whatever they begin with.
        spelled = pattern.split(os.sep)
        names = [name for name in path.split(os.sep) if glob.escape(name) not in spelled]
        starts = tuple(each for each in _UNFINISHED_STARTS if not spelled[-1].startswith(each))
        if any(name.startswith(starts) for name in names) or path.lower().endswith(
            _UNFINISHED_ENDS
        ):
            return False
        return bool(self._source.format or format_named(path) or not pattern.endswith("*"))

    def _look_at(self, path: str) -> _File | None:
        try:
            facts = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(facts.st_mode):
            return None
        stamp = f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns} {self._options}"
        return _File(path, stamp, facts.st_size, facts.st_mtime, time.monotonic())

    def _is_settled(self, file: _File) -> bool:
        """By either clock, since that of a file server may be ahead."""
        age = max(time.time() - file.modified, time.monotonic() - file.since)
        return age >= self._source.settle

    def _write(self, intake: Intake, removed: list[str], arrived: dict[str, _File]) -> None:
        self._written = dict.fromkeys(removed)
        has_ledger = self._has_ledger or self._ledger.is_in_force()  # as another job may begin it
        if has_ledger:
            self._ledger.require_same_columns()
            for name in removed:
                self._ledger.retract(intake, name)
        elif self._table in self._db:
            self._ledger.begin()
            has_ledger = True
        first = self._ledger.last_number() + 1 if has_ledger else 1
        for number, (name, file) in enumerate(arrived.items(), first):
            stamp: str | None = file.stamp
            try:
                if file.size:
                    with self._db.transaction():
                        self._ledger.keep(number, self._batches(intake, file))
                    has_ledger = True
            except _StillWritten:
                continue
            except REFUSALS as error:
                if not self._is_unchanged(file):
                    continue
                intake.reject(name, None, str(error))
                stamp = None  # so that the next job tries it, and reports it, again
            if has_ledger:
                self._ledger.retract(intake, name)
                self._ledger.add(intake, name, number, stamp)
            self._written[name] = file.stamp

    def _batches(self, intake: Intake, file: _File) -> Iterator[pa.RecordBatch]:
        if _name_of(file.path) != file.path:
            raise DataError("the file's name is not UTF-8\nhint: Rename it.")
        schema = self._db[self._table].schema if self._table in self._db else None
        batches = open_file(file.path, schema, format=self._source.format, **self._source.options)
        if schema is None:
            intake.create(self._table, batches.schema)
            self._ledger.begin()
        self._db.table(self._table).insert(batches.schema.empty_table())  # refuses other columns
        for batch in batches:
            intake.check_stop()
            yield batch
        if not self._is_unchanged(file):
            raise _StillWritten

    def _is_unchanged(self, file: _File) -> bool:
        now = self._look_at(file.path)
        return now is not None and now.stamp == file.stamp


def _name_of(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()


def _path_of(name: str) -> str:
    """Undoes the escaping of bytes that are not UTF-8."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda escape: chr(int(escape[1], 16)), name)
