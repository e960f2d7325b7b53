# Each target does its own set-up, and needs only Rust and Python 3.11 or later.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin

# One interpreter for cargo and maturin, so that neither undoes the other's build.
export PYO3_PYTHON := $(BIN)/python

.PHONY: test demo lint build docs check-package

test: .venv/dev.installed build
	cargo test --workspace
	cargo run --quiet --example totals
	"$(BIN)/python" -m pytest

demo: .venv/demo.installed build
	"$(BIN)/python" examples/flights.py

lint: .venv/dev.installed build
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --package everview --no-deps
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" --strict
	"$(BIN)/stubtest" everview._everview --mypy-config-file pyproject.toml

# The pages that are generated.
docs: .venv/dev.installed build
	"$(BIN)/python" docs/generate_api.py
	"$(BIN)/python" docs/generate_functions.py

# Installs the wheel, the source distribution and the last commit, each in a fresh environment.
# The three share one build of the dependencies. PROFILE=quick or dev makes that faster.
PROFILE ?= release
CARGO_TARGET_DIR ?= $(CURDIR)/target
check-package: .venv/build.installed
	rm -rf dist
	"$(BIN)/maturin" build --profile $(PROFILE) --out dist
	"$(BIN)/maturin" sdist --out dist
	CARGO_TARGET_DIR="$(abspath $(CARGO_TARGET_DIR))" MATURIN_PEP517_ARGS="--profile $(PROFILE)" \
		"$(BIN)/python" tools/check_package.py dist/* "git+file://$(CURDIR)"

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
