"""A function's fingerprint follows its meaning, and its frozen copy keeps that meaning."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import function_edits
import numpy as np
import pytest
from function_edits import COSMETIC, SEMANTIC, execute, observe, run

import everview as ev
from everview._fingerprint import capture

#: Bytecode shows these edits, so without source they cost a rebuild.
NEED_SOURCE = {
    "variable_of_a_comprehension_that_shadowed",
    "import_spelt_otherwise",
    "parameter_behind_a_decorator",
    "log_that_is_only_written",
}
IMPORTS = """
import zoneinfo
import numpy as np, pandas as pd, polars as pl, pyarrow as pa, pyarrow.compute as pc, scipy.sparse
"""
DATA = {
    "array_type": "np.zeros(2, '<<i8|f8>>')",
    "array_shape": "np.zeros(<<(2, 3)|(3, 2)>>)",
    "transposed_array": "np.arange(4).reshape(2, 2)<<|.T>>",
    "array_of_objects": "np.array([[1], 'a', {'k': <<1|2>>}], dtype=object)",
    "array_of_dates": "np.array(['2020-01-0<<1|2>>'], 'M8[D]')",
    "array_of_text": "np.array(['a' * 30 + '<<1|2>>'], 'T')",
    "array_of_records": "np.array([(1, <<1|2>>)], np.dtype('u1,f8', align=True))",
    "masked_array": "np.ma.array([1, 2], mask=[0, <<0|1>>])",
    "attribute_of_an_array": "np.ones(1).view(type('A', (np.ndarray,), {})); X.k = <<1|2>>; "
    "show = lambda: X.k",
    "numpy_scalar": "np.float<<32|64>>(1)",
    "universal_function": "np.<<floor|ceil>>",
    "vectorized": "np.vectorize(lambda n: n + <<1|2>>); show = lambda: X([1])",
    "sparse_matrix": "scipy.sparse.csr_array([[0, <<1|2>>]]); show = X.toarray",
    "pandas_cell": "pd.DataFrame({'a': [1, 2], 's': ['x', '<<y|z>>']})",
    "pandas_index": "pd.Series([1], index=pd.to_datetime(['202<<0|1>>'], utc=True))",
    "pandas_categories": "pd.Series(['a', '<<b|c>>'], dtype='category')",
    "pandas_attribute": "pd.DataFrame(); X.k = <<1|2>>; show = lambda: X.k",
    "pandas_label": "pd.Series([1])\ndef <<a|b>>(s): return 1\nshow = lambda: X.agg([<<a|b>>])",
    "pandas_query": "pd.DataFrame({'a': [1, 2]}); K = <<0|1>>; show = lambda: X.query('a > @K')",
    "polars_frame": "pl.DataFrame({'a': [1, None], 's': ['x', '<<y|z>>']})",
    "polars_series": "pl.Series([1, <<2|3>>])",
    "polars_expression": "pl.col('a') + <<1|2>>; show = lambda: str(X)",
    "arrow_slice": "pa.array(['a', None, 'c'])[<<:2|1:>>]; show = X.to_pylist",
    "arrow_table": "pa.table({'<<a|b>>': [[1], None]})",
    "arrow_scalar": "pa.scalar(<<1|2>>)",
    "arrow_function": "pc.<<add|subtract>>; show = lambda: X(2, 1)",
    "time_zone": "zoneinfo.ZoneInfo('Europe/<<Oslo|Rome>>')",
}
MODELS = [
    "linear_model.LogisticRegression()",
    "ensemble.RandomForestClassifier(3, random_state=0)",
    "ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0)",
    "ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=1, random_state=0)",
    "neighbors.KNeighborsClassifier(1)",
    "pipeline.make_pipeline(preprocessing.FunctionTransformer(lambda x: x * 2), "
    "svm.LinearSVC(random_state=0))",
]


@pytest.fixture(autouse=True)
def forget_modules():
    yield
    sys.modules.pop("rules", None)


def check(seen, is_same):
    (old, old_result, old_frozen), (new, new_result, new_frozen) = seen
    assert (old_result == new_result) == is_same
    assert (old == new) == is_same
    assert (old_frozen, new_frozen) == (old_result, new_result)


def check_all(seen):
    for name, (from_source, from_bytecode) in seen.items():
        try:
            check(from_source, name in COSMETIC)
            if name not in NEED_SOURCE:
                check(from_bytecode, name in COSMETIC)
        except AssertionError as error:
            error.add_note(name)
            raise


@pytest.mark.parametrize("name", COSMETIC | SEMANTIC)
def test_edit(name):
    edit = (COSMETIC | SEMANTIC)[name]
    check_all({name: [observe(edit, True), observe(edit, False)]})
    assert capture(run(edit)["f"]).impurity is None


@pytest.mark.parametrize("name", DATA)
def test_data_counts_by_value(name):
    edit = f"{IMPORTS}show = lambda: X\nX = {DATA[name]}\ndef f(n): return show()"
    seen = observe(edit, True)
    check(seen, is_same=False)
    assert seen[0][0] == capture(run(edit)["f"]).fingerprint


@pytest.mark.parametrize(
    "data",
    [
        "pl.concat([pl.DataFrame({'a': [1]})] * 2, rechunk=<<True|False>>)",
        "pd.DataFrame({'a': [1]<<, 'b': [2]})|}); X['b'] = 2>>",
        "pa.array(<<['a', 'b'])|['z', 'a', 'b', 'c'])[1:3]>>",
    ],
)
def test_layout_in_memory_does_not_count(data):
    check(observe(f"{IMPORTS}X = {data}\ndef f(n): return str(X)", True), is_same=True)


def test_subclasses_need_a_version_and_are_then_all_there():
    names = run("class Rule: pass\nclass Fee(Rule): pass\ndef f(): return Rule.__subclasses__()")
    with pytest.raises(ev.PlanError, match="`__subclasses__` can reach any class"):
        capture(names["f"])
    assert capture(names["f"], version="1").function() == [names["Fee"]]


@pytest.mark.parametrize("model", MODELS)
def test_fitted_model(model):
    names = run(
        "from sklearn import ensemble, linear_model, neighbors, pipeline, preprocessing, svm\n"
        f"model = {model}\n"
        "def f(n): return int(model.predict([[n]])[0])"
    )

    def fitted(labels):
        names["model"].fit(np.arange(6.0).reshape(-1, 1), labels)
        return capture(names["f"])

    rising, falling = fitted([0, 0, 0, 1, 1, 1]), fitted([1, 1, 1, 0, 0, 0])
    assert (rising.function(5), falling.function(5)) == (1, 0)
    assert rising.fingerprint != falling.fingerprint
    assert rising.fingerprint == fitted([0, 0, 0, 1, 1, 1]).fingerprint
    assert rising.impurity is None


def test_changes_in_place_do_not_reach_the_frozen_function():
    names = run(
        IMPORTS + "class Config: rate = 1\n"
        "config, rates, array, frame = Config(), {'a': [1]}, np.ones(1), pd.DataFrame({'a': [1]})\n"
        "view, rules = pa.array(array), module('rules', 'RATE = 1')\n"
        "def f(): return (config.rate, rates['a'][0], array[0], frame.a[0], view[0].as_py(), "
        "rules.RATE)"
    )
    frozen = capture(names["f"]).function
    execute("Config.rate = rates['a'][0] = array[0] = frame.loc[0, 'a'] = rules.RATE = 2", names)
    assert (names["f"](), frozen()) == ((2,) * 6, (1,) * 6)


def test_writes_to_a_log_reach_the_original():
    calls, count = [], 0

    def f(n):
        nonlocal count
        count += 1
        calls.append(n)

    before = capture(f)
    before.function(7)
    assert (calls, count) == ([7], 1)
    assert capture(f).fingerprint == before.fingerprint


def test_class_of_an_argument_counts():
    edit = """
        import dataclasses
        @dataclasses.dataclass
        class Point:
            x: int
            def norm(self): return self.x * <<1|2>>
        def f(p: list[Point]): return p[0].norm()
    """
    names = run(edit)
    captured = capture(names["f"])
    assert captured.fingerprint != capture(run(edit, 1)["f"]).fingerprint
    assert captured.function([captured.classes[names["Point"]](3)]) == 3


def test_class_made_by_exec_without_a_module():
    cell = "class Rule: rate = {}\ndef f(): return Rule.rate"
    one, two = (capture(execute(cell.format(n), {}, with_source=False)["f"]) for n in (1, 2))
    assert one.fingerprint != two.fingerprint


@pytest.mark.parametrize(
    "name, changed",
    [
        ("constant_type", {"function `f`"}),
        ("cached_helper", {"global `RATE`"}),
        ("context_manager", {"helper `rate`"}),
        ("class_attribute", {"class `Config`"}),
        ("generic_class", {"method `Box.get`"}),
        ("recursive_closure", {"captured value `base`"}),
        ("module_in_a_closure", {"global `rules.RATE`"}),
    ],
)
def test_parts_name_what_changed(name, changed):
    old, new = (capture(run(SEMANTIC[name], side)["f"]).parts for side in (0, 1))
    assert {part for part in old | new if old.get(part) != new.get(part)} == changed


@pytest.mark.parametrize(
    "cell, words",
    [
        ("X = iter([1])\ndef f(): return next(X)", "`f` -> `X`: a `list_iterator` is used up"),
        (
            "import sqlite3\nX = {'db': sqlite3.connect(':memory:')}\n"
            "def g(): return X['db'].total_changes\ndef f(): return g()",
            "`f` -> `g` -> `X`: a `sqlite3.Connection` cannot be read",
        ),
        ("def f(): return len(globals())", "`globals` can reach any variable"),
        ("K = 1\ndef f(): return eval('K')", "`eval` can reach any variable"),
        ("import sys\nK = 1\ndef f(): return sys.modules['os']", "`modules` can reach any"),
        ("import numpy\nX = numpy.frompyfunc(abs, 1, 1)\ndef f(): return X(1)", "`f` -> `X`"),
    ],
)
def test_refusal_names_the_value_and_version_overrules_it(cell, words):
    f = run(cell)["f"]
    with pytest.raises(ev.PlanError, match="version=") as refusal:
        capture(f)
    assert words in str(refusal.value)
    assert capture(f, version="1").fingerprint != capture(f, version="2").fingerprint
    capture(f, version="1").function()


def test_the_code_that_runs_counts_when_its_file_is_edited(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    file = tmp_path / "rules.py"
    file.write_text("def fee(n): return n + 1")
    rules = importlib.import_module("rules")
    file.write_text("def fee(n): return n + 20")
    stale = capture(rules.fee)
    fresh = capture(importlib.reload(rules).fee)
    assert (stale.function(0), fresh.function(0)) == (1, 20)
    assert stale.fingerprint != fresh.fingerprint
    assert fresh.fingerprint == capture(run("def f(x): return x + 20")["f"]).fingerprint


@pytest.mark.parametrize("is_editable", [False, True])
def test_installed_code_counts_by_version_and_editable_code_by_text(
    tmp_path, monkeypatch, is_editable
):
    site, project = tmp_path / "site-packages", tmp_path / "project"
    info, home = site / "rules.dist-info", project if is_editable else site
    info.mkdir(parents=True)
    (project / "rules.egg-info").mkdir(parents=True)
    (info / "RECORD").write_text("rules.pth,," if is_editable else "rules.py,,")
    monkeypatch.syspath_prepend(home)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def fingerprint(version, fee):
        (info / "METADATA").write_text(f"Name: rules\nVersion: {version}\n")
        (home / "rules.py").write_text(f"def fee(): return {fee}")
        sys.modules.pop("rules", None)
        importlib.invalidate_caches()
        return capture(run("import rules\ndef f(): return rules.fee()")["f"]).fingerprint

    first = fingerprint(1, 1)
    assert (fingerprint(2, 1) == first) == is_editable
    assert (fingerprint(1, 20) != first) == is_editable


def observed_by(python, folder, hash_seed):
    # The fingerprint needs no compiled code, so the other Python needs nothing installed.
    package = Path(ev.__file__).parent
    for part in ("_fingerprint", "_display"):
        shutil.copytree(package / part, folder / "everview" / part, dirs_exist_ok=True)
    for module in ("_errors.py", "_cell_names.py"):
        shutil.copy(package / module, folder / "everview")
    env = os.environ | {"PYTHONPATH": str(folder), "PYTHONHASHSEED": str(hash_seed)}
    return json.loads(subprocess.check_output([python, "-S", function_edits.__file__], env=env))


def test_same_in_every_process(tmp_path):
    first, second = (observed_by(sys.executable, tmp_path, seed) for seed in (1, 2))
    for name in first:
        assert [s[0] for way in first[name] for s in way] == [
            s[0] for way in second[name] for s in way
        ], name


def test_same_on_other_pythons(tmp_path):
    others = os.environ.get("EVERVIEW_OTHER_PYTHONS")
    if not others:
        pytest.skip("EVERVIEW_OTHER_PYTHONS names no other interpreter")
    for python in others.split(os.pathsep):
        seen = observed_by(python, tmp_path, 3)
        check_all(seen)
        for name, edit in (COSMETIC | SEMANTIC).items():
            assert seen[name][0][0][0] == capture(run(edit)["f"]).fingerprint, name


def test_plain_repl():
    session = """
from everview._fingerprint import capture
RATE = 2
def f(n): return n * RATE

first = capture(f).fingerprint
def f(units):
    'Documented.'
    return units * RATE

second = capture(f).fingerprint
RATE = 3
print(first == second, first == capture(f).fingerprint)
"""
    done = subprocess.run([sys.executable, "-i"], input=session, capture_output=True, text=True)
    assert done.stdout == "True False\n", done.stderr


def test_importing_everview_does_not_load_it():
    script = "import everview, sys; assert 'everview._fingerprint' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_everviews_own_code_goes_by_its_public_name(monkeypatch):
    connect, col = ev.connect, ev.col
    assert capture(lambda: connect()).impurity.endswith("`everview.connect`, which does I/O")

    before = capture(lambda: col("a")).fingerprint
    monkeypatch.setitem(sys.modules, "everview._moved.again", sys.modules[col.__module__])
    monkeypatch.setattr(col, "__module__", "everview._moved.again")
    assert capture(lambda: col("a")).fingerprint == before
