"""Fixtures that all tests share."""

import pytest

import everview as ev


@pytest.fixture
def db():
    """An empty database."""
    with ev.connect() as database:
        yield database
