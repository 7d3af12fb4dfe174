PYTHON ?= python3
BIN := .venv/bin
# Runs a command with Ray held to loopback, in a temporary HOME.
ISOLATED := $(BIN)/python -m tools.isolation
PIP = $(BIN)/python -m pip
INSTALL = $(PIP) install --quiet --constraint constraints.txt --editable
OUT = replay
MODEL = demo/model
export LINKS OUT
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: install demo model serve test test-long lint soak builtin-weights check-vllm check-weights
.PHONY: bench bench-accuracy bench-gpu bench-pathways bench-planted bench-training

install: .venv/.installed

demo: .venv/.installed
	$(ISOLATED) clipgist demo

serve: .venv/.installed $(if $(filter demo/model,$(MODEL)),demo/model/model.json)
	$(ISOLATED) clipgist serve --model $(MODEL) --jobs .jobs $(ARGS)

demo/model/model.json: | .venv/.installed
	$(ISOLATED) clipgist demo

# A link that fails is reported and tried again next time, and does not hold up the rest.
model: .venv/.installed-fetch
	@test -n "$$LINKS" || { echo "Name a file of links: make model LINKS=links.txt" >&2; exit 2; }
	$(BIN)/clipgist fetch "$$LINKS" --out "$$OUT/videos" $(FETCH) || test $$? = 1
	$(ISOLATED) clipgist extract "$$OUT/videos" --out "$$OUT/store" --max-failures 1000000 $(EXTRACT)
	$(BIN)/clipgist train "$$OUT/store" --out "$$OUT/model" $(TRAIN)

test: .venv/.installed-dev .tools/.installed
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

test-long: .venv/.installed-dev .tools/.installed
	$(BIN)/pytest -m long -rP $(ARGS)

soak: .venv/.installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Remakes the tables of docs/performance.md: all of them, or those in NAMES.
bench: .venv/.installed-dev .venv/.installed-bench .tools/.installed
	$(BIN)/python -m benchmarks $(NAMES) $(if $(VIDEO),"$(VIDEO)") $(ARGS)

bench-pathways bench-planted bench-training: .venv/.installed-dev
	$(BIN)/python -m benchmarks.$(@:bench-%=%) $(ARGS)

bench-accuracy builtin-weights: .venv/.installed
	@test -n "$(DATA)" || { echo "Name the folder of the data sets: make $@ DATA=FOLDER" >&2; exit 2; }
	$(BIN)/python -m $(if $(filter bench-%,$@),benchmarks.accuracy,tools.builtin) "$(DATA)" $(ARGS)

bench-gpu: .venv/.installed-dev
	$(BIN)/python -m benchmarks.gpu
	$(BIN)/python -m benchmarks.gpu_decoding $(ARGS)
	$(BIN)/python -m benchmarks.gpu_training

# VLLM_PYTHON names another environment that has vLLM and clipgist, such as one with vLLM's CPU build.
check-vllm check-weights: $(if $(VLLM_PYTHON),,.venv-vllm/.installed)
	$(or $(VLLM_PYTHON),.venv-vllm/bin/python) -m tools.$(subst -,_,$@) $(ARGS)

# vLLM pins its own torch, transformers and FastAPI, so it cannot share .venv or its constraints.
.venv-vllm/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-vllm
	.venv-vllm/bin/python -m pip install --quiet --editable '.[vllm]' httpx2 soundfile torchvggish
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing clipgist into .venv. The first time, this takes a few minutes."
	$(INSTALL) .
	@touch $@

.venv/.installed-dev .venv/.installed-bench .venv/.installed-fetch: .venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing clipgist[$*] into .venv. The first time, this takes a few minutes."
	$(INSTALL) '.[$*]'
	@touch $@ .venv/.installed

# The programs that some tests need. Without them those skip, except in CI.
.tools/.installed: tests/programs.txt
	@if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(CURDIR)/.tools --channel conda-forge --file $< && touch $@; \
	else echo "micromamba is not installed, so some tests run only if the programs of $< are on PATH."; fi
