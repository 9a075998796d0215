PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# The tests start hundreds of interpreters, and each would compile envwrap's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test checked lint docs benchmarks soak installs light

demo: $(VENV)/.base
	$(BIN)/envwrap rollout dmc_walker_walk --obs-type pixels --action-repeat 2 --episodes 2 --seed 0 \
		--record runs/walker --video runs/walker.mp4

test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8

# The property tests of the renderer and the tasks, with kernels that check the bounds of each read and write.
# A fault is printed as the process aborts, which pytest's usual capture would hide.
checked: $(VENV)/.test
	ENVWRAP_CHECKED=1 $(BIN)/python -m pytest --capture=sys --numprocesses auto --maxprocesses 8 \
		$(addprefix envwrap_tests/render/,test_renderer.py test_meshes.py test_odd_scenes.py test_against_opengl.py) \
		$(addprefix envwrap_tests/backends/,test_threads.py dmc/test_high_rewards.py dmc/test_random_edits.py) \
		envwrap_tests/backends/test_conformance.py::test_seeds_snapshots_and_ownership

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --builder html docs build/docs

benchmarks: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.domains
	$(BIN)/python -m benchmarks.vector
	$(BIN)/python -m benchmarks.variations
	$(BIN)/python -m benchmarks.frames
	$(BIN)/python -m benchmarks.rivals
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
