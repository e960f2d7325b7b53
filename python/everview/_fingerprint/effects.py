"""Which of Python's functions, and of well-known packages', give more than their arguments say."""

import fnmatch
import functools
import re

CLOCK = "reads the clock"
RANDOM = "is random"
IO = "does I/O"

#: Patterns of dotted names, without their private modules. The first match decides.
_NAMES: list[tuple[str | None, str]] = [
    (
        None,
        """os.fspath os.fsencode os.fsdecode os.PathLike os.path os.strerror socket.inet_*
        socket.hton* socket.ntoh* *Error *Exception *.exceptions.* secrets.compare_digest
        numpy.random.*Generator numpy.random.bit_generator.BitGenerator http.HTTPStatus*
        requests.utils.* httpx.URL""",
    ),
    (
        CLOCK,
        """time time.time* time.monotonic* time.perf_counter* time.process_time* time.thread_time*
        time.clock_gettime* timeit.* os.times *.now *.utcnow *.today uuid.uuid[167]""",
    ),
    (
        RANDOM,
        """random random.* secrets secrets.* os.urandom os.getrandom uuid.uuid[48] numpy.random
        numpy.random.* scipy.*.rvs torch.rand* torch.normal torch.bernoulli torch.multinomial
        faker.*""",
    ),
    ("differs from one process to the next", "builtins.hash builtins.id threading.get_*"),
    ("reads the environment", "os.environ* os.getenv* os.getpid os.getcwd sys.argv platform.*"),
    ("reads a database", "everview.Database everview.Table everview.View everview.Frame"),
    (
        IO,
        """io.open io.open_code io.FileIO io.TextIOWrapper io.Buffered* builtins.open
        builtins.input sys.stdin os os.* genericpath.[eigs]* *path.realpath *path.abspath
        *path.expand* *path.lexists *path.islink *path.ismount glob.*glob shutil.* tempfile.*
        fileinput.* linecache.* mmap.* shelve.* dbm.* sqlite3.* subprocess.* socket.* ssl.*
        select.* codecs.open gzip.open bz2.open lzma.open tarfile.*open getpass.* ftplib.*
        smtplib.* imaplib.* http.client.* urllib.request.* xmlrpc.* webbrowser.*
        requests.* httpx.* urllib3.* aiohttp.* grpc.* boto3.* botocore.* fsspec.* redis.*
        psycopg*.* pymysql.* pymongo.* sqlalchemy.* duckdb.* _duckdb.* openai.* anthropic.*
        everview.connect joblib.*load torch.*.load numpy.load numpy.loadtxt numpy.save*
        numpy.fromfile numpy.genfromtxt numpy.memmap pandas.*read_* polars.*read_* polars.*scan_*
        pyarrow.*read_* pyarrow.*write_* pyarrow.*memory_map pyarrow.dataset.*
        pyarrow.*ParquetFile""",
    ),
]
#: These are pure when given so many arguments: a seed, or a time.
_PURE_WITH = {
    1: """random.Random numpy.random.*default_rng numpy.random.*RandomState numpy.random.*PCG64*
    numpy.random.*MT19937 numpy.random.*Philox numpy.random.*SFC64 numpy.random.*SeedSequence
    time.gmtime time.localtime time.ctime time.asctime""",
    2: "time.strftime",
}
#: Methods that give themselves away by name, whatever they are called on.
METHODS = dict.fromkeys(["utcnow"], CLOCK) | dict.fromkeys(
    ["read_text", "read_bytes", "write_text", "write_bytes", "iterdir", "rglob"], IO
)
#: Methods that do so if the function also reaches something of this package.
METHODS_OF = {
    "pathlib": dict.fromkeys(["open", "exists", "stat", "glob", "is_file", "is_dir", "resolve"], IO)
    | dict.fromkeys(["unlink", "mkdir", "touch", "cwd", "home"], IO),
    "datetime": dict.fromkeys(["now", "today"], CLOCK),
    "pandas": dict.fromkeys(["now", "today"], CLOCK) | {"sample": RANDOM},
    "polars": dict.fromkeys(["sample", "shuffle"], RANDOM),
    "scipy": {"rvs": RANDOM},
}
SEED_KEYWORDS = {"seed", "random_state"}
#: What reads the clock when given the text "now" or "today".
DATE_PARSERS = ("datetime64", "Timestamp", "to_datetime")


@functools.cache
def _pattern(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs.split())))


@functools.lru_cache(maxsize=4096)
def effect_of(name: str, arguments: int | None = None) -> str | None:
    """What using `name` does, if that makes a result unrepeatable."""
    for needed, globs in _PURE_WITH.items():
        if _pattern(globs).match(name):
            effect = CLOCK if name.startswith("time.") else RANDOM
            return None if (arguments or 0) >= needed else effect
    return next((effect for effect, globs in _NAMES if _pattern(globs).match(name)), None)
