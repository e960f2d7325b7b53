"""Following a real PostgreSQL: its changes, its slots, and what is refused."""

import json
import logging
import random
import time
from collections import Counter
from contextlib import closing

import pytest
from postgres_server import PASSWORD, PostgresServer

import everview as ev
from everview._connectors import follow as following
from everview._connectors.ends import Following
from everview._connectors.postgres import changes, reader
from everview._connectors.postgres.slot import stored_positions

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10), (2, 20)"


def large(seed):
    """SQL for a text that does not compress, and so is stored out of line."""
    return f"(SELECT string_agg(md5(i || '{seed}'), '') FROM generate_series(1, 300) i)"


def follow(db, upstream, tables="t", **options):
    job = db.follow(ev.postgres(upstream.dsn, tables=tables, **options))
    assert job.wait(30), job.status
    return job


def assert_equal(job, db, upstream, table="t", columns="*"):
    assert job.wait(30), job.status
    query = f"SELECT {columns} FROM {table}"
    assert Counter(db.sql(query).rows()) == Counter(upstream.sql(query))


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def snapshots(caplog):
    """The reasons for which snapshots were taken again."""
    return [it.partition("snapshot, as ")[2] for it in caplog.messages if "new snapshot" in it]


@pytest.fixture
def durable(tmp_path):
    with ev.connect(tmp_path / "db") as db:
        yield db


@pytest.mark.parametrize("most_bytes", [3000, changes.MOST_BYTES])
@pytest.mark.parametrize("identity", ["DEFAULT", "FULL", "USING INDEX other", "FULL with no key"])
def test_random_changes(db, upstream, monkeypatch, caplog, identity, most_bytes):
    monkeypatch.setattr(changes, "MOST_BYTES", most_bytes)
    has_key = identity != "FULL with no key"
    upstream.sql(
        "CREATE TABLE t (id int NOT NULL, u int NOT NULL, n int, body text, more text[])",
        "ALTER TABLE t ADD PRIMARY KEY (id); CREATE UNIQUE INDEX other ON t (u)" * has_key
        + f"; ALTER TABLE t REPLICA IDENTITY {identity.removesuffix(' with no key')}",
        f"INSERT INTO t VALUES (0, 0, NULL, {large(0)}, ARRAY[{large(1)}])",
    )
    job, draw = follow(db, upstream), random.Random(1)

    def statement():
        a, b = draw.randrange(8), draw.randrange(8)
        body = draw.choice([large(b), large(b), "''", "NULL"])
        free = f"AND NOT EXISTS (SELECT FROM t WHERE {b} IN (id, u))"
        choices = {
            f"INSERT INTO t VALUES ({a}, {a}, 0, {body}, ARRAY[{body}]) ON CONFLICT DO NOTHING": 9,
            f"UPDATE t SET n = {b} WHERE id = {a}": 6,
            f"UPDATE t SET body = {body} WHERE id = {a}": 2,
            f"UPDATE t SET id = {b}, u = {b} WHERE id = {a} {free}": 6,
            f"DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE id = {a})": 3,
            "SAVEPOINT s; DELETE FROM t; ROLLBACK TO s": 1,
            "TRUNCATE t": 0.3,
        }
        return draw.choices(list(choices), list(choices.values()))[0]

    for _ in range(8):
        upstream.sql("BEGIN", *(statement() for _ in range(draw.choice([2, 30]))), "COMMIT")
        assert_equal(job, db, upstream, columns="id, u, n, body, more[1]")
    assert snapshots(caplog) == []


def test_a_large_key_that_stays(db, upstream, caplog):
    upstream.sql(
        "CREATE TABLE t (id text PRIMARY KEY, n int)",
        "ALTER TABLE t ALTER id SET STORAGE EXTERNAL",
        f"INSERT INTO t VALUES (left({large(1)}, 2500), 1)",
    )
    job = follow(db, upstream)
    upstream.sql("UPDATE t SET n = 2")
    assert_equal(job, db, upstream)
    assert snapshots(caplog) == []


def test_a_transaction_of_any_size_is_within_one_commit(db, upstream, monkeypatch):
    monkeypatch.setattr(changes, "MOST_BYTES", 50_000)
    upstream.sql(TABLE, "CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u SELECT * FROM t")
    job = follow(db, upstream, ["t", "public.u"])
    feed = db.create_view("gap", "FROM t EXCEPT ALL FROM u").subscribe(snapshot=False)
    insert = "INSERT INTO {} SELECT i, i FROM generate_series(3, 20000) i;"
    upstream.sql(insert.format("t") + insert.format("u"))
    assert_equal(job, db, upstream)
    assert feed.poll() is None
    assert job.status.rows == 40_000


def test_wait_covers_asynchronous_commits(db, upstream):
    upstream.sql(TABLE)
    job = follow(db, upstream)
    for _ in range(5):
        upstream.sql("SET synchronous_commit = off", "UPDATE t SET n = n + 1")
        assert_equal(job, db, upstream)


def test_a_goal_is_not_met_by_what_is_read_but_not_committed(db, upstream, monkeypatch):
    """The awaited transaction is followed at once by another, in the midst of which it stalls."""
    upstream.sql(TABLE)
    purpose = Following(
        db=db, into=None, job="job", position=None, is_durable=False, check_stop=lambda: None
    )
    receive, arrived, stalled = reader.Stream.receive, [], []

    def receive_until_stalled(stream):
        if not stalled and (data := receive(stream)):
            arrived.append(data)
            stalled.extend([data] * (b"777777" in data))
            return data

    with closing(ev.postgres(upstream.dsn, tables="t")._end.open_reader(purpose)) as source:
        is_copied = source.goal()
        while not is_copied():
            source.read(0)
        upstream.sql("DELETE FROM t")
        is_met = source.goal()
        upstream.sql("INSERT INTO t VALUES (777777, 0)")
        [(end,)] = upstream.sql("SELECT pg_current_wal_flush_lsn()")
        until(lambda: upstream.sql(f"SELECT 1 FROM pg_stat_replication WHERE sent_lsn >= '{end}'"))
        monkeypatch.setattr(reader.Stream, "receive", lambda stream: None)
        source.read(0)  # which checks the catalog
        monkeypatch.setattr(reader.Stream, "receive", receive_until_stalled)
        is_committed = False
        while not stalled:
            is_committed |= source.read(0) is not None and len(arrived) > 1
            assert is_committed or not is_met()


def test_quoted_names_and_generated_columns(db, upstream):
    upstream.sql(
        'CREATE SCHEMA "a.b"',
        '''CREATE TABLE "a.b"."It's 100%s ""x""" ("Key; --" int PRIMARY KEY, gone int, "%(x)s" text,
            twice int GENERATED ALWAYS AS ("Key; --" * 2) STORED)''',
        '''ALTER TABLE "a.b"."It's 100%s ""x""" DROP gone''',
        'CREATE TABLE "Plain Name" (_weight int); ALTER TABLE "Plain Name" REPLICA IDENTITY FULL',
    )
    name = '''"a.b"."It's 100%s ""x"""'''
    job = follow(db, upstream, [name, "Plain Name"])
    upstream.sql(
        f"""INSERT INTO {name} VALUES (1, {large(1)}); INSERT INTO "Plain Name" VALUES (5), (5)"""
    )
    assert_equal(job, db, upstream, '"Plain Name"')
    upstream.sql(f'UPDATE {name} SET "Key; --" = 2')
    job.wait()
    table = db['It\'s 100%s "x"']
    assert table.columns == ["Key; --", "%(x)s"]
    assert table.rows() == upstream.sql(f"SELECT 2, {large(1)}")


def test_partitions(db, upstream, caplog):
    upstream.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n text) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE high (n text, id int NOT NULL); CREATE TABLE late (LIKE t)",
        "ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)",
        "INSERT INTO t VALUES (1, 'a'), (11, 'b'); INSERT INTO late VALUES (21, 'c')",
    )
    job = follow(db, upstream)
    for statement, is_streamed in [
        ("UPDATE t SET id = id + 9 WHERE id = 1; INSERT INTO low VALUES (2, 'd')", True),
        ("TRUNCATE t; INSERT INTO t VALUES (3, 'e'), (13, 'f')", True),
        ("TRUNCATE low", False),
        ("ALTER TABLE t ATTACH PARTITION late FOR VALUES FROM (20) TO (30)", False),
        ("UPDATE t SET n = 'g'", True),
        ("ALTER TABLE t DETACH PARTITION high", False),
        ("DROP TABLE late", False),
    ]:
        caplog.clear()
        upstream.sql(statement)
        assert_equal(job, db, upstream)
        assert (snapshots(caplog) == []) == is_streamed, statement


@pytest.mark.parametrize(
    "change",
    ["ADD x int DEFAULT 1", "DROP n", "ALTER n TYPE bigint", "RENAME n TO m"],
)
def test_a_schema_change_stops_it_until_it_is_followed_again(durable, upstream, change):
    upstream.sql(TABLE)
    job = follow(durable, upstream)
    ids = durable.create_view("ids", "SELECT sum(id) FROM t")
    upstream.sql(f"ALTER TABLE t {change}")
    with pytest.raises(ev.PlanError, match='schema of the PostgreSQL table "t" has changed'):
        job.wait(30)
    upstream.sql("INSERT INTO t (id) VALUES (3)")
    assert (job.status.state, ids.rows()) == ("failed", [(3,)])
    assert_equal(follow(durable, upstream), durable, upstream)
    assert (ids.rows(), len(upstream.slots())) == ([(6,)], 1)


def test_a_schema_change_while_it_is_cut_off_stops_it_too(durable, upstream):
    upstream.sql(TABLE)
    job, (slot,) = follow(durable, upstream), upstream.slots()
    its_own = f"pg_stat_activity WHERE application_name = '{slot}'"
    upstream.sql(f"ALTER TABLE t DROP n; SELECT pg_terminate_backend(pid) FROM {its_own}")
    with pytest.raises(ev.PlanError, match="has changed"):
        job.wait(30)
    assert durable["t"].columns == ["id", "n"]


def test_a_table_that_gains_an_heir_stops_it(db, upstream):
    upstream.sql(TABLE)
    job = follow(db, upstream)
    upstream.sql("CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (3, 30)")
    with pytest.raises(ev.PlanError, match="other tables inherit from it"):
        job.wait(30)


@pytest.mark.parametrize("is_running", [True, False])
def test_changes_that_replication_does_not_carry(durable, upstream, is_running):
    upstream.sql(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (id int PRIMARY KEY, m mood, n int)",
        "INSERT INTO t VALUES (1, 'sad', 1)",
    )
    job = follow(durable, upstream)
    publication = upstream.slots()[0]
    for statement in [
        "ALTER TABLE t ALTER n TYPE int USING n + 1",
        "ALTER TABLE t DROP n, ADD n int DEFAULT 7",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
        "ALTER TABLE t ADD x int; UPDATE t SET n = 8; ALTER TABLE t DROP x",
        f"ALTER PUBLICATION {publication} DROP TABLE t; UPDATE t SET n = 9",
        "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, m mood, n int)",
    ]:
        if not is_running:
            job.stop()
        upstream.sql(statement)
        job = job if is_running else follow(durable, upstream)
        assert_equal(job, durable, upstream)
    upstream.sql("DROP TABLE t")
    with pytest.raises(ev.PlanError, match='has no table "t"'):
        job.wait(30)


def test_it_resumes_from_its_slot(tmp_path, upstream, caplog):
    upstream.sql(TABLE)
    for round in range(3):
        with ev.connect(tmp_path, sync=round != 1) as db:
            job = follow(db, upstream)
            assert_equal(job, db, upstream)
            assert job.status.rows == (1 if round else 2)
            position = db.offsets[job.name]
            assert set(json.loads(position)) == {"slot", "tables", "history", "stamp", "lsn"}
        upstream.sql(f"INSERT INTO t VALUES ({round + 3}, 0)")
    assert snapshots(caplog) == []


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_it_outlasts_a_restart_of_the_server(db, durable, upstream, caplog, mode):
    upstream.sql(TABLE, "CREATE TABLE other (n int)")
    jobs = follow(db, upstream), follow(durable, upstream)
    upstream.sql("UPDATE t SET n = 1", "INSERT INTO other VALUES (1)")
    upstream.server.stop(mode)
    until(lambda: jobs[1].status.state == "retrying")
    upstream.server.start()
    upstream.sql("UPDATE t SET n = n + 1")
    assert_equal(jobs[0], db, upstream)
    assert_equal(jobs[1], durable, upstream)
    assert snapshots(caplog) == ["the slot is gone or has moved on"]  # the one in memory


@pytest.mark.parametrize(
    "mishap",
    [
        "SELECT pg_drop_replication_slot('{}')",
        "SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())",
        "DROP PUBLICATION {}",
    ],
)
def test_a_slot_that_cannot_go_on_brings_a_snapshot(durable, upstream, mishap):
    upstream.sql(TABLE)
    follow(durable, upstream).stop()
    feed = durable.create_view("v", "FROM t").subscribe(snapshot=False)
    until(lambda: not upstream.sql("SELECT 1 FROM pg_replication_slots WHERE active"))
    upstream.sql("DELETE FROM t WHERE id = 1", mishap.format(*upstream.slots()))
    assert_equal(follow(durable, upstream), durable, upstream)
    assert feed.poll().to_pylist() == [{"id": 1, "n": 10, "_weight": -1}]
    assert len(upstream.slots()) == 1


def test_a_restored_backup_misses_nothing(durable, upstream, tmp_path):
    upstream.sql(TABLE)
    with follow(durable, upstream) as job:
        durable.backup(tmp_path / "backup")
        upstream.sql("DELETE FROM t WHERE id = 1")
        job.wait()
    with ev.connect(tmp_path / "backup") as db:
        assert_equal(follow(db, upstream), db, upstream)


def test_a_snapshot_that_was_never_committed_leaves_no_second_slot(durable, upstream):
    upstream.sql(TABLE)
    durable.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    durable.create_view("fails", "SELECT (n * 100)::TINYINT FROM t")
    with pytest.raises(ev.DataError):
        follow(durable, upstream)
    (slot,) = upstream.slots()
    durable.drop("fails")
    assert_equal(follow(durable, upstream), durable, upstream)
    assert upstream.slots() == [slot]


def test_a_transaction_that_a_view_refuses_is_neither_split_nor_lost(durable, upstream, caplog):
    upstream.sql(TABLE)
    job = follow(durable, upstream)
    durable.create_view("small", "SELECT n::TINYINT FROM t")
    upstream.sql("INSERT INTO t VALUES (3, 1), (4, 1000)")
    with pytest.raises(ev.DataError, match="1000"):
        job.wait(30)
    assert len(durable["t"].rows()) == 2
    durable.create_view("small", "SELECT n::TINYINT FROM t", on_error="quarantine")
    assert_equal(follow(durable, upstream), durable, upstream)
    assert snapshots(caplog) == []


def test_a_missing_row_with_an_unsent_value_brings_a_snapshot(durable, upstream):
    upstream.sql(TABLE, f"ALTER TABLE t ADD body text; UPDATE t SET body = {large(1)}")
    job = follow(durable, upstream)
    durable["t"].delete({"id": [1]})
    upstream.sql("UPDATE t SET n = 0")
    assert_equal(job, durable, upstream)


def test_an_idle_slot_moves_on_but_never_past_what_is_stored(durable, upstream, monkeypatch):
    monkeypatch.setattr(reader, "IDLE_SECONDS", 0.1)
    upstream.sql(TABLE)
    job = follow(durable, upstream)
    [(end,)] = upstream.sql("CREATE TABLE other AS SELECT 1", "SELECT pg_current_wal_lsn()")
    passed = f"SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn >= '{end}'"
    until(lambda: upstream.sql(passed))
    with durable.transaction():  # which holds up the job's commit
        [(end,)] = upstream.sql("UPDATE t SET n = 0", "SELECT pg_current_wal_lsn()")
        time.sleep(0.4)
        assert not upstream.sql(passed.rpartition(">=")[0] + f">= '{end}'")
    assert_equal(job, durable, upstream)


def test_a_late_acknowledgement_does_not_pass_what_is_stored(tmp_path, upstream, monkeypatch):
    """Or else the next start would have to take a new snapshot."""
    monkeypatch.setattr(reader, "IDLE_SECONDS", 0.3)
    monkeypatch.setattr(following, "CHECKPOINT_SECONDS", 0.15)
    upstream.sql(TABLE, "CREATE TABLE other (n int)")
    with ev.connect(tmp_path, sync=False) as db:
        job, places = follow(db, upstream), set()
        while len(places) < 4:
            upstream.sql("INSERT INTO other VALUES (1)")
            [(confirmed,)] = upstream.sql(
                "SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots"
                " WHERE database = current_database()"
            )
            assert confirmed <= json.loads(db.offsets[job.name])["lsn"]
            places.add(confirmed)


def test_a_user_with_the_fewest_rights(db, upstream):
    user = f"user_{upstream.name}"
    upstream.sql(
        TABLE,
        f"CREATE USER {user} REPLICATION PASSWORD '{PASSWORD}'",
        f"GRANT CREATE ON DATABASE {upstream.name} TO {user}",
    )
    source = ev.postgres(f"{upstream.dsn} user={user}", tables="t")
    with pytest.raises(ev.PlanError, match="only its owner"):
        db.follow(source).wait(30)
    upstream.sql(f"ALTER TABLE t OWNER TO {user}")
    job = db.follow(source)
    assert job.wait(30)
    upstream.sql("SET synchronous_commit = off", "DELETE FROM t WHERE id = 1")
    assert_equal(job, db, upstream)
    source.drop_slot(db)
    assert (upstream.slots(), db.offsets) == ([], {})


def test_no_timeout_of_the_server_ends_a_connection(upstream):
    limits = "-c idle_session_timeout=1min -c statement_timeout=1min"
    source = ev.postgres(f"{upstream.dsn} options='{limits}'", tables="t")
    with closing(source._end.server.session()) as session:
        for name in "idle_session_timeout", "statement_timeout":
            assert session.rows(f"SHOW {name}") == [("0",)]


def test_a_slot_on_another_server_is_not_forgotten(durable, upstream, caplog):
    upstream.sql(TABLE)
    job, (slot,) = follow(durable, upstream), upstream.slots()
    with PostgresServer(fsync="off") as server:
        (other := server.database()).sql(TABLE)
        with pytest.raises(ev.PlanError, match=f"{slot} .* is on another server"):
            ev.postgres(other.dsn, tables="t").drop_slot(durable)
        assert (job.status.state, list(stored_positions(durable))) == ("running", [job.name])
        follow(durable, other).stop()
    assert f"drop its slot {slot} on its own server" in caplog.text


def test_a_database_in_memory_leaves_nothing(db, upstream):
    upstream.sql(TABLE, "CREATE PUBLICATION everview_0123456789abcdef; CREATE PUBLICATION theirs")
    follow(db, upstream)
    assert upstream.sql("SELECT temporary FROM pg_replication_slots") == [(True,)]
    db.close()
    assert upstream.slots() == []
    assert upstream.sql("SELECT pubname FROM pg_publication") == [("theirs",)]


def test_a_new_list_of_tables_takes_over_and_the_slot_can_be_dropped(durable, upstream):
    upstream.sql(TABLE, "CREATE TABLE u (LIKE t INCLUDING ALL)")
    first, second = follow(durable, upstream), follow(durable, upstream, ["t", "u"])
    apart = follow(durable, upstream, {"u": "copy"})
    assert (first.status.state, len(upstream.slots())) == ("stopped", 2)
    ev.postgres(upstream.dsn, tables=["t", "u"]).drop_slot(durable)
    assert (second.status.state, list(stored_positions(durable))) == ("stopped", [apart.name])
    assert upstream.sql("SELECT pubname FROM pg_publication") == [(*upstream.slots(),)]
    assert len(durable["t"].rows()) == 2


def test_it_can_be_stopped_while_the_slot_waits_for_a_transaction(durable, upstream):
    upstream.sql(TABLE)
    with closing(upstream.connect()) as other:
        other.cursor().execute("BEGIN; INSERT INTO t VALUES (3, 30)")
        with durable.follow(ev.postgres(upstream.dsn, tables="t")) as job:
            until(upstream.slots)
            assert not job.wait(0.1)
        assert upstream.slots() == []
        job = durable.follow(ev.postgres(upstream.dsn, tables="t"), into="mine")
        until(upstream.slots)
        other.cursor().execute("COMMIT")
    assert job.wait(30)
    assert len(durable["mine"].rows()) == 3


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("CREATE TABLE t (id int)", "no replica identity"),
        ("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE)", "no replica identity"),
        (f"{TABLE}; ALTER TABLE t REPLICA IDENTITY NOTHING", "no replica identity"),
        (
            "CREATE TABLE t (id int) PARTITION BY LIST (id); ALTER TABLE t REPLICA IDENTITY FULL;"
            "CREATE TABLE part PARTITION OF t DEFAULT",
            '"part", as it has no replica identity',
        ),
        ("CREATE UNLOGGED TABLE t (id int PRIMARY KEY)", "only logged tables"),
    ],
)
def test_a_table_that_cannot_be_followed_is_left_alone(db, upstream, definition, message):
    upstream.sql(definition)
    with pytest.raises(ev.PlanError, match=message):
        follow(db, upstream)
    assert upstream.sql("UPDATE t SET id = id", "SELECT * FROM pg_publication") == []
    assert (upstream.slots(), db.tables()) == ([], [])


def test_mistakes_are_named(db, upstream):
    upstream.sql(TABLE, "CREATE SCHEMA s; CREATE TABLE s.t (LIKE t INCLUDING ALL)")
    for options, message in [
        ({"tables": "nowhere; --"}, 'no table "nowhere; --"'),
        ({"tables": ["t", "s.t"]}, "one name here"),
        ({"tables": {"t": "a", "public.t": "b"}}, "named twice"),
        ({"as_text": "t.x"}, 'as_text names "t.x"'),
        ({"tables": []}, "at least one"),
        ({"tables": None}, "either tables="),
    ]:
        with pytest.raises(ev.PlanError, match=message):
            follow(db, upstream, **options)
    with pytest.raises(ev.PlanError, match="several tables into one"):
        db.follow(ev.postgres(upstream.dsn, tables=["t", "s.t"]), into="both")


def test_the_password_is_never_stored_or_shown(upstream, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    upstream.sql(TABLE)
    with ev.connect(tmp_path) as db:
        source = ev.postgres(upstream.dsn, tables="t")
        shown = [repr(source), repr(follow(db, upstream))]
        wrong = db.follow(ev.postgres(upstream.dsn.replace("s3cret", "s3cret!"), tables="t"))
        with pytest.raises(ev.Error, match="password authentication failed") as failure:
            wrong.wait(30)
        shown += [str(failure.value), repr(wrong.status), caplog.text]
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert any(b"follow postgres" in each for each in stored)
    assert not any(PASSWORD[:6].encode() in each for each in [*stored, "".join(shown).encode()])


@pytest.mark.parametrize(
    "dsn",
    ["password=s3 cret", "postgresql://u:s3@cret@h/d", "postgres://u:s3/cret@h/d", "u:s3cret@h"],
)
def test_a_malformed_dsn_is_not_quoted(dsn):
    with pytest.raises(ev.PlanError, match="DSN is malformed") as failure:
        ev.postgres(dsn, tables="t")
    assert "cret" not in str(failure.value)
    assert failure.value.__context__ is None


def test_a_table_that_was_made_anew_here_brings_a_snapshot(durable, upstream):
    upstream.sql(TABLE)
    with follow(durable, upstream) as job:
        assert job.wait(30)
    schema = durable["t"].schema
    durable.drop("t")
    durable.create_table("t", schema, primary_key=schema.names[0])
    assert_equal(follow(durable, upstream), durable, upstream)
