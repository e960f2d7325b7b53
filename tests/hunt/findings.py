"""Runs the case of a seed, and writes its faults as tests for `test_hunted.py`."""

import dataclasses
import faulthandler
import textwrap

from .cases import case
from .marks import plain
from .shrinking import shrunk
from .trial import outcomes

_PATIENCE_SECONDS = 600


def examine(seed, shrink_seconds):
    """What became of each query, and a test for the first fault of each kind."""
    whole = case(seed)
    found = outcomes(whole)
    first = {it.reason: it for it in reversed(found) if it.result == "fault"}
    small = (shrunk(whole, fault, shrink_seconds) for fault in first.values())
    return found, [_test(seed, *it) for it in small]


def examine_in_time(seed, shrink_seconds):
    """After a crash or a hang, the process ends with a stack that shows which engine it was in."""
    faulthandler.enable()
    faulthandler.dump_traceback_later(_PATIENCE_SECONDS + 10 * shrink_seconds, exit=True)
    return examine(seed, shrink_seconds)


def _test(seed, case, fault):
    remark = textwrap.indent(f"{fault.reason}\n{fault.detail[:1000]}".strip(), "    # ")
    steps = "".join(f"        {_source(step)},\n" for step in case.steps)
    case = _source(case).replace(_source(case.steps), "steps", 1)
    body = f"{remark}\n    steps = [\n{steps}    ]\n    assert not faults({case})"
    return f"def test_seed_{seed}():\n{body}\n"


def _source(value):
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    if not dataclasses.is_dataclass(value):
        return repr(plain(value) if isinstance(value, str) else value)
    arguments = []
    for field in dataclasses.fields(value):
        given = getattr(value, field.name)
        if field.default is field.default_factory:
            arguments.append(_source(given))
        elif given != field.default and given != {}:
            arguments.append(f"{field.name}={_source(given)}")
    return f"{type(value).__name__}({', '.join(arguments)})"
