# Everything installs into the active environment if there is one, and otherwise into .venv. pip keeps a torch that
# is already there, and .venv can see one that the system has.
PYTHON ?= python3
ENVIRONMENT := $(or $(VIRTUAL_ENV),$(CONDA_PREFIX),.venv)
RUN := $(ENVIRONMENT)/bin/python

.PHONY: demo test test-lowest benchmark gpu-check

$(RUN):
	$(PYTHON) -m venv --system-site-packages $(ENVIRONMENT)

demo: $(RUN)
	$(RUN) -m pip install --quiet --editable ".[demo]"
	$(RUN) train.py --config configs/demo.yaml

test: $(RUN)
	$(RUN) -m pip install --quiet --editable ".[dev]"
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(RUN) -m pytest --numprocesses 2 --dist loadfile

# The oldest releases that pyproject.toml allows, in an environment of its own. Old ones have wheels only for old
# Pythons: make test-lowest PYTHON=python3.11
LOWEST ?= .venv-lowest
test-lowest:
	test -x $(LOWEST)/bin/python || $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python tests/lowest_bounds.py > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/python -m pip install --quiet --requirement $(LOWEST)/bounds.txt --editable .
	$(LOWEST)/bin/python -m pytest

benchmark: $(RUN)
	$(RUN) -m pip install --quiet --editable ".[benchmarks,ja]"
	$(RUN) benchmarks/peers.py $(DATA)

# Installs nothing, so it needs no network. The package's own dependencies and pytest are enough.
gpu-check: CHECK := $(if $(wildcard $(RUN)),$(RUN),$(PYTHON))
gpu-check:
	$(CHECK) -m pytest -m gpu
	PYTHONPATH=.:$$PYTHONPATH $(CHECK) benchmarks/gpu.py
