"""A little of the fuzzer and of the soak, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest
import soak
from fuzz.__main__ import TARGETS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they cap memory and read /proc")


def python(*arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=Path(__file__).parent)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_mutated_input_is_accepted_or_refused():
    lines = python("-m", "fuzz", "--cases", "30").splitlines()
    assert [line.partition(":")[0] for line in lines] == list(TARGETS)
    assert all(line.endswith(" 0 faults") and " 0 refused" not in line for line in lines)


def test_a_short_soak():
    assert "commits" in python("soak.py", "2")


def test_the_soak_notices_what_rises():
    assert soak.rising([(100 + second, 9, 12, 20) for second in range(40)]) == ["memory, MB"]
