"""The clock, randomness and I/O are found wherever a function can reach them, and only there."""

import pytest
from function_edits import run

from everview._fingerprint import capture

PRELUDE = """
import datetime, functools, json, logging, math, os, pathlib, random, secrets, time, uuid
import numpy as np, pandas as pd
"""
IMPURE = {
    "def f(n): return time.time()": "`f` -> `time.time`, which reads the clock",
    "def g(): return time.time_ns()\ndef h(): return g()\ndef f(n): return h()": (
        "`f` -> `h` -> `g` -> `time.time_ns`, which reads the clock"
    ),
    "from time import monotonic as tick\ndef f(n): return tick()": "`time.monotonic`",
    "def f(n):\n import time as t\n return t.time()": "`time.time`",
    "def f(n):\n from random import random\n return random()": "random`, which is random",
    "def f(n, now=time.time): return now()": "`time.time`",
    "def f(n): return time.localtime()": "the clock",
    "def f(n): return getattr(time, 'time')()": "the clock",
    "def f(n): return datetime.datetime.now()": "`datetime.datetime.now`, which reads the clock",
    "from datetime import date\ndef f(n): return date.today()": "`datetime.date.today`",
    "now = datetime.datetime.now\ndef f(n): return now()": "`datetime.datetime.now`",
    "def f(n): return pd.Timestamp.now()": "the clock",
    "def f(n): return np.datetime64('now')": "the clock",
    "def f(n): return random.random()": "`f` -> `random.random`, which is random",
    "from random import choice\ndef f(n): return choice([1, 2])": "choice`, which is random",
    "def f(n): return random.Random().random()": "is random",
    "rng = random.Random(0)\ndef f(n): return rng.random()": "`f` -> `rng` -> `random.Random`",
    "def f(n): return np.random.rand()": "`f` -> `np.random.rand`, which is random",
    "def f(n): return np.random.default_rng().random()": "is random",
    "def f(n): return np.random.default_rng(None).random()": "is random",
    "rng = np.random.default_rng(0)\ndef f(n): return rng.random()": "`rng`",
    "def f(n): return uuid.uuid4()": "`uuid.uuid4`",
    "def f(n): return secrets.token_hex()": "`secrets.token_hex`",
    "def f(n): return os.urandom(1)": "`os.urandom`, which is random",
    "def f(n): return pd.Series([1, 2]).sample(1)": "`.sample`, which is random",
    "def f(n): return hash(str(n))": "`hash`, which differs",
    "def f(n): return open('x').read()": "`f` -> `open`, which does I/O",
    "def f(n): return os.path.exists('x')": "`os.path.exists`, which does I/O",
    "def f(n): return os.listdir()": "I/O",
    "def f(n): return os.environ['X']": "`os.environ`, which reads the environment",
    "from os import environ\ndef f(n): return environ.get('X')": "reads the environment",
    "P = pathlib.Path('x')\ndef f(n): return P.read_text()": "`.read_text`, which does I/O",
    "def f(n): return pathlib.Path(n).exists()": "`.exists`",
    "def f(n): return pd.read_csv('x')": "`pd.read_csv`",
    "def f(n): return np.load('x')": "`np.load`",
    "import urllib.request\ndef f(n): return urllib.request.urlopen(n)": "urlopen`",
    "import subprocess\ndef f(n): return subprocess.run(n)": "`subprocess.run`",
    "g = functools.partial(random.randint, 0)\ndef f(n): return g(n)": "is random",
    "@functools.cache\ndef g(): return time.time()\ndef f(n): return g()": "`f` -> `g` -> `time",
    "G = {'a': lambda: time.time()}\ndef f(n): return G['a']()": "`f` -> `G` -> `<lambda>` -> ",
    "rules = module('rules', 'import time', 'def g(): return time.time()')\n"
    "def f(n): return rules.g()": "`f` -> `g` -> `time.time`",
    "class M:\n def a(self): return self.b\n @property\n def b(self): return time.time()\n"
    "m = M()\ndef f(n): return m.a()": "`f` -> `m` -> `M.b` -> `time.time`",
    "class M:\n def __init__(self): self.t = time.time()\ndef f(n): return M().t": "`M.__init__`",
    "class M:\n def __call__(self, n): return time.time()\nf = M()": "`M.__call__`",
    "class M: pass\nm = M()\nm.rng = random.Random(1)\ndef f(n): return m.rng.random()": "random",
    "import dataclasses as d\n@d.dataclass\nclass M:\n"
    " t: float = d.field(default_factory=time.time)\n"
    "def f(n): return M().t": "the clock",
    "import types\nC = types.SimpleNamespace(now=time.time)\ndef f(n): return C.now()": "the clock",
    "import collections\nD = collections.defaultdict(random.random)\n"
    "def f(n): return D[n]": "is random",
    "def f(n): return getattr(datetime.datetime, 'now')()": "the clock",
    "import everview\ndb = everview.connect()\ndef f(n): return db.sql('SELECT 1')": "a database",
}
PURE = [
    "def f(n): return math.sqrt(n), json.dumps(n), np.exp(n), os.path.basename('a/b'), os.sep",
    "def f(n): return datetime.datetime(2020, 1, n) + datetime.timedelta(1)",
    "def f(n): return time.gmtime(n), time.sleep(0)",
    "def f(n): return random.Random(n).random(), np.random.default_rng(n).random()",
    "def f(n): return pd.Series([1, 2]).sample(1, random_state=n)",
    "def f(n): return uuid.uuid5(uuid.NAMESPACE_DNS, n), pathlib.Path(n).suffix",
    "def f(n): print(n); logging.getLogger('a').info('called'); logging.info('called')",
    "START = time.time()\ndef f(n): return START",
    "def f(time, open): return time.time() + open()",
    "def random(): return 4\ndef f(n): return random()",
    "class M:\n def __init__(self): self.w = random.random()\n"
    " def fit(self): self.w = np.random.rand()\n def predict(self): return self.w\n"
    "m = M()\ndef f(n): return m.predict()",
    "import dataclasses\n@dataclasses.dataclass\nclass M:\n log: 'Log' = None\n"
    " rng: random.Random = None\ndef f(n): return M().log",
    "class K:\n def __hash__(self): return hash(1)\ndef f(n): return len({K()})",
]


@pytest.mark.parametrize("with_source", [True, False])
@pytest.mark.parametrize("cell", IMPURE)
def test_path_is_shown(cell, with_source):
    assert IMPURE[cell] in capture(run(PRELUDE + cell, with_source=with_source)["f"]).impurity


@pytest.mark.parametrize("with_source", [True, False])
@pytest.mark.parametrize("cell", PURE)
def test_pure_function_passes(cell, with_source):
    assert capture(run(PRELUDE + cell, with_source=with_source)["f"]).impurity is None


def test_counter_that_is_read():
    f = run("count = 0\ndef f(n):\n global count\n count += 1\n return count")["f"]
    assert capture(f).impurity == "`f` -> `count`, which changes from call to call"
