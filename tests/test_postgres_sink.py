"""A table of a real PostgreSQL is kept equal to a view."""

import json
import random
from collections import Counter

import pytest

import everview as ev


def publish(db, upstream, table="out"):
    job = db.publish("v", ev.postgres(upstream.dsn, table=table))
    assert job.wait(30), job.status
    return job


def assert_equal(job, db, upstream, table="out"):
    assert job.wait(30), job.status
    assert Counter(upstream.sql(f"SELECT * FROM {table}")) == Counter(db["v"].rows())


def define(db):
    db.sql("""
        CREATE TABLE t (id INT PRIMARY KEY, n INT, s TEXT);
        INSERT INTO t VALUES (1, 1, 'a'), (2, 1, 'a'), (3, NULL, NULL);
        CREATE MATERIALIZED VIEW v AS SELECT n, s FROM t""")


def test_copies_and_nulls_across_restarts(tmp_path, upstream):
    draw = random.Random(1)

    def write(db):
        for id in draw.sample(range(20), 5):
            row = {"id": id, "n": draw.choice([1, None]), "s": draw.choice(["a", "", None])}
            db["t"].upsert([row])
        db["t"].delete({"id": draw.sample(range(20), 3)})

    with ev.connect(tmp_path) as db:
        define(db)
    for _ in range(2):
        with ev.connect(tmp_path) as db:
            write(db)
            job = publish(db, upstream)
            for _ in range(8):
                write(db)
                assert_equal(job, db, upstream)


def test_it_resumes_and_finds_a_row_without_a_scan(db, upstream):
    define(db)
    db.sql("INSERT INTO t SELECT range, range, 'x' FROM range(10, 5000)")
    publish(db, upstream).stop()
    db["t"].delete({"id": [1, 77]})
    # The server counts a session's reads until its commit, when this trigger notes them.
    upstream.sql("""
        CREATE TABLE reads (n bigint);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO reads SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
                WHERE relname = 'out';
            RETURN NULL; END $$;
        CREATE TRIGGER note AFTER DELETE ON out EXECUTE FUNCTION note()""")
    job = publish(db, upstream)
    assert job.status.rows == 2
    assert upstream.sql("SELECT n BETWEEN 2 AND 6 FROM reads") == [(True,)]
    assert_equal(job, db, upstream)


def test_it_outlasts_a_lost_connection(db, upstream):
    define(db)
    job = publish(db, upstream)
    others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    upstream.sql(f"SELECT pg_terminate_backend(pid) FROM {others}")
    db["t"].delete({"id": [1]})
    assert_equal(job, db, upstream)


def test_a_table_that_lost_rows_or_was_dropped_is_written_anew(db, upstream):
    define(db)
    with publish(db, upstream) as job:
        upstream.sql("DELETE FROM out")
        db["t"].delete({"id": [1]})
        assert_equal(job, db, upstream)
        upstream.sql("DROP TABLE out; CREATE TABLE out (n int, s text)")
        db["t"].insert({"id": [4]})
        assert_equal(job, db, upstream)
    upstream.sql("DROP TABLE out")
    assert_equal(publish(db, upstream), db, upstream)


def test_names_are_quoted_and_columns_follow_the_view(db, upstream):
    define(db)
    upstream.sql('CREATE SCHEMA "My.Schema"')
    table = '"My.Schema"."x""; DROP %s"'
    job = publish(db, upstream, table)
    names = ["a\"b'; --", "%(x)s", "weight", "t", "c0", "hash"]
    selected = {name: ev.col("id") + at for at, name in enumerate(names)}
    db.create_view("v", db["t"].select(**selected))
    assert_equal(job, db, upstream, table)
    db["t"].delete({"id": [1]})
    assert_equal(job, db, upstream, table)


def test_a_table_of_the_users_own_keeps_its_definition(db, upstream):
    define(db)
    db.create_view("v", "SELECT n, count(*) AS total FROM t WHERE n > 0 GROUP BY n")
    upstream.sql("CREATE TABLE out (total numeric, n bigint PRIMARY KEY)")
    upstream.sql("INSERT INTO out VALUES (9, 9)")
    job = publish(db, upstream)
    db["t"].delete({"id": [1]})
    assert job.wait(30)
    assert upstream.sql("SELECT n, total FROM out") == [(1, 1)]


@pytest.mark.parametrize(
    ("selected", "theirs", "message"),
    [
        ("n / 3 AS n", "n real", 'column "n" might change values'),
        ("n", "n int, more int", 'view has no column "more"'),
        ("n, s", "n int", 'it has no column "s"'),
        ("{'a': n} AS n", "n int", "to_json"),
        (f"n AS {'x' * 64}", "n int", "63 bytes"),
        ("n, 'a' || chr(0) AS s", "n int, s text", "0x00"),
    ],
)
def test_what_cannot_be_kept_exactly_is_refused(db, upstream, selected, theirs, message):
    define(db)
    db.create_view("v", f"SELECT {selected} FROM t")
    upstream.sql(f"CREATE TABLE out ({theirs}); INSERT INTO out (n) VALUES (9)")
    with pytest.raises(ev.Error, match=message):
        publish(db, upstream)
    assert upstream.sql("SELECT n FROM out") == [(9,)]


def test_two_databases_do_not_mix_their_rows(db, upstream):
    define(db)
    first = publish(db, upstream)
    with ev.connect() as other:
        define(other)
        second = publish(other, upstream, "public.out")  # else it would stop the first
        db["t"].delete({"id": [1]})
        with pytest.raises(ev.PlanError, match="another job has taken over"):
            first.wait(30)
        assert_equal(second, other, upstream)


def test_what_is_stored_has_the_documented_form(db, upstream):
    define(db)
    publish(db, upstream).stop()
    comment = upstream.sql("SELECT obj_description('out'::regclass)")
    assert comment == [("Kept equal to a view by everview.",)]
    [(position,)] = upstream.sql(
        "SELECT position FROM everview_sinks WHERE target = 'out'::regclass"
    )
    [sent] = db.offsets.values()
    assert position in json.loads(sent)["positions"]
