"""Fixtures that all tests share."""

import os

import pytest
from postgres_server import PostgresServer, programs

import everview as ev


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
