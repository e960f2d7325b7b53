"""Fixtures that all tests share."""

import os
from contextlib import nullcontext

import pytest
from postgres_server import PostgresServer, programs
from thread_cluster import every_database_on

import everview as ev


def pytest_addoption(parser):
    parser.addoption("--workers", type=int, help="shard every database over this many threads")


@pytest.fixture(scope="session", autouse=True)
def _sharded(request):
    workers = request.config.getoption("--workers", None)
    with every_database_on(workers) if workers else nullcontext():
        yield


@pytest.fixture
def db():
    """An empty database."""
    with ev.connect() as database:
        yield database


@pytest.fixture(scope="session")
def postgres_server():
    if programs() is None:
        end = pytest.fail if os.environ.get("EVERVIEW_REQUIRE_POSTGRES") else pytest.skip
        end("PostgreSQL is not installed: neither PATH nor pg_config leads to initdb")
    # Settings under which its text would be misread, or lose digits.
    odd = {
        "DateStyle": "'German, DMY'",
        "IntervalStyle": "sql_standard",
        "TimeZone": "'Asia/Kathmandu'",
        "extra_float_digits": -3,
        "bytea_output": "escape",
    }
    with PostgresServer(fsync="off", **odd) as server:
        yield server


@pytest.fixture
def upstream(postgres_server):
    """An empty database of a PostgreSQL server."""
    return postgres_server.database()
