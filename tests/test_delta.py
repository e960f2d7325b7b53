"""Real Delta tables are followed, and kept equal to views."""

import json
import logging
import os
import random
import shutil
import struct
import time
import zlib
from collections import Counter

import deltalake
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import everview as ev
from everview._connectors.delta import writer

FEED = {"delta.enableChangeDataFeed": "true"}
SCHEMA = pa.schema([("id", pa.int64()), ("part", pa.string()), ("tags", pa.list_(pa.string()))])


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "t"


def rows(*ids):
    return pa.table([ids, [["a", None][id % 2] for id in ids], [["x"]] * len(ids)], schema=SCHEMA)


def bag(table):
    return Counter(map(repr, pa.table(table).to_pylist()))


def assert_equal(job, frame, lake):
    assert job.wait(30), job.status
    assert bag(frame) == bag(DeltaTable(lake).scan())


def whole_reads(caplog):
    return [it.partition("table, as ")[2] for it in caplog.messages if "whole table" in it]


@pytest.mark.parametrize(("feed", "partition"), [(FEED, None), (FEED, "part"), (None, None)])
def test_every_operation_is_followed(db, lake, caplog, feed, partition):
    caplog.set_level(logging.INFO)
    write_deltalake(lake, rows(1, 1, 2, 3), configuration=feed, partition_by=partition)
    job = db.follow(ev.delta(lake))
    assert job.wait(30)
    count = db.create_view("n", "SELECT count(*) FROM t")

    def merge(table):
        merger = table.merge(rows(3, 4, 9), "s.id = t.id", source_alias="s", target_alias="t")
        merger = merger.when_matched_delete("s.id = 4").when_matched_update({"part": "'m'"})
        merger.when_not_matched_insert_all().execute()

    for operation in [
        lambda table: write_deltalake(table, rows(4, 5, 1), mode="append"),
        lambda table: table.update({"id": "id + 10"}, predicate="id = 1"),
        lambda table: table.delete("id = 2"),
        merge,
        lambda table: table.optimize.compact(),
        lambda table: (write_deltalake(table, rows(6), mode="append"), table.delete("part = 'a'")),
        lambda table: write_deltalake(table, rows(11), mode="overwrite", predicate="id = 11"),
        lambda table: write_deltalake(table, rows(7, 8), mode="overwrite"),
        lambda table: table.restore(1),
        lambda table: table.delete(),
    ]:
        operation(DeltaTable(lake))
        assert_equal(job, db["t"], lake)
        assert count.rows() == [(len(db["t"].rows()),)]
    assert set(whole_reads(caplog)) == (
        set() if feed else {"delta.enableChangeDataFeed is not set on it"}
    )


def test_it_resumes_and_notices_a_version_by_itself(tmp_path, lake):
    write_deltalake(lake, rows(1, 2), configuration=FEED)
    source = ev.delta(lake, primary_key="id", interval=0.01)
    with ev.connect(tmp_path / "db") as db:
        assert db.follow(source, into="mine").wait(30)
    write_deltalake(lake, rows(3), mode="append")
    with ev.connect(tmp_path / "db") as db:
        job = db.follow(source, into="mine")
        assert_equal(job, db["mine"], lake)
        assert job.status.rows == 1
        feed = db.create_view("v", "SELECT id FROM mine").subscribe(snapshot=False)
        DeltaTable(lake).delete("id = 1")
        assert feed.poll(30).to_pylist() == [{"id": 1, "_weight": -1}]


def vacuum(db, lake):
    DeltaTable(lake).delete("id = 1")
    write_deltalake(lake, rows(4, 5), mode="overwrite")
    DeltaTable(lake).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)


def make_anew(db, lake):
    shutil.rmtree(lake)
    for id in range(3):
        write_deltalake(lake, rows(id + 10), mode="append", configuration=FEED)


def add_a_column(db, lake):
    write_deltalake(lake, rows(4).append_column("x", [[1]]), mode="append", schema_mode="merge")


def pause_the_feed(db, lake):
    DeltaTable(lake).alter.set_table_properties({"delta.enableChangeDataFeed": "false"})
    DeltaTable(lake).update({"id": "9"}, predicate="id = 1")
    DeltaTable(lake).alter.set_table_properties(FEED)


def delete_on_both_sides(db, lake):
    db["t"].delete(ev.col("id") < 3)
    DeltaTable(lake).delete("id = 1")


@pytest.mark.parametrize(
    "mishap", [vacuum, make_anew, add_a_column, pause_the_feed, delete_on_both_sides]
)
def test_where_the_change_feed_fails_a_snapshot_serves(db, lake, mishap):
    write_deltalake(lake, rows(1, 2, 3), configuration=FEED)
    with db.follow(ev.delta(lake)) as job:
        assert job.wait(30)
    mishap(db, lake)
    assert_equal(db.follow(ev.delta(lake)), db["t"], lake)


def test_several_versions_of_a_key_are_one_change(db, lake, caplog):
    write_deltalake(lake, rows(1, 2), configuration=FEED)
    source = ev.delta(lake, primary_key="id")
    with db.follow(source) as job:
        assert job.wait(30)
    for part in "bc":
        DeltaTable(lake).update({"part": f"'{part}'"})
    assert_equal(db.follow(source), db["t"], lake)
    assert whole_reads(caplog) == []


def test_deletion_vectors(db, lake):
    """The library reads them but does not write them, so the commits are spelled out here."""
    configuration = FEED | {"delta.enableDeletionVectors": "true"}
    write_deltalake(lake, pa.table({"id": range(6)}), configuration=configuration)
    job, log = db.follow(ev.delta(lake)), lake / "_delta_log"
    assert job.wait(30)
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    file = next(action["add"] for action in actions if "add" in action)
    for version, gone in enumerate([[1], [1, 4], [2, 4]], 1):
        header = (1681511377, 1, 0, 12346, 1, 0, len(gone) - 1, 16)  # of one Roaring bitmap
        bitmap = struct.pack(f"<IQIIIHHI{len(gone)}H", *header, *gone)
        framed = struct.pack(f">BI{len(bitmap)}sI", 1, len(bitmap), bitmap, zlib.crc32(bitmap))
        (path := lake / f"vector{version}.bin").write_bytes(framed)
        vector = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1}
        vector |= {"sizeInBytes": len(bitmap), "cardinality": len(gone)}
        removed = file | {"deletionTimestamp": 1, "extendedFileMetadata": True}
        file = file | {"deletionVector": vector}
        commit = [{"commitInfo": {"timestamp": 1}}, {"remove": removed}, {"add": file}]
        (lake / "next").write_text("\n".join(map(json.dumps, commit)))
        (lake / "next").rename(log / f"{version:020}.json")
        assert job.wait(30)
        assert sorted(db["t"].rows()) == [(id,) for id in range(6) if id not in gone]


def test_a_file_that_cannot_be_read_is_tried_again(db, lake):
    write_deltalake(lake, rows(1, 2))
    (file,) = DeltaTable(lake).file_uris()
    os.rename(file, lake / "away")
    job = db.follow(ev.delta(lake))
    while job.status.error is None:
        time.sleep(0.01)
    assert job.status.state == "retrying"
    os.rename(lake / "away", file)
    assert job.wait(30)
    assert bag(db["t"]) == bag(rows(1, 2))


def test_a_missing_table_is_named(db, lake):
    with pytest.raises(ev.PlanError, match="there is no Delta table at"):
        db.follow(ev.delta(lake)).wait(30)


def test_secrets_are_not_in_its_name():
    end = ev.delta("az://me:hunter2@box/t?sig=hunter3", storage_options={"SAS_TOKEN": "hunter4"})
    assert repr(end) == "<delta az://me@box/t>"
    assert {"hunter2", "hunter3", "hunter4"} <= set(end._end.secrets)


@pytest.mark.parametrize(
    "selected",
    [
        'n AS "A b.c", s AS "it\'s", DATE \'2020-01-01\' + n AS day',
        "[n] AS l, {'s': s} AS st, MAP {'k': n} AS m, [0.0, -0.0::DOUBLE, 'NaN'][n + 1] AS f",
        "id, s || repeat('é', 50) || id AS s, n::DECIMAL(9,2) AS d, s::BLOB AS b, to_timestamp(n)",
    ],
)
def test_a_table_is_kept_equal_to_a_view(db, lake, monkeypatch, selected):
    monkeypatch.setattr(writer, "MOST_LISTED", 2)
    monkeypatch.setattr(writer, "COMPACTION_INTERVAL", 4)
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT, s TEXT)")
    view, draw = db.create_view("v", f"SELECT {selected} FROM t"), random.Random(1)
    job = db.publish(view, ev.delta(lake))
    for _ in range(10):
        with db.transaction():
            for id in draw.sample(range(15), draw.choice([1, 6])):
                n, s = draw.choice([0, 1, 2, None]), draw.choice(["it's", "", "a%", None])
                db["t"].upsert([{"id": id, "n": n, "s": s}])
            db["t"].delete({"id": [draw.randrange(15)]})
        assert_equal(job, view, lake)
    with ev.connect() as other:
        assert other.follow(ev.delta(lake)).wait(30)
        assert bag(other["t"]) == bag(view)


def test_a_sink_resumes_and_leaves_other_files_alone(db, lake):
    table = db.create_table("t", {"id": list(range(1000))})
    view = db.create_view("v", table)
    with db.publish(view, ev.delta(lake)) as job:
        assert job.wait(30)
        (first,) = DeltaTable(lake).file_uris()
        table.insert({"id": [2000, 2001]})
        assert job.wait(30)
    DeltaTable(lake).vacuum(dry_run=False)
    table.delete({"id": [2000]})
    job = db.publish(view, ev.delta(lake))
    assert_equal(job, view, lake)
    assert job.status.rows == 1
    assert first in DeltaTable(lake).file_uris()


def test_a_foreign_write_or_new_columns_have_it_written_anew(db, lake):
    table = db.create_table("t", rows(1, 2))
    view = db.create_view("v", table)
    job = db.publish(view, ev.delta(lake))
    assert job.wait(30)
    write_deltalake(lake, rows(9), mode="append")
    table.insert(rows(3))
    assert_equal(job, view, lake)
    db.create_view("v", "SELECT id::UTINYINT AS u, 18446744073709551615::UBIGINT AS big FROM t")
    assert job.wait(30)
    table.delete(ev.col("id") == 1)
    assert job.wait(30)
    assert sorted(pa.table(DeltaTable(lake).scan()).to_pydict()["u"]) == [2, 3]
    assert DeltaTable(lake).schema().fields[1].type == deltalake.schema.PrimitiveType(
        "decimal(20,0)"
    )


def test_awkward_values_and_names_find_their_rows(db, lake):
    texts = ["a\\", "\\'", "a\0b", "'';--"]
    table = db.create_table("t", {"_change_type": texts, "n": [-(2**63), 2**63 - 1, 0, 1]})
    job = db.publish(view := db.create_view("v", table), ev.delta(lake))
    for text in texts:
        assert_equal(job, view, lake)
        table.delete(ev.col("_change_type") == text)
    assert_equal(job, view, lake)


def test_another_table_is_overwritten_only_if_it_has_the_views_columns(db, lake):
    write_deltalake(lake, rows(1, 2), partition_by="part")
    table = db.create_table("t", rows(3, 4))
    with pytest.raises(ev.PlanError, match="has other columns: id, part, tags"):
        db.publish(db.create_view("ids", table.select("id")), ev.delta(lake)).wait(30)
    assert DeltaTable(lake).version() == 0
    view = db.create_view("v", table)
    assert_equal(db.publish(view, ev.delta(lake)), view, lake)
    assert DeltaTable(lake).metadata().partition_columns == ["part"]


def test_two_jobs_do_not_take_turns_to_overwrite_a_table(db, lake):
    table = db.create_table("t", rows(1))
    first = db.publish(db.create_view("v", table), ev.delta(lake))
    assert first.wait(30)
    view = db.create_view("w", "FROM t WHERE id > 1")
    second = db.publish(view, ev.delta(lake.as_uri()))  # by one name, it would stop the first
    assert second.wait(30)
    table.delete(ev.lit(True))
    with pytest.raises(ev.PlanError, match="another job has taken over"):
        first.wait(30)
    assert_equal(second, view, lake)


def test_a_type_that_delta_lacks_is_refused(db, lake):
    view = db.create_view("v", "SELECT [INTERVAL 1 DAY] AS spans")
    with pytest.raises(ev.PlanError, match='no type for .* the column "spans"'):
        db.publish(view, ev.delta(lake)).wait(30)
    assert not lake.exists()


def test_what_is_stored_has_the_documented_form(db, lake):
    view = db.create_view("v", db.create_table("t", {"id": [1]}))
    assert db.publish(view, ev.delta(lake)).wait(30)
    assert db.follow(ev.delta(lake), into="back").wait(30)
    assert DeltaTable(lake).metadata().description == "Kept equal to a view by everview."
    sent = json.loads(db.offsets[f"publish delta {lake}"])
    assert set(sent) == {"view", "columns", "positions"}
    assert next(iter(DeltaTable(lake).history()))["everview.position"] in sent["positions"]
    read = json.loads(db.offsets[f"follow delta {lake} into back"])
    assert set(read) == {"table", "schema", "key", "version", "rows"}


def test_a_sink_outlasts_a_type_that_changed_and_came_back(db, lake):
    view = db.create_view("v", db.create_table("t", {"x": [1.0, 1.4]}))
    with db.publish(view, ev.delta(lake)) as job:
        assert job.wait(30)
    db.create_view("v", "SELECT x::INT AS x FROM t")
    db.create_view("v", "FROM t")
    assert_equal(db.publish(view, ev.delta(lake)), view, lake)
