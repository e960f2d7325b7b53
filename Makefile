# Each target does its own set-up, and needs only Rust and Python 3.11 or later.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin

# One interpreter for cargo and maturin, so that neither undoes the other's build.
export PYO3_PYTHON := $(BIN)/python

.PHONY: test demo lint build

test: .venv/dev.installed build
	cargo test --workspace
	"$(BIN)/python" -m pytest

demo: .venv/demo.installed build
	"$(BIN)/python" examples/flights.py

lint: .venv/dev.installed
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" --strict

build: .venv/build.installed
	VIRTUAL_ENV="$(VENV)" "$(BIN)/maturin" develop --profile quick

# Dependency groups came with pip 25.1.
.venv/created:
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet "pip>=25.1"
	touch $@

.venv/%.installed: pyproject.toml .venv/created
	"$(BIN)/python" -m pip install --quiet --group $*
	touch $@
