PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint dev stubs

demo: $(VENV)/.runtime  ## Replay a synthetic log through a private daemon. Installs no torch.
	$(BIN)/coralq demo

test: dev
	$(BIN)/pytest

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/stubs.py --check

stubs: dev  ## Regenerate the gRPC stubs after a change to a .proto file.
	$(BIN)/python tools/stubs.py

dev: $(VENV)/.development

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.development: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[train,emulation,dev]'
	touch $@ $(VENV)/.runtime
