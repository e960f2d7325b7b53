"""JSON for other programs to read."""

import re

_STRING_OR_NOT_FINITE = re.compile(r'("(?:[^"\\]++|\\.)*+")|(NaN|-?Infinity)')


def strict_json(text: str) -> str:
    """JSON has no number for NaN or an infinity, so those that `to_json` wrote become text."""
    if "NaN" not in text and "Infinity" not in text:
        return text
    return _STRING_OR_NOT_FINITE.sub(lambda found: found[1] or f'"{found[2]}"', text)
