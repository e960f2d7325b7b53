"""A folder of views: what its plan says, and what applying it does."""

import os
import sys
import textwrap
import threading
import types

import pytest

import everview as ev

HEADER = "import everview as ev; from everview import col\n"
LAYERS = {
    "a_top.sql": "CREATE MATERIALIZED VIEW top AS SELECT max(total) AS most FROM Totals;",
    "deep/er/totals.py": """
        @ev.materialized_view
        def totals(kept):
            return kept.group_by("shop").agg(total=col("amount").sum())""",
    "z/kept.sql": "SELECT shop, amount FROM sales WHERE amount > 0",
}


def write(folder, files):
    """Line 1 of a Python file is its imports. A text of `None` removes the file."""
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            path.unlink()
        else:
            header = HEADER if name.endswith(".py") else ""
            path.write_text(header + textwrap.dedent(text).removeprefix("\n"), encoding="utf-8")
    return folder


def actions(plan):
    return {name: action for name, action, _ in plan.changes}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "models"


@pytest.fixture
def sales(db):
    rows = {"id": [1, 2, 3], "shop": ["a", "a", "b"], "amount": [1, 2, 5]}
    return db.create_table("sales", rows, primary_key="id")


@pytest.fixture
def plan(db, sales, folder):
    """Changes files, and plans the folder."""
    return lambda files: db.plan(write(folder, files))


def test_a_plan_changes_nothing_and_applying_is_one_commit(db, sales, plan):
    version, planned = db.version, plan(LAYERS)
    assert [change[:2] for change in planned.changes] == [
        (name, "create") for name in ("kept", "totals", "top")
    ]
    assert (db.version, db.views()) == (version, [])
    sales.insert([{"id": 4, "shop": "a", "amount": 10}])
    planned.apply()
    assert (db.version, db["top"].rows()) == (version + 2, [(13,)])

    again = plan({})
    assert set(actions(again).values()) == {"unchanged"}
    again.apply(prune=True)
    assert db.version == version + 2


def test_dependents_and_feeds_get_only_the_difference(db, plan):
    plan(LAYERS).apply()
    feed = db["totals"].subscribe(snapshot=False)
    planned = plan({"z/kept.sql": "SELECT shop, amount FROM sales WHERE amount > 1"})
    assert actions(planned) == {"kept": "replace", "totals": "unchanged", "top": "unchanged"}
    assert planned.changes[0].reason == "filter changed: amount > 0 to amount > 1"
    planned.apply()
    assert feed.poll().sort_by("_weight").to_pylist() == [
        {"shop": "a", "total": 3, "_weight": -1},
        {"shop": "a", "total": 2, "_weight": 1},
    ]
    assert feed.poll() is None
    db.verify()


def test_a_view_moves_between_files_and_languages_unchanged(plan):
    plan(LAYERS).apply()
    totals = "select shop, sum(k.amount) total from kept k group by 1 -- the same"
    planned = plan({"deep/er/totals.py": None, "totals.sql": totals})
    assert set(actions(planned).values()) == {"unchanged"}


def test_readers_are_built_on_the_new_definition(db, plan):
    plan({"a.sql": "SELECT * FROM b", "b.sql": "SELECT id FROM sales"}).apply()
    plan({"b.sql": "SELECT amount::TEXT AS said FROM sales"}).apply()
    assert (db["a"].columns, sorted(db["a"].rows())) == (["said"], [("1",), ("2",), ("5",)])
    plan({"a.sql": "SELECT max(id) AS id FROM sales", "b.sql": "SELECT id + 1 FROM a"}).apply()
    assert db["b"].rows() == [(4,)]
    db.verify()


def test_a_cte_is_not_the_view_of_its_name(db, plan):
    plan({"a.sql": "WITH b AS (SELECT 1 AS n) FROM b", "b.sql": "SELECT n + 1 FROM a"}).apply()
    assert db["b"].rows() == [(2,)]


def test_every_form_of_declaration(db, plan):
    files = {
        "many.SQL": """
            CREATE OR REPLACE MATERIALIZED VIEW late WITH (refresh = 'manual') AS FROM plain; -- ;
            /* é; */ CREATE VIEW plain (n) AS SELECT count(*) FROM sales WHERE shop <> ';'""",
        "empty.sql": "-- nothing yet",
        "01 first.views.py": """
            for shop in "ab":
                @ev.materialized_view(name=f"shop_{shop}", refresh="manual")
                def _(sales, only=shop):
                    return sales.filter(col("shop") == only).select("amount")

            @ev.materialized_view
            def in_sql():
                return "SELECT n + amount FROM late, shop_b"
            """,
        "notes.txt": "not SQL",
        ".hidden/x.sql": "not SQL",
        ".#lock.py": "not Python",
        "env/pyvenv.cfg": "",
        "env/lib/x.py": "not Python",
    }
    plan(files).apply()
    assert sorted(db.views()) == ["in_sql", "late", "plain", "shop_a", "shop_b"]
    assert db["in_sql"].rows() == [(8,)]
    assert db["shop_b"].status.pending_rows == 0
    db.sql("INSERT INTO sales VALUES (4, 'a', 7)")
    assert (len(db["shop_a"].stored().rows()), len(db["shop_a"].rows())) == (2, 3)


def test_files_as_windows_saves_them(db, sales, folder):
    folder.mkdir()
    sql = "CREATE VIEW a AS\nSELECT 'é\n' AS s;\nCREATE MATERIALIZED VIEW b AS\nFROM a\n"
    python = HEADER + "@ev.materialized_view\ndef c(b):\n    return b\n"
    for name, text in {"a.sql": sql, "c.py": python}.items():
        (folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    db.plan(folder).apply()
    assert db["c"].rows() == [("é\n",)]
    (folder / "a.sql").write_text(sql, encoding="utf-16")
    with pytest.raises(ev.PlanError, match=r"a\.sql:1: it is not UTF-8"):
        db.plan(folder)


def test_a_long_chain_in_the_worst_order(db, plan):
    chain = [f"CREATE MATERIALIZED VIEW v{n} AS FROM v{n + 1};" for n in range(1100)]
    planned = plan({"chain.sql": "\n".join(chain), "v1100.sql": "SELECT 1"})
    assert [change.name for change in planned.changes] == [f"v{n}" for n in range(1100, -1, -1)]


def test_links_to_folders_are_followed_once(db, sales, folder, tmp_path):
    write(folder, {"a.sql": "FROM b"})
    (folder / "shared").symlink_to(write(tmp_path / "elsewhere", {"b.sql": "FROM sales"}))
    (folder / "loop").symlink_to(folder)
    assert list(actions(db.plan(folder))) == ["b", "a"]


def test_a_declared_function_stays_a_function(db, sales):
    @ev.materialized_view(refresh="manual")
    def counted(sales):
        return sales.select(ev.len())

    assert (counted(sales.head(2)).rows(), db.views()) == ([(2,)], [])
    assert db.materialized_view(counted).rows() == [(3,)]


def test_orphans_stay_unless_pruned(db, plan):
    plan(LAYERS).apply()
    planned = plan({"a_top.sql": None})
    assert actions(planned)["top"] == "orphan"
    planned.apply()
    db.create_view("newer", "FROM sales")
    assert "top" in db
    planned.apply(prune=True)
    assert sorted(db.views()) == ["kept", "newer", "totals"]


def test_an_orphan_that_is_read_cannot_be_pruned(db, plan):
    plan(LAYERS).apply()
    planned, version = plan({"z/kept.sql": None, "new.sql": "FROM sales"}), db.version
    for call in (planned.check, planned.apply):
        with pytest.raises(ev.PlanError, match='"kept".*"totals"'):
            call(prune=True)
    assert db.version == version


def test_a_column_can_go_only_with_the_orphan_that_reads_it(db, plan):
    plan({"a.sql": "SELECT id, shop FROM sales", "b.sql": "SELECT shop FROM a"}).apply()
    planned = plan({"a.sql": "SELECT id FROM sales", "b.sql": None})
    with pytest.raises(ev.PlanError, match=r'a\.sql:1: .*view "b" uses .*"shop"'):
        planned.apply()
    planned.apply(prune=True)
    assert (db.views(), db["a"].columns) == (["a"], ["id"])


def test_a_view_that_fails_on_the_data_undoes_all(db, plan):
    plan(LAYERS).apply()
    feed, version = db["kept"].subscribe(snapshot=False), db.version
    files = {
        "a_top.sql": None,
        "z/kept.sql": "SELECT shop, amount FROM sales WHERE amount > 1",
        "zz.sql": "\n\nCREATE MATERIALIZED VIEW bad AS SELECT shop::INT FROM kept",
    }
    with pytest.raises(ev.DataError, match=r'zz\.sql:2: .*"bad"'):
        plan(files).apply(prune=True)
    assert (db.version, feed.poll()) == (version, None)
    assert (sorted(db.views()), len(db["kept"].rows())) == (["kept", "top", "totals"], 3)


def test_a_plan_is_checked_again_when_it_is_applied(db, plan):
    planned = plan(LAYERS)
    db.sql("ALTER TABLE sales DROP COLUMN amount")
    with pytest.raises(ev.PlanError, match="amount"):
        planned.apply()
    assert db.views() == []


def test_applying_restores_what_was_redefined_since_the_plan(db, plan):
    plan(LAYERS).apply()
    planned = plan({})
    db.create_view("top", "SELECT 0 AS most")
    planned.apply()
    assert db["top"].rows() == [(5,)]


def test_planning_does_not_wait_for_a_writer(db, sales, folder):
    plans, project = [], write(folder, LAYERS)
    with db.transaction():
        sales.delete({"id": [3]})
        planner = threading.Thread(target=lambda: plans.append(db.plan(project)))
        planner.start()
        planner.join(30)
        assert plans
        with pytest.raises(ev.TransactionError):
            db.plan(project)
    plans[0].apply()
    assert db["top"].rows() == [(3,)]


def test_writes_go_on_while_views_are_built(db, sales, plan, monkeypatch):
    gate = types.ModuleType("gate")
    gate.reached, gate.opened = threading.Event(), threading.Event()
    monkeypatch.setitem(sys.modules, "gate", gate)
    slow = """
        import sys

        @ev.udf(deterministic=True, version="1")
        def slow(n: int) -> int:
            sys.modules["gate"].reached.set()
            assert sys.modules["gate"].opened.wait(30)
            return n"""
    planned = plan({"slow.py": slow, "total.sql": "SELECT sum(slow(amount)) FROM sales"})
    reports, named = [], threading.Event()

    def note(fraction, view):
        reports.append(fraction)
        if view == "total":
            named.set()

    applier = threading.Thread(target=planned.apply, kwargs={"on_progress": note})
    applier.start()
    assert gate.reached.wait(30) and named.wait(30)
    sales.upsert([{"id": 1, "shop": "a", "amount": 100}])
    assert (db.views(), reports[-1] < 1) == ([], True)
    gate.opened.set()
    applier.join()
    assert (db["total"].rows(), reports) == ([(107,)], sorted(reports))


@pytest.mark.parametrize(
    "statement",
    [
        "from rates import RATE",
        "from models.rates import RATE",
        "from ..rates import RATE",
        "from lib.forward import RATE",
        "import lib.forward; RATE = lib.forward.RATE",
    ],
)
def test_helpers_are_read_afresh(db, folder, plan, statement):
    view = f"""
        {statement}

        @ev.materialized_view
        def fees(sales):
            return sales.select(col("amount").sum() * RATE)"""
    files = {"sub/fees.py": view, "rates.py": "RATE = 2", "lib/forward.py": "from rates import *"}
    modules, finders = set(sys.modules), list(sys.meta_path)
    plan(files).apply()
    written = (folder / "rates.py").stat()
    write(folder, {"rates.py": "RATE = 3"})
    os.utime(folder / "rates.py", ns=(written.st_atime_ns, written.st_mtime_ns))
    plan({}).apply()
    assert db["fees"].rows() == [(24,)]
    assert not {"rates", "models", "lib", "sub"} & (sys.modules.keys() - modules)
    assert (sys.meta_path, list(folder.rglob("*.pyc"))) == (finders, [])


def test_files_neither_meet_nor_hide_other_modules(db, plan, monkeypatch):
    monkeypatch.setitem(sys.modules, "rates", own := types.ModuleType("rates"))
    calendar = """
        import calendar, models, rates
        from other import kept

        @ev.materialized_view
        def days():
            return f"SELECT {calendar.monthrange(2024, 2)[1]}, {rates.RATE}, {models.N}"
        """
    other = "@ev.materialized_view\ndef kept(sales): return sales"
    files = {"calendar.py": calendar, "rates.py": "RATE = 2", "models.py": "N = 3"}
    plan(files | {"other.py": other, "__init__.py": ""}).apply()
    assert (db["days"].rows(), sorted(db.views())) == ([(29, 2, 3)], ["days", "kept"])
    assert sys.modules["rates"] is own


FUNCTIONS = {
    "rates.py": "def rate(): return 2",
    "fees.py": """
        @ev.udf
        def fee(amount: int) -> int:
            import rates
            return amount * rates.rate()

        @ev.materialized_view
        def in_python(sales):
            return sales.select(fee(col("amount")).sum())""",
    "in_sql.sql": "SELECT sum(FEE(amount)) FROM sales",
    "plain.sql": "FROM sales",
}


def test_functions_serve_both_languages_and_follow_their_helpers(db, sales, plan):
    plan(FUNCTIONS).apply()
    assert set(actions(plan({})).values()) == {"unchanged"}
    planned = plan({"rates.py": "def rate(): return 3"})
    assert actions(planned) == {"in_python": "replace", "in_sql": "replace", "plain": "unchanged"}
    assert "rate" in planned.changes[0].reason
    sales.insert([{"id": 4, "shop": "a", "amount": 10}])
    assert db["in_python"].rows() == db["in_sql"].rows() == [(36,)]
    planned.apply()
    sales.insert([{"id": 5, "shop": "a", "amount": 20}])
    assert db["in_python"].rows() == db["in_sql"].rows() == [(114,)]
    with pytest.raises(ev.PlanError, match='"fee" does not exist'):
        db.sql("SELECT fee(1)")


def test_applying_gives_a_reopened_database_its_functions(folder, tmp_path):
    with ev.connect(tmp_path / "ops.ev") as db:
        db.create_table("sales", {"amount": [1]})
        db.plan(write(folder, FUNCTIONS)).apply()
    with ev.connect(tmp_path / "ops.ev") as db:
        version = db.version
        db.plan(folder).apply()
        db["sales"].insert({"amount": [10]})
        assert (db.version, db["in_sql"].rows()) == (version + 1, [(22,)])


VIEW = "@ev.materialized_view\ndef v(sales):\n    "
UDF = "@ev.udf\ndef f(n: int) -> int: return n"
MISTAKES = [
    (
        {"v.sql": "CREATE VIEW a AS FROM sales;\n\nCREATE VIEW b AS\n  SELECT nope FROM a"},
        "v.sql:4:10",
    ),
    (
        {"v.sql": "CREATE VIEW a AS FROM sales; CREATE VIEW b AS FROM nope"},
        'v.sql:1:52: no .*"nope"',
    ),
    ({"v.sql": "-- why\nSELECT 1 +* FROM sales"}, r"v.sql:2:\d+: syntax error"),
    ({"v.sql": "-- why\nSELECT 'open"}, r"v.sql:2:8: unterminated"),
    (
        {"v.sql": "CREATE VIEW a AS FROM sales;\nDELETE FROM sales"},
        "v.sql:2:1: .*only declare views",
    ),
    ({"v.sql": "WITH a AS (SELECT 1) DELETE FROM sales"}, "v.sql:1:1: .*only declare views"),
    ({"v.sql": "SELECT 1; SELECT 2"}, "v.sql:1:1: .*only declare views"),
    ({"v.sql": "CREATE VIEW IF NOT EXISTS a AS SELECT 1"}, "v.sql:1:1: .*IF NOT EXISTS"),
    ({"sales.sql": "SELECT 1"}, 'sales.sql:1: "sales" is a table'),
    ({"v.py": "x = 1\ndef f(:"}, "v.py:3: SyntaxError"),
    ({"a.py": "import b", "b.py": "x = 1\nraise SystemExit(3)"}, "b.py:3: SystemExit"),
    ({"v.py": VIEW + "return sales.select('nope')"}, 'v.py:4: .*"nope"'),
    ({"v.py": "import h\n" + VIEW + "return h.f()", "h.py": "f = lambda: 1 / 0"}, "h.py:2: Zero"),
    ({"v.py": VIEW + "pass"}, "v.py:2: .*returned None"),
    ({"v.py": VIEW + "return 'SELECT\\n nope'"}, r"v.py:2: .*\(line 2, column 2\)"),
    ({"v.py": VIEW + "sales.delete(col('id') == 1)"}, "v.py:4: "),
    ({"v.py": "@ev.materialized_view\ndef v(sale): pass"}, 'v.py:2: no .*"sale"\n.*"sales"'),
    ({"v.py": "@ev.materialized_view(refesh='1s')\ndef v(): pass"}, 'v.py:2: .*"refesh"'),
    ({"V.sql": "SELECT 1", "w.py": VIEW + "pass"}, r'w.py:2: view "v" is already .*V.sql:1'),
    ({"v.py": VIEW + "pass\n" + VIEW + "pass"}, r'v.py:5: view "v" is already .*v.py:2'),
    ({"v.sql": "FROM v"}, r'v.sql:1: .*cycle:\n  "v" .* reads "v"'),
    (
        {"a.sql": "FROM b", "b.sql": "FROM c", "c.py": "@ev.materialized_view\ndef c(b): pass"},
        r'b.sql:1: .*cycle:\n  "b" \(.*b.sql:1\) reads "c"\n  "c" \(.*c.py:2\) reads "b"$',
    ),
    ({"a.py": UDF, "b.py": UDF, "v.sql": "SELECT f(1)"}, 'v.sql:1: function "f" .*a.py and .*b.py'),
]


@pytest.mark.parametrize(("files", "message"), MISTAKES)
def test_a_mistake_names_its_file_and_line(db, sales, plan, files, message):
    version = db.version
    with pytest.raises(ev.Error, match=f"^[^ ]*models.{message}"):
        plan(files)
    assert (db.version, db.views()) == (version, [])
    assert sales.insert([{"id": 4}]) == 1


def test_a_cycle_through_an_orphan(db, plan):
    plan({"a.sql": "SELECT id FROM sales", "b.sql": "FROM a"}).apply()
    with pytest.raises(ev.PlanError, match=r'a\.sql:1: .*"a" would depend on itself'):
        plan({"a.sql": "FROM b", "b.sql": None})


def test_the_folder_must_be_one(db, folder):
    with pytest.raises(ev.PlanError, match="cannot read the folder .*models.*No such"):
        db.plan(folder)
    with pytest.raises(ev.PlanError, match="Not a directory"):
        db.plan(write(folder, LAYERS) / "a_top.sql")


def test_pruning_another_reader_of_a_deferred_input(db, tmp_path):
    late = "CREATE MATERIALIZED VIEW late WITH (refresh = 'manual') AS FROM n"
    db.sql(f"CREATE TABLE n (x INT); {late}; CREATE MATERIALIZED VIEW old_name AS FROM late")
    (tmp_path / "late.sql").write_text(late)
    (tmp_path / "new_name.sql").write_text("FROM late")
    db.plan(tmp_path).apply(prune=True)
    db.sql("INSERT INTO n VALUES (3)")
    assert db["new_name"].rows() == db["late"].rows() == [(3,)]


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("B.PY", b"", r"B\.PY: Python cannot import it"),
        ("b.sql", "\n\nSELECT 'café x'".encode("cp1252"), r"b\.sql:3: it is not UTF-8"),
        (
            "b.py",
            b"import everview as ev\n@ev.materialized_view\ndef b(a): return a.head(len(a.rows()))",
            r'b\.py:3: view "a" has no rows',
        ),
    ],
)
def test_files_that_cannot_be_planned(db, tmp_path, name, contents, message):
    (tmp_path / "a.sql").write_text("SELECT 1")
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(ev.PlanError, match=message):
        db.plan(tmp_path)


def test_a_declaration_cannot_cascade_as_only_pruning_drops_views():
    with pytest.raises(ev.PlanError, match='no view option named "cascade"'):
        ev.materialized_view(cascade=True)


def test_a_plan_is_not_made_inside_a_transaction(db, tmp_path):
    (tmp_path / "v.sql").write_text("SELECT 1 AS a")
    with db.transaction(), pytest.raises(ev.TransactionError, match="a plan inside a transaction"):
        db.plan(tmp_path)
