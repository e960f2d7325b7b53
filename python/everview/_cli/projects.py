"""`everview plan` and `everview apply`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from everview._database import connect
from everview._errors import StorageError
from everview._project.plan import Plan


def run_plan(arguments: argparse.Namespace) -> int:
    with _planned(arguments, read_only=True) as plan:
        print(_as_json(plan, arguments.prune) if arguments.json else plan)
        return int(arguments.check and _changes_anything(plan, arguments.prune))


def run_apply(arguments: argparse.Namespace) -> int:
    with _planned(arguments, read_only=False) as plan:
        if not arguments.json:
            print(plan, flush=True)
        with redirect_stdout(sys.stderr):
            plan.apply(arguments.prune)
    if arguments.json:
        print(_as_json(plan, arguments.prune))
    elif _changes_anything(plan, arguments.prune):
        dropped = sum(change.action == "orphan" and arguments.prune for change in plan.changes)
        print(f"applied, and dropped {dropped} orphaned" if dropped else "applied")
    else:
        print("nothing to apply")
    return 0


@contextmanager
def _planned(arguments: argparse.Namespace, read_only: bool) -> Iterator[Plan]:
    if not arguments.database.exists():
        raise StorageError(f'there is no database at "{arguments.database}"')
    with connect(arguments.database, read_only=read_only) as db:
        # What the project's code prints must not end up in the JSON.
        with redirect_stdout(sys.stderr):
            plan = db.plan(arguments.folder)
        plan.check(prune=arguments.prune)
        yield plan


def _changes_anything(plan: Plan, prune: bool) -> bool:
    harmless = {"unchanged"} if prune else {"unchanged", "orphan"}
    return any(change.action not in harmless for change in plan.changes)


def _as_json(plan: Plan, prune: bool) -> str:
    changes = []
    for change in plan.changes:
        file, line = plan._places.get(change.name.lower(), (None, None))
        changes.append(change._asdict() | {"file": file and str(file), "line": line})
    return json.dumps({"changed": _changes_anything(plan, prune), "changes": changes}, indent=2)
