"""A database's files, edited and then given the right checksums, as `docs/format.md` has them."""

import contextlib
import functools
import json
import shutil
import struct
import zlib
from pathlib import Path

import pyarrow as pa
from stored import make

import everview as ev
from fuzz.mutation import edit, overwritten, places, show, spliced

DOCUMENTS = ("query", "table", "layouts", "function")
PAGE = struct.Struct("<QQI")


def _write(db, number):
    with db.transaction(offsets={"feed": str(number)}):
        db.sql("UPDATE item SET x = x + 10 WHERE id = ?", [number])
        db.sql("DELETE FROM item WHERE id = ?", [number + 7])
        db["edge"].insert({"a": [3], "b": [number + 3]})
        if "kinds" in db.tables():
            db.sql("INSERT INTO kinds FROM kinds LIMIT 1")
    if "later" in db.views():
        db["later"].refresh()


def _sound(view):
    """The files of a database that has this view, and commits both in its image and its log."""
    with ev.connect(view, clock="manual", sync=False) as db:
        with db.transaction():
            db.sql(make.TABLES.replace("{kinds}", make.KINDS))
            if view == "called":
                db.create_view(view, db["kinds"].select(n=make.doubled(ev.col("c"))))
            else:
                db.drop("kinds")
            if view == "fresh":
                db.create_table("event", {"ts": [make.NOON]}, retention=("ts", "150m"))
            for name in {"joins": ["sums", view], "later": ["late", view]}.get(view, [view]):
                if name != "called":
                    query, options = make.OPTIONS.get(name) or (make.VIEWS[name], {})
                    db.create_view(name, query, **options)
        _write(db, 1)
        db.checkpoint()
        _write(db, 2)
        return {file.name: file.read_bytes() for file in sorted(Path(view).iterdir())}


def _require_well_formed(rows):
    """A forged number is given back as it is, even if it has too many digits or hours."""
    for column in rows.columns:
        column.validate(
            full=not (pa.types.is_decimal(column.type) or pa.types.is_time(column.type))
        )


def _target(mutate):
    """Each case opens and uses a copy that `mutate(files, manifest, draw)` has edited."""
    sound = functools.cache(_sound)

    def case(draw):
        files = dict(sound(draw.choice([*make.VIEWS, "later", "lenient", "called"])))
        title, _, body = files["manifest"].split(b"\n", 2)
        mutate(files, manifest := json.loads(body), draw)
        body, copy = json.dumps(manifest).encode(), Path("copy")
        files["manifest"] = b"%s\n%08x\n%s" % (title, zlib.crc32(body), body)
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        for name, contents in files.items():
            (copy / name).write_bytes(contents)
        # With little memory, pieces are searched by pages instead of being loaded.
        limit = draw.choice([None, "64KB"])
        with ev.connect(copy, clock="manual", sync=False, memory_limit=limit, threads=1) as db:
            for name in db.tables() + db.views():
                # Well-formed weights may stand for any number of rows.
                _require_well_formed(db[name].head(1000).to_arrow())
            for name in set(db.views()) - {"plain"}:
                db.sql(f'SELECT count(*) FROM stored("{name}")').rows()
            _write(db, 3)
            with contextlib.suppress(ev.ConstraintError):
                db.revert(max(db.version - 2, 0))

    return case


def log():
    def mutate(files, manifest, draw):
        name = max(name for name in files if name.endswith(".log"))
        records, rest = [], files[name]
        while rest:
            number, size = struct.unpack_from("<QI", rest)
            records.append([number, rest[20 : 20 + size]])
            rest = rest[20 + size :]
        record, other = draw.choices(records, [len(payload) for _, payload in records], k=2)
        if draw.random() < 0.05:
            record[:] = draw.choice([(other[0], record[1]), (record[0], other[1])])
        else:
            record[1] = spliced(record[1], draw)
        show("%r", record)
        files[name] = b""
        for number, payload in records:
            fields = struct.pack("<QII", number, len(payload), zlib.crc32(payload))
            checksum = zlib.crc32(fields + struct.pack("<Q", len(files[name])))
            files[name] += fields + struct.pack("<I", checksum) + payload

    return _target(mutate)


def manifest():
    def mutate(files, manifest, draw):
        # Most of it describes pieces, so the member is drawn first.
        member = draw.choice([None, *manifest["image"]])
        if member is None or member in DOCUMENTS:
            among = list(places(manifest, ["image"]))
        else:
            among = [(manifest["image"], member), *places(manifest["image"][member], DOCUMENTS)]
        edit(among, draw)

    return _target(mutate)


def plans():
    def mutate(files, manifest, draw):
        roots = [it for it, key in places(manifest) if key == "parts" and "root" in it]
        everywhere = [place for root in roots for place in places(root)]
        names = [it[key] for it, key in draw.choices(everywhere, k=20) if isinstance(it[key], str)]
        (document,) = draw.choices(roots, [len(it["parts"]) + 3 for it in roots])
        edit(list(places(document)), draw, names)

    return _target(mutate)


def _pieces(extension):
    def mutate(files, manifest, draw):
        pieces = [it for it, key in places(manifest) if key == "footer"]
        piece = draw.choice([it for it in pieces if it["file"].endswith(extension)])
        start, end = piece["offset"], piece["offset"] + piece["len"]
        contents, middle = files[piece["file"]], end - piece["footer"]
        pages, footer = contents[start:middle], bytearray(contents[middle:end])
        if draw.random() < 0.25:
            footer = overwritten(footer, draw)
        else:
            pages, before = overwritten(pages, draw), 0
            for at in range(8, 8 + PAGE.size * int.from_bytes(footer[:8], "little"), PAGE.size):
                after, items, _ = PAGE.unpack_from(footer, at)
                PAGE.pack_into(footer, at, after, items, zlib.crc32(pages[before:after]))
                before = after
        show("%r: %r becomes %r", piece, contents[start:end], pages + footer)
        files[piece["file"]] = contents[:start] + pages + footer + contents[end:]
        for other in pieces:
            if (other["file"], other["offset"]) == (piece["file"], start):
                other["checksum"] = zlib.crc32(footer)

    run = _target(mutate)

    def case(draw):
        try:
            run(draw)
        except ev.InternalError as error:
            # No reader can tell a forged value from a true one. A later step may find it out.
            if "panicked" in str(error):
                raise
            raise ev.StorageError(str(error)) from error

    return case


def data():
    return _pieces(".data")


def cache():
    return _pieces(".cache")
