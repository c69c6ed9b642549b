# Every target sets up what it needs, in .venv. Pass PYTHON=python3.13 to choose the interpreter.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile
INSTALL := $(BIN)/python $(PIP_INSTALL)

.PHONY: quickstart test test-model test-torch lint format bench clean soak-transport soak test-lines

quickstart: $(VENV)/.extra-emulator
	$(BIN)/python examples/quickstart.py

test: $(VENV)/.extra-dev $(VENV)/.wheelhouse
	scripts/offline $(BIN)/python -m pytest -n 3 --dist worksteal $(ARGS)

test-model: $(VENV)/.extra-dev
	MODEL_SEEDS=$(or $(SEEDS),40) scripts/offline $(BIN)/python -m pytest -n 2 --timeout 600 tests/promises/test_model.py $(ARGS)

test-torch: $(VENV)/torch/.installed
	scripts/offline $(VENV)/torch/bin/python -m pytest tests/torch $(ARGS)

test-lines: $(VENV)/.extra-dev
	EVERY_LINE=1 scripts/offline $(BIN)/python -m pytest -n 2 tests/endurance -k 'any_line or wherever' $(ARGS)

soak: $(VENV)/.extra-dev
	scripts/offline $(BIN)/python -m tests.endurance.soak $(ARGS)

soak-transport: $(VENV)/.extra-dev
	scripts/offline $(BIN)/python -m tests.transport.soak $(ARGS)

lint: $(VENV)/.extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: $(VENV)/.extra-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(VENV)/.extra-bench
ifdef BUCKET
	$(BIN)/python -m benchmarks --bucket '$(BUCKET)' $(ARGS)
else
	scripts/offline $(BIN)/python -m benchmarks $(ARGS)
endif

clean:
	rm -rf $(VENV) build dist .hypothesis .*_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	touch $@

# Apart from the rest, since datasets caps the version of fsspec. PyTorch goes first, so that nothing picks another build.
$(VENV)/torch/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) 'torch==2.13.0'
	$(@D)/bin/python $(PIP_INSTALL) --editable '.[emulator,testing]' datasets lightning pytest-timeout webdataset
	touch $@

# The tests that install tffs into a clean environment run offline, and take what it depends on from here.
$(VENV)/.wheelhouse: pyproject.toml | $(BIN)/python
	rm -rf $(VENV)/wheelhouse
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --wheel-dir $(VENV)/wheelhouse '.[emulator,testing]' hatchling
	rm $(VENV)/wheelhouse/tffs_vfs-*.whl
	touch $@
