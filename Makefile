PYTHON ?= python3
BIN := .venv/bin
# Runs a command with Ray held to loopback, in a temporary HOME.
ISOLATED := $(BIN)/python -m tools.isolation
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: install demo test test-long lint bench bench-memory bench-scale bench-gpu

install: .venv/.installed

demo: .venv/.installed
	$(ISOLATED) clipgist demo

test: .venv/.installed-dev .tools/bin/weed
	$(BIN)/pytest $(ARGS)

test-long: .venv/.installed-dev
	$(BIN)/pytest -m long -rP $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-memory bench-scale: .venv/.installed
	$(BIN)/python -m benchmarks.$(@:bench-%=%) $(ARGS)

bench-gpu: .venv/.installed-dev
	$(BIN)/python -m benchmarks.gpu $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing clipgist into .venv. The first time, this takes a few minutes."
	$(INSTALL) .
	@touch $@

.venv/.installed-dev .venv/.installed-bench: .venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing clipgist[$*] into .venv. The first time, this takes a few minutes."
	$(INSTALL) '.[$*]'
	@touch $@ .venv/.installed

# The S3 server of the tests. Without it they skip, except in CI.
.tools/bin/weed:
	@if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(CURDIR)/.tools --channel conda-forge seaweedfs=4.18; \
	else echo "micromamba is not installed, so the S3 tests run only if SeaweedFS's weed is on PATH."; fi
