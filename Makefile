# Each target does its own set-up, and needs only Rust and Python 3.11 or later.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin

# One interpreter for cargo and maturin, so that neither undoes the other's build.
export PYO3_PYTHON := $(BIN)/python

.PHONY: test demo bench peers lint build docs surface check-package

test: .venv/dev.installed build
	cargo test --workspace
	cargo run --quiet --example totals
	"$(BIN)/python" -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

demo: .venv/demo.installed build
	"$(BIN)/python" examples/flights.py

# `make bench ONLY="latency tpch" SCALE=0.1` runs those two at a tenth of their size.
SCALE ?= 1
bench: .venv/dev.installed build $(if $(ONLY),$(filter peers,$(ONLY)),peers)
	"$(BIN)/python" benchmarks/run.py --scale $(SCALE) $(ONLY)

# The first build of dbsp takes ten minutes or more. A peer that cannot be had is reported as such.
peers: .venv/created
	-cargo build --release --locked --manifest-path benchmarks/circuits/Cargo.toml --target-dir benchmarks/circuits/target
	test -d .venv/peers || $(PYTHON) -m venv .venv/peers
	-"$(BIN)/python" -m pip --python .venv/peers install --quiet --group peers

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

# Records additions to the public surface, and refuses to record a break.
surface: .venv/dev.installed build
	"$(BIN)/python" tests/surface.py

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
