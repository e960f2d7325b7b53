"""Small random edits of bytes and of JSON."""

import copy
import logging

show = logging.getLogger("fuzz").info

EDGES = [0, 1, 2, 7, 39, 64, 127, 255, 2**16, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**63 - 1]
EDGES += [2**63, 2**64 - 1, -1, -(2**31), -(2**63)]


def overwritten(data, draw):
    """As many bytes, of which a few differ."""
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 2, 4]) if data else 0):
        size = draw.choice([1, 1, 4, 8])
        at = draw.randrange(len(data)) & -draw.choice([1, size])
        order = draw.choice(["little", "little", "big"])
        old = int.from_bytes(data[at : at + size], order)
        new = draw.choice([old ^ 1 << draw.randrange(8), old + 1, old - 1, draw.choice(EDGES)])
        data[at : at + size] = (new % 256**size).to_bytes(size, order)[: len(data) - at]
    return bytes(data)


def spliced(data, draw):
    """`data` overwritten, or with a stretch cut out or repeated."""
    start = draw.randint(0, len(data))
    end = min(len(data), start + draw.choice([1, 2, 4, 8, 30, len(data)]))
    if draw.random() < 0.7:
        return overwritten(data, draw)
    return data[:start] + data[start:end] * draw.choice([0, 2]) + data[end:]


def places(json, skipping=()):
    """The container and the key of each value within `json`, but for members with some names."""
    if isinstance(json, dict | list):
        for key in json if isinstance(json, dict) else range(len(json)):
            if key not in skipping:
                yield json, key
                yield from places(json[key], skipping)


def edit(among, draw, others=()):
    """Changes the JSON at one of the places `among`, mostly to a value of the same type."""
    container, key = draw.choice(among)
    old, chance = container[key], draw.random()
    alike = [it[at] for it, at in draw.choices(among, k=200) if type(it[at]) is type(old)]
    if chance < 0.1:
        new = draw.choice([None, True, 0, 1.5, "", [], {}, *others])
    elif chance < 0.3 and others:
        new = draw.choice(others)
    elif isinstance(old, bool):
        new = not old
    elif isinstance(old, int) and chance < 0.8:
        new = draw.choice([old + 1, old - 1, draw.choice(EDGES), draw.choice(EDGES)])
    elif isinstance(old, str) and chance < 0.5:
        new = spliced(old.encode(errors="replace"), draw).decode(errors="replace")
    elif isinstance(old, list) and old and chance < 0.8:
        at = draw.randrange(len(old))
        new = draw.choice([old[:at] + old[at + 1 :], [*old, old[at]], old[::-1], []])
    elif isinstance(old, dict) and old and chance < 0.7:
        new = dict(draw.sample(list(old.items()), len(old) - 1))
    else:
        new = draw.choice(alike or [None])
    show("%r in %.200r: %.200r becomes %.200r", key, container, old, new)
    container[key] = copy.deepcopy(new)
