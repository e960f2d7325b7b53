"""The databases in tests/stored, which earlier releases wrote, open and go on."""

import json
import shutil
import zlib
from pathlib import Path

import pytest
from function_edits import COSMETIC, SEMANTIC, run
from stored import make, plans

import everview as ev
from everview._fingerprint import capture

STORED = Path(__file__).parent / "stored"
FOLDERS = sorted(STORED.glob("format_*"))


def as_another_release(path):
    title, _, body = (path / "manifest").read_bytes().split(b"\n", 2)
    manifest = json.loads(body)
    manifest["image"]["state_version"] = "another"
    manifest["image"]["circuit"]["operators"] = ["of a form that only it knows"]
    body = json.dumps(manifest).encode()
    (path / "manifest").write_bytes(b"%s\n%08x\n%s" % (title, zlib.crc32(body), body))


def everything(db):
    def rows(frame):
        return frame.schema, sorted(map(repr, frame.rows()))

    return {
        **{name: rows(db[name]) for name in db.tables() + db.views()},
        **{f"stored {name}": rows(db[name].stored()) for name in make.OPTIONS},
        "pending": [db[name].status.pending_rows for name in make.OPTIONS],
        "errors": db["lenient"].errors().to_pylist(),
        "changes": sorted(map(repr, db["sums"].changes(since=db.version - 4).to_pylist())),
        "indexes": [row[:4] for row in db.sql("SHOW INDEXES").rows()],
        "replacements": [row[:2] for row in db.sql("SHOW REPLACEMENTS").rows()],
        "now": db.sql("SELECT now()").rows(),
        "offsets": db.offsets,
        "version": db.version,
    }


@pytest.mark.parametrize("is_stale", [False, True])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_database_is_like_one_made_now(folder, is_stale, tmp_path):
    path = shutil.copytree(folder, tmp_path / "db")
    if is_stale:
        as_another_release(path)
    with ev.connect(path, clock="manual") as old, ev.connect(clock="manual") as new:
        make.fill(new)
        assert old.offsets == {"feed": "3", "only 2": "x", "only 3": "x"}
        assert sorted(old["late"].stored().rows()) == [(0, 1.5), (1, 10.25), (2, 10.5)]
        assert everything(old) == everything(new)
        assert {view.outcome for view in make.define(old)} == {"unchanged"}
        for db in [old, new]:
            db.revert(db.version - 1)
            make.write(db, 4)
            db["later"].refresh()
        assert everything(old) == everything(new)
        old.verify()


def test_there_is_a_stored_database():
    assert FOLDERS


@pytest.mark.parametrize("archive", sorted(STORED.glob("plans_*")), ids=lambda it: it.name)
def test_stored_plans_run_and_are_those_built_now(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    with ev.connect(tmp_path) as db:
        written = db["written"].rows()
        assert len(written) > 400
        assert [it for it in written if plans.define(db, *it).outcome != "unchanged"] == []
        assert db.sql("SELECT to_json(v0) FROM v0").rows() == db["results"].rows()


def test_functions_keep_the_fingerprints_that_their_results_are_stored_under():
    stored, edits = json.loads((STORED / "fingerprints.json").read_text()), COSMETIC | SEMANTIC
    assert len(stored) > 50
    assert {name: capture(run(edits[name])["f"]).fingerprint for name in stored} == stored
