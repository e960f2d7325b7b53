"""Defines a project's views in a private catalog, each after those that it reads."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from everview._errors import PlanError
from everview._everview import Connection, names_used
from everview._project.declarations import CreateView, Declaration
from everview._project.folder import Project, read_project
from everview._project.places import errors_at
from everview._project.plan import Action, Change, Plan
from everview._view_functions import call_with_sources, source_parameters

if TYPE_CHECKING:
    from everview._database import Database

_ACTIONS: dict[str, Action] = {"created": "create", "unchanged": "unchanged", "replaced": "replace"}


def plan_folder(db: Database, folder: Path) -> Plan:
    """What applying the project in `folder` would do."""
    sessions = db._sessions
    with read_project(folder) as project:
        connection = sessions.current()
        connection.begin_plan()
        try:
            sessions.track(connection)
            changes = _Planner(db, connection, project).define_all()
            orphans = [name for name in db.views() if name.lower() not in project.views]
            definitions = connection.end_plan()
        finally:
            connection.abandon()
            sessions.track(connection)
    changes += [Change(name, "orphan", "no file declares it") for name in orphans]
    places = {key: view.place for key, view in project.views.items()}
    plan = Plan(sessions, definitions, changes, places)
    try:
        plan.check()
    except PlanError as error:
        # A column may go together with the orphan that read it.
        try:
            plan.check(prune=True)
        except PlanError:
            raise error from None
    return plan


class _Planner:
    def __init__(self, db: Database, connection: Connection, project: Project) -> None:
        self._db, self._connection, self._project = db, connection, project
        self._undefined = dict(project.views)
        self._unregistered = dict(project.functions)

    def define_all(self) -> list[Change]:
        """A depth-first walk, with a stack of its own since a chain of views can be long."""
        changes = []
        while self._undefined:
            first = next(iter(self._undefined.values()))
            waiting = {first: self._define(first)}
            while waiting:
                view = next(reversed(waiting))
                with errors_at(view.place, self._project.files):
                    needed = next(waiting[view], None)
                if needed is None:
                    del waiting[view], self._undefined[view.name.lower()]
                    outcome, reason = self._connection.last_defined(view.name)
                    changes.append(Change(view.name, _ACTIONS[outcome], reason))
                elif needed in waiting:
                    path = list(waiting)
                    raise _cycle(path[path.index(needed) :])
                else:
                    waiting[needed] = self._define(needed)
        return changes

    def _define(self, view: Declaration) -> Iterator[Declaration]:
        """Pauses at each view that must be defined first."""
        if isinstance(view.body, CreateView):
            yield from self._read_by(view.body.text)
            self._connection.sql(view.body.text, None)
            return
        if callable(view.body):
            for parameter in source_parameters(view.body):
                if needed := self._undefined.get(parameter.name.lower()):
                    yield needed
        query = (
            call_with_sources(self._db, view.body, view.name) if callable(view.body) else view.body
        )
        if isinstance(query, str):
            yield from self._read_by(query)
        self._db.create_view(view.name, query, **view.options)

    def _read_by(self, sql: str) -> Iterator[Declaration]:
        """Only binding tells a view from a CTE, and it stops at the first name that it lacks."""
        while True:
            sources, functions = names_used(self._connection, sql)
            if needed := next(
                filter(None, map(self._undefined.get, map(str.lower, sources))), None
            ):
                yield needed
            elif called := next(filter(self._unregistered.__contains__, functions), None):
                self._register(called)
            else:
                return

    def _register(self, name: str) -> None:
        (function, file), *others = self._unregistered.pop(name).items()
        if others:
            raise PlanError(f'function "{name}" is defined in both {file} and {others[0][1]}')
        self._db.register(function, name)


def _cycle(views: list[Declaration]) -> PlanError:
    steps = zip(views, [*views[1:], views[0]], strict=True)
    reads = "".join(f'\n  "{view.name}" ({view.place}) reads "{read.name}"' for view, read in steps)
    first = views[0]
    return PlanError(f'{first.place}: view "{first.name}" is part of a cycle:{reads}')
