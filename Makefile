PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
CORALQ_DATA ?= ../shared/data
TRAINING_LOGS := swf/KTH-SP2-1996-2.1-cln.swf.gz swf/CTC-SP2-1996-3.1-cln.swf.gz \
	swf/SDSC-BLUE-2000-4.2-cln.swf.gz swf/HPC2N-2002-2.2-cln.swf.gz \
	swf/LANL-CM5-1994-4.1-cln.swf.gz tables/mira-2018.csv.gz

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

model: dev  ## Rebuild the shipped runtime model from the six benchmark logs.
	$(BIN)/coralq train --out predictor/coralq_predictor/shipped $(addprefix $(CORALQ_DATA)/,$(TRAINING_LOGS))

figures: export CORALQ_DATA := $(CORALQ_DATA)
figures: dev  ## Measure every table and picture of the docs anew. Needs what CI installs, and about two hours.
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
