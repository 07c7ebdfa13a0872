PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
CORALQ_DATA ?= ../shared/data
TRAINING_LOGS := swf/KTH-SP2-1996-2.1-cln.swf.gz swf/CTC-SP2-1996-3.1-cln.swf.gz \
	swf/SDSC-BLUE-2000-4.2-cln.swf.gz swf/HPC2N-2002-2.2-cln.swf.gz \
	swf/LANL-CM5-1994-4.1-cln.swf.gz tables/mira-2018.csv.gz

.PHONY: demo test lint dev stubs model figures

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

model: dev  ## Rebuild the shipped runtime model from the six benchmark logs.
	$(BIN)/coralq train --out predictor/coralq_predictor/shipped $(addprefix $(CORALQ_DATA)/,$(TRAINING_LOGS))

figures: export CORALQ_DATA := $(CORALQ_DATA)
figures: dev  ## Print the tables of the docs anew. Takes about an hour and a half, and needs what CI installs.
	$(INSTALL) '.[benchmark]'
	$(BIN)/coralq transfer --steps 1000 --tsne docs/images/bottleneck.png \
		$(addprefix $(CORALQ_DATA)/,$(wordlist 1,3,$(TRAINING_LOGS)))
	for script in unseen_sites.py replay_speed.py costs.py read_logs.py 'coflow_policies.py facebook' \
		'coflow_policies.py unseen' coflow_speed.py testbed_policies.py testbed.py \
		daemon_calls.py daemon_history.py hook_sbatch.py; do $(BIN)/python benchmarks/$$script || exit; done

dev: $(VENV)/.development

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.development: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[train,emulation,cluster,dev]'
	touch $@ $(VENV)/.runtime
