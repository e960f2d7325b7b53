"""Reduces a case to a small one with the same fault."""

import dataclasses
import time
from dataclasses import replace

from .marks import spans
from .queries import ORDERED
from .steps import Check, Define, Transaction, Write
from .trial import faults
from .values import OF_KIND

_TEXT = {Write: "sql", Define: "query"}


def shrunk(case, fault, seconds):
    """The smallest case found in about that much processor time, and its fault."""
    deadline = time.process_time() + seconds
    if fault.step:
        case = _with_only(case, fault.step.name)

    def attempt(candidate):
        nonlocal case, fault
        if time.process_time() > deadline:
            return False
        same = [it for it in faults(candidate) if _is_like(it, fault)]
        if same:
            case, fault = candidate, same[0]
        return bool(same)

    before = None
    while case != before:
        before = case
        for candidates in _without_history, _without_steps, _plainer, _with_less_text:
            # After a success the candidates are made anew, and those that failed are passed over.
            position = 0
            while (
                candidate := _nth(candidates(case), position)
            ) and time.process_time() < deadline:
                position += not attempt(candidate)
    return case, fault


def _is_like(one, other):
    if one.step is None and other.step is None:
        return one.reason == other.reason and one.detail[:12] == other.detail[:12]
    return one.reason == other.reason


def _nth(candidates, position):
    return next((make() for at, make in enumerate(candidates) if at == position), None)


def _with_only(case, name):
    """Without the views that the named one does not read."""
    needed, views = {name}, [step for step in case.steps if isinstance(step, Define)]
    for _ in views:
        needed |= {it for view in views if view.name in needed for it in view.reads()}
    fewer = replace(case, steps=[it for it in case.steps if it not in views or it.name in needed])
    return fewer if faults(fewer) else case


def _without_history(case):
    """Ends the case at an earlier check."""
    for at, step in enumerate(case.steps[:-1]):
        if isinstance(step, Check):
            yield lambda at=at: replace(case, steps=case.steps[: at + 1])


def _without_steps(case):
    steps = case.steps
    for size in (n for n in (16, 4, 1) if n == 1 or 2 * n < len(steps)):
        for at in reversed(range(3, len(steps), size)):
            yield lambda at=at, size=size: replace(case, steps=steps[:at] + steps[at + size :])
    for at, step in enumerate(steps):
        if isinstance(step, Transaction):
            yield lambda at=at, step=step: _with_steps(case, at, step.steps)
            for inner in range(len(step.steps)):
                fewer = replace(step, steps=step.steps[:inner] + step.steps[inner + 1 :])
                yield lambda at=at, fewer=fewer: _with_steps(case, at, [fewer])
        elif at < 3:
            yield lambda at=at: _with_steps(case, at, [])


def _plainer(case):
    """Puts options back to their defaults."""
    if case.options:
        yield lambda: replace(case, options={})
    if case.workers:
        yield lambda: replace(case, workers=0)
    if case.is_durable:
        yield lambda: replace(case, is_durable=False)
    for at, step in enumerate(case.steps):
        for field in dataclasses.fields(step):
            if field.default not in (dataclasses.MISSING, getattr(step, field.name)):
                plainer = replace(step, **{field.name: field.default})
                yield lambda at=at, plainer=plainer: _with_steps(case, at, [plainer])


def _with_less_text(case):
    places = [it for it in enumerate(case.steps) if type(it[1]) in _TEXT]
    for at, step in sorted(places, key=lambda place: not isinstance(place[1], Define)):
        text = getattr(step, _TEXT[type(step)])
        for label in dict.fromkeys(it.kind for it in spans(text) if it.is_optional and it.kind):
            if "INSERT" not in text:
                yield lambda label=label: replace(case, steps=_without_label(case.steps, label))
        for shorter in _shorter(text, isinstance(step, Write)):
            edited = replace(step, **{_TEXT[type(step)]: shorter})
            if isinstance(step, Define) and not step.is_chain:
                edited = replace(edited, is_ordered=step.is_ordered and shorter.startswith(ORDERED))
            yield lambda at=at, edited=edited: _with_steps(case, at, [edited])


def _shorter(text, is_write):
    """Equal parts change together, since a grouping or a tie-break may repeat one."""
    found = spans(text)
    for at, span in enumerate(found):
        old = text[span.start : span.end]
        if span.is_optional:
            if not span.kind:
                yield text[: span.start] + text[span.end :] if is_write else text.replace(old, "")
            continue
        within = (it for it in found[at + 1 :] if it.end <= span.end and not it.is_optional)
        new = [text[it.start : it.end] for it in within if it.kind == span.kind]
        if span.kind in OF_KIND and "⟦" in old[1:]:
            ty = OF_KIND[span.kind][0]
            new.insert(0, f"⟦{span.kind}:⁞{ty.literal(ty.values[0])}⟧")
        yield from (text.replace(old, it) for it in dict.fromkeys(new))


def _without_label(steps, label):
    def edited(step):
        if isinstance(step, Transaction):
            return replace(step, steps=_without_label(step.steps, label))
        if type(step) not in _TEXT:
            return step
        text = getattr(step, _TEXT[type(step)])
        doomed = [it for it in spans(text) if it.is_optional and it.kind == label]
        for old in [text[it.start : it.end] for it in doomed]:
            text = text.replace(old, "")
        return replace(step, **{_TEXT[type(step)]: text})

    return [edited(step) for step in steps]


def _with_steps(case, at, steps):
    return replace(case, steps=[*case.steps[:at], *steps, *case.steps[at + 1 :]])
