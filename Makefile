PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# The tests start hundreds of interpreters, and each would compile envwrap's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint benchmarks soak installs light

demo: $(VENV)/.base
	$(BIN)/envwrap rollout dmc_walker_walk --obs-type pixels --action-repeat 2 --episodes 2 --seed 0 \
		--record runs/walker --video runs/walker.mp4

test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.domains
	$(BIN)/python -m benchmarks.vector
	$(BIN)/python -m benchmarks.fidelity
	$(BIN)/python -m benchmarks.ravens --speed
	$(BIN)/python -m benchmarks.tabletop --speed
	$(BIN)/python -m benchmarks.collecting
	$(BIN)/python -m benchmarks.datasets
	$(BIN)/python -m benchmarks.suites

soak: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.soak

installs:
	$(PYTHON) -m benchmarks.installs

light:
	$(PYTHON) -m benchmarks.installs light

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.%: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
