"""Runs a case, and says what became of each query.

Three databases take the same writes. One maintains the views. Another has none, and answers each
query from scratch: the two must agree bit for bit. DuckDB is compared with the second.
"""

import contextlib
import datetime
import functools
import re
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from thread_cluster import ThreadCluster, connect_on

import everview as ev

from .answers import Answer
from .marks import MAY_FAIL, constructs, ours, theirs
from .referee import Referee
from .steps import Check, Checkpoint, Define, Refresh, Reopen, Transaction, Verify, Write

# From least to most telling. A query has the last that any check gave it.
RESULTS = ["skipped", "refused", "empty", "compared", "fault"]


@dataclass
class Outcome:
    """What became of one definition, or with none, of the case as a whole."""

    step: Define | None
    constructs: set = field(default_factory=set)
    result: str = "skipped"
    reason: str = "it was never compared"
    detail: str = ""

    def reach(self, result, reason="", detail=""):
        if self.result != "fault" and RESULTS.index(result) >= RESULTS.index(self.result):
            self.result, self.reason, self.detail = result, reason, detail


def outcomes(case):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as resources:
        trial = _Trial(case, Path(folder), resources)
        try:
            for step in case.steps:
                trial.run(step)
        except Exception as error:
            reason = f"{type(error).__name__} from {type(step).__name__}"
            trial.outcomes.append(Outcome(None, set(), "fault", reason, f"{error}"))
        return trial.outcomes


def faults(case):
    return [outcome for outcome in outcomes(case) if outcome.result == "fault"]


class _Undo(Exception):
    pass


@dataclass
class _View:
    step: Define
    outcome: Outcome
    one_off: ev.Frame
    feed: ev.Feed | None = None
    replica: Counter = field(default_factory=Counter)


class _Trial:
    def __init__(self, case, folder, resources):
        self.case, self.folder, self.resources = case, folder, resources
        self.openings = 0
        self.db = self._open()
        self.plain = resources.enter_context(ev.connect(**case.options))
        self.referee = resources.enter_context(contextlib.closing(Referee()))
        self.views, self.outcomes, self.uncommitted = {}, [], []
        self.on_error, self.depth = "reject", 0
        self.told_plain, self.told_referee = {}, {}

    def run(self, step):
        """A step that a view rejects must change nothing. It is then repeated under quarantine."""
        try:
            self._run(step)
        except ev.DataError:
            if self.on_error == "quarantine":
                raise
            self.on_error = "quarantine"
            for name in self.views:
                self.db.sql(f"ALTER MATERIALIZED VIEW {name} SET (on_error = 'quarantine')")
            self._run(step)
        for sql in self.uncommitted:
            self.referee.execute(sql)
        self.uncommitted.clear()

    def _run(self, step):
        match step:
            case Write():
                self._write(step)
            case Define():
                self._define(step)
            case Transaction():
                self._transaction(step)
            case Refresh(name) if name in self.views:
                self.db[name].refresh()
            case Checkpoint():
                self.db.checkpoint()
            case Verify():
                self.db.verify()
            case Reopen(crashes):
                self._reopen(crashes)
            case Check(with_duckdb):
                for view in self.views.values():
                    self._check(view, with_duckdb)
                if with_duckdb:
                    self._compare_tables()

    def _open(self):
        path = self.folder / str(self.openings) if self.case.is_durable else None
        connect = ev.connect
        if self.case.workers:
            connect = functools.partial(connect_on, ThreadCluster(self.case.workers))
        return self.resources.enter_context(connect(path, sync=False, **self.case.options))

    def _reopen(self, crashes):
        if crashes:
            self.openings += 1
            shutil.copytree(self.folder / str(self.openings - 1), self.folder / str(self.openings))
        self.db.close()
        self.db = self._open()
        for view in self.views.values():
            self._subscribe(view)

    def _write(self, step):
        sql = ours(step.sql)
        if step.method:
            name, rows = re.search(r"INTO (\w+) (.*)", sql).groups()
            table = self.db[name]
            rows = self.plain.sql(rows).to_arrow().rename_columns(table.columns)
            getattr(table, step.method)(rows)
        else:
            self.db.sql(sql)
        self.plain.sql(sql)
        self.uncommitted.append(theirs(step.sql))

    def _transaction(self, step):
        before = len(self.uncommitted)
        self.depth += 1
        try:
            with self.plain.transaction(), self.db.transaction():
                for inner in step.steps:
                    self._run(inner)
                if not step.commits:
                    raise _Undo
        except (_Undo, ev.DataError) as error:
            del self.uncommitted[before:]
            if not isinstance(error, _Undo):
                raise
        finally:
            self.depth -= 1

    def _define(self, step):
        outcome = Outcome(step, constructs(step.query) | self._modes(step))
        try:
            one_off = self._one_off(step)
            self._install(step, _frame(self.db, step))
        except (ev.PlanError, ev.ParseError, ev.LimitError) as error:
            if not isinstance(self._referee_answer(step), Exception):
                outcome.reach("refused", _gist(error), str(error))
            outcome.reach("skipped", "both refuse it", str(error))
            return self.outcomes.append(outcome)
        self.outcomes.append(outcome)
        old, view = self.views.get(step.name), _View(step, outcome, one_off)
        self.views[step.name] = view
        if old and old.one_off.schema == one_off.schema:
            view.feed, view.replica = old.feed, old.replica
        else:
            self._subscribe(view)
        for reader in self.views.values() if old else []:
            if step.name in self._inputs(reader.step):
                reader.one_off = self._one_off(reader.step)

    def _one_off(self, step):
        for read in self._untold(step, self.told_plain):
            self.plain.sql(f"CREATE OR REPLACE VIEW {read.name} AS {ours(read.query)}")
        return _frame(self.plain, step)

    def _inputs(self, step):
        """The views beneath one, each after those that it reads."""
        names = [name for name in step.reads() if name in self.views]
        return [it for name in names for it in [*self._inputs(self.views[name].step), name]]

    def _untold(self, step, told):
        """A database learns of a view only when another reads it, since binding takes long."""
        for name in self._inputs(step):
            if told.get(name) is not self.views[name].step:
                told[name] = self.views[name].step
                yield told[name]

    def _install(self, step, frame):
        if step.is_staged and step.name in self.views:
            self.db[step.name].stage(frame).apply()
        else:
            self.db.create_view(step.name, frame, refresh=step.refresh, on_error=self.on_error)

    def _modes(self, step):
        modes = {
            "deferred" if step.refresh == "manual" else "immediate": True,
            "subscribed": step.is_subscribed,
            "replaced": step.name in self.views,
            "durable": self.case.is_durable,
            "memory limit": "memory_limit" in self.case.options,
            "cluster": self.case.workers,
        }
        return {f"mode {mode}" for mode, applies in modes.items() if applies}

    def _subscribe(self, view):
        if view.step.is_subscribed:
            view.feed, view.replica = self.db[view.step.name].subscribe(), Counter()

    def _compare_tables(self):
        for name in self.plain.tables():
            found, expected = Answer(self.db[name].to_arrow()), self.referee.answer(f"FROM {name}")
            assert found.agrees(expected, False), _difference(name, found, "DuckDB", expected)

    def _check(self, view, with_duckdb):
        outcome, stored = view.outcome, self.db[view.step.name]
        if outcome.result == "fault":
            return
        try:
            expected = Answer(view.one_off.to_arrow())
        except ev.DataError as error:
            return self._check_failure(view, error, with_duckdb)
        found = Answer(stored.to_arrow())
        if self.on_error == "quarantine" and (errors := stored.errors()):
            # In the query its inputs are spelled out, which may show that a failing part is unused.
            if self._inputs(view.step) and self._fails_on_stored_inputs(view.step):
                return outcome.reach("skipped", "an expression fails that the query can drop")
            outcome.reach("fault", "only the view fails", str(errors.to_pylist()[0]))
        elif not found.is_identical(expected, view.step.is_ordered):
            detail = _difference("the view", found, "the query", expected)
            outcome.reach("fault", "the view and the query differ", detail)
        elif view.feed and not self.depth and not _feed_is_right(view, stored):
            outcome.reach("fault", "the feed and the view differ")
        elif with_duckdb and outcome.result != "compared":
            self._compare(view, expected)

    def _fails_on_stored_inputs(self, step):
        try:
            _frame(self.db, step).to_arrow()
        except ev.DataError:
            return True
        return False

    def _check_failure(self, view, error, with_duckdb):
        outcome = view.outcome
        if any(self.db[name].errors() for name in self._inputs(view.step)):
            outcome.reach("skipped", "a view that it reads has set a row aside", str(error))
        elif not self.db[view.step.name].errors():
            outcome.reach("fault", "only the query fails", str(error))
        elif MAY_FAIL in outcome.constructs:
            outcome.reach("skipped", "an expression fails", str(error))
        elif with_duckdb and isinstance(self._referee_answer(view.step), Exception):
            outcome.reach("skipped", "both fail", str(error))
        elif with_duckdb:
            outcome.reach("fault", "it fails, but not in DuckDB", str(error))

    def _compare(self, view, found):
        outcome, is_ordered = view.outcome, view.step.is_ordered
        expected = self._referee_answer(view.step)
        if isinstance(expected, Exception):
            return outcome.reach("skipped", f"DuckDB: {_gist(expected)}", str(expected))
        if not found.agrees(expected, is_ordered):
            second = self.referee.answer(theirs(view.step.query), optimized=True)
            if not isinstance(second, Exception) and not second.agrees(expected, is_ordered):
                return outcome.reach("skipped", "DuckDB's optimizer changes its answer")
            detail = _difference("everview", found, "DuckDB", expected)
            outcome.reach("fault", "DuckDB has other rows", detail)
        elif not view.step.is_chain and not found.has_types_of(expected):
            detail = f"{found.schema.types} here, {expected.schema.types} in DuckDB"
            outcome.reach("fault", "DuckDB has other types", detail)
        outcome.reach("compared" if found.rows else "empty")

    def _referee_answer(self, step):
        for read in self._untold(step, self.told_referee):
            self.referee.define(read.name, theirs(read.query))
        return self.referee.answer(theirs(step.query))


def _frame(db, step):
    if step.is_chain:
        return eval(ours(step.query), {"db": db, "ev": ev, "col": ev.col, "datetime": datetime})
    return db.sql(ours(step.query))


def _feed_is_right(view, stored):
    while (change := view.feed.poll()) is not None:
        rows = Answer(change).rows
        weights = {repr(row[:-1]): row[-1] for row in rows}
        if len(weights) < len(rows) or not all(weights.values()):
            return False
        view.replica.update(weights)
    return view.replica == Answer(stored.stored().to_arrow()).bag()


def _difference(name, answer, other_name, other):
    return f"{name} has {answer.beside(other)}\n{other_name} has {other.beside(answer)}"


def _gist(error):
    """The start of a message, without what belongs to one query."""
    return re.sub(r'"[^"]*"|\'[^\']*\'|\d+', "_", str(error).partition("\n")[0])[:70]
