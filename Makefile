# Every target sets up what it needs, in .venv. Pass PYTHON=python3.15 to choose the interpreter.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile
INSTALL := $(BIN)/python $(PIP_INSTALL)
# What reaches fsspec, Google's libraries, libcurl, typer and rich, and the kit, which runs on pytest and Hypothesis.
OLDEST_TESTS := tests/adapters/fsspec tests/cli tests/conformance/test_drivers.py tests/conformance/test_authors.py \
	tests/deployments tests/faults/test_checksums.py tests/interop/test_upath.py tests/network/test_pipeline.py \
	tests/plugins tests/transport

.PHONY: quickstart test test-model test-oldest test-torch lint format bench clean soak-transport soak test-lines

quickstart: $(VENV)/.extra-emulator
	$(BIN)/python examples/quickstart.py

test: $(VENV)/.extra-dev $(VENV)/.wheelhouse
	scripts/offline $(BIN)/python -m pytest -n 3 --dist worksteal $(ARGS)

test-model: $(VENV)/.extra-dev
	MODEL_SEEDS=$(or $(SEEDS),40) scripts/offline $(BIN)/python -m pytest -n 2 --timeout 600 tests/promises/test_model.py $(ARGS)

test-torch: $(VENV)/torch/.installed
	scripts/offline $(VENV)/torch/bin/python -m pytest tests/torch $(ARGS)

test-oldest: $(VENV)/oldest/.installed $(VENV)/oldest-gcsfs/.installed
	scripts/offline $(VENV)/oldest/bin/python -m pytest -n 2 $(OLDEST_TESTS) -k 'not s3 and not gcsfs' $(ARGS)
	scripts/offline $(VENV)/oldest-gcsfs/bin/python -m pytest tests/plugins -k 'gcsfs and not s3'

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

# Each lower bound in pyproject.toml, as an exact version.
$(VENV)/oldest.txt: pyproject.toml | $(BIN)/python
	grep -oE '"[][a-z0-9_-]+>=[0-9.]+' $< | sed -E 's/"|\[.*\]//g; s/>=/==/' > $@

$(VENV)/oldest/.installed: $(VENV)/oldest.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python $(PIP_INSTALL) --constraint $< --editable '.[emulator,testing]' \
		aiohttp distributed pyopenssl pytest-timeout pytest-xdist universal_pathlib
	touch $@

# Apart from the other bounds, since gcsfs needs a newer fsspec and google-cloud-storage than tffs does.
$(VENV)/oldest-gcsfs/.installed: $(VENV)/oldest.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python $(PIP_INSTALL) --editable '.[emulator,gcsfs,testing]' "$$(grep ^gcsfs $<)" cryptography pytest-timeout
	touch $@

# The tests that install tffs into a clean environment run offline, and take what it depends on from here.
$(VENV)/.wheelhouse: pyproject.toml | $(BIN)/python
	rm -rf $(VENV)/wheelhouse
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --wheel-dir $(VENV)/wheelhouse '.[emulator,testing]' hatchling
	rm $(VENV)/wheelhouse/tffs_vfs-*.whl
	touch $@
