"""Importing the package is cheap, because its parts are imported on use."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import everview as ev


def modules_loaded_by(code):
    """Those that PyArrow does not load by itself."""
    program = f"import sys, pyarrow; had = set(sys.modules); {code}; print(*set(sys.modules) - had)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_importing_loads_none_of_its_parts():
    assert modules_loaded_by("import everview") <= {"everview", "importlib"}


def test_a_query_loads_no_feature_that_it_does_not_use():
    loaded = modules_loaded_by("import everview; everview.connect().sql('SELECT 1').rows()")
    unused = ["everview._udf", "everview._fingerprint", "everview._project", "asyncio"]
    unused += ["everview._connectors.job", "pyarrow.csv", "pyarrow.parquet", "pyarrow.compute"]
    unused += ["pandas", "polars", "IPython", "anywidget", "ray", "everview._cluster"]
    assert "everview._everview" in loaded
    assert loaded & set(unused) == set()


def test_any_name_can_be_the_first_in_use():
    """Modules that import each other can depend on the order in which they are entered."""
    program = """
import sys, everview
for name in everview.__all__:
    for module in [it for it in sys.modules if it.startswith("everview")]:
        if module != "everview._everview":
            del sys.modules[module]
    getattr(__import__("everview"), name)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_type_checkers_see_the_same_names():
    stub = ast.parse(Path(ev.__file__).with_suffix(".pyi").read_text("utf-8"))
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    declared = {alias.asname: node.module for node in imports for alias in node.names}
    assert declared == {name: f"everview.{module}" for name, module in ev._HOMES.items()}


def test_names_can_be_listed_and_unknown_ones_are_refused():
    assert set(ev.__all__) <= set(dir(ev))
    with pytest.raises(AttributeError, match="has no attribute 'conect'"):
        _ = ev.conect


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is glibc's")
def test_the_extension_takes_no_static_thread_local_storage(tmp_path):
    """A process has room for one copy that does, and then for no library such as OpenMP."""
    from everview import _everview

    copy = shutil.copy(_everview.__file__, tmp_path)
    program = f"import ctypes, everview._everview; ctypes.CDLL({copy!r})"
    subprocess.run([sys.executable, "-c", program], check=True)
