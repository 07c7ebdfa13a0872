PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
CORALQ_DATA ?= ../shared/data

.PHONY: demo test bounds lint dev stubs model figures

demo: $(VENV)/.runtime  ## Replay a synthetic log through a private daemon. Installs no torch.
	$(BIN)/coralq demo

test: dev  ## The testbed's tests measure bandwidth, so they run alone.
	$(BIN)/pytest --ignore tests/testbed --numprocesses auto --maxprocesses 4 --dist loadfile
	$(BIN)/pytest tests/testbed

bounds: dev  ## Run the kernels' tests with every index checked. numba would reuse unchecked code from its usual cache.
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
		NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$$cache" $(BIN)/pytest -m kernels

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/stubs.py --check

stubs: dev  ## Regenerate the gRPC stubs after a change to a .proto file.
	$(BIN)/python tools/stubs.py

model: export CORALQ_DATA := $(CORALQ_DATA)
model: dev  ## Rebuild the shipped runtime model from the eight benchmark logs.
	$(BIN)/python benchmarks/trained_models.py

figures: export CORALQ_DATA := $(CORALQ_DATA)
figures: dev  ## Measure every table and picture of the docs anew. Needs what CI installs, and about four hours.
	$(INSTALL) '.[benchmark]'
	$(BIN)/python benchmarks/figures.py $(ONLY)

dev: $(VENV)/.development

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.development: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[train,emulation,cluster,dev]'
	touch $@ $(VENV)/.runtime
