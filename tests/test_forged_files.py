"""Files that were edited and given the right checksums: right rows, or a `StorageError`."""

import json
import struct
import zlib

import pytest
from fuzz.mutation import places
from test_storage import killed

import everview as ev


@pytest.fixture
def path(tmp_path):
    db = ev.connect(tmp_path / "db")
    db.sql("""
        CREATE TABLE t (id INT PRIMARY KEY, n BIGINT, s TEXT);
        INSERT INTO t VALUES (1, 10, 'a'), (2, 20, 'b');
        CREATE MATERIALIZED VIEW scaled AS SELECT n * 7 AS m FROM t;
        CREATE MATERIALIZED VIEW bits AS SELECT s, bit_or(n) FROM t GROUP BY s;
        CREATE MATERIALIZED VIEW lagged AS SELECT lag(n) OVER (ORDER BY id) FROM t""")
    db.sql("DELETE FROM t WHERE id = 2")
    return killed(db, tmp_path / "db")


def forge_manifest(path, is_it, new):
    title, _, body = (path / "manifest").read_bytes().split(b"\n", 2)
    manifest = json.loads(body)
    found = [(it, key) for it, key in places(manifest["image"]["definitions"]) if is_it(it, key)]
    assert found
    for container, key in found:
        container[key] = new
    body = json.dumps(manifest).encode()
    (path / "manifest").write_bytes(b"%s\n%08x\n%s" % (title, zlib.crc32(body), body))


def arguments_of(function):
    return lambda it, key: key == "arguments" and function in str(it["function"])


@pytest.mark.parametrize(
    ("is_it", "new", "fault"),
    [
        (lambda it, key: key == 2 and it[0] == ["call", "*"], [], "wrong types"),
        (lambda it, key: it[key] == ["call", "*"], ["call", "map"], "wrong types"),
        (arguments_of("bit or"), [], "an aggregate's argument"),
        (arguments_of("pick"), [], "a window's column"),
        (lambda it, key: key == "primary key", [], "its columns and key"),
    ],
)
def test_an_unsound_definition_is_refused(path, is_it, new, fault):
    forge_manifest(path, is_it, new)
    with pytest.raises(ev.StorageError, match=fault):
        ev.connect(path)


def test_the_rows_of_another_plan_are_not_taken_for_a_views(path):
    forge_manifest(path, lambda it, key: it[key] == ["integer", "7"], ["integer", "8"])
    with ev.connect(path) as db:
        assert db["scaled"].rows() == [(80,)]


@pytest.mark.parametrize(("old", "new"), [(20, 21), (-1, 2**40)], ids=["value", "weight"])
def test_a_record_must_be_a_change_that_the_table_can_have_had(path, old, new):
    log = max(path.glob("*.log"))
    record = log.read_bytes()
    payload = record[20:].replace(struct.pack("<q", old), struct.pack("<q", new), 1)
    fields = record[:12] + struct.pack("<I", zlib.crc32(payload))
    log.write_bytes(fields + struct.pack("<I", zlib.crc32(fields + bytes(8))) + payload)
    with pytest.raises(ev.StorageError, match="cannot replay"):
        ev.connect(path)
