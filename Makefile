# h5py and ONNX Runtime have no build for a later Python.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
COMPILE := $(BIN)/python -m compileall -q msi_core msi_screen ngs_msi wsi_msi
# Two test processes with one thread each are faster than one with two.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

.PHONY: install demo lint test test-external test-cuda bench

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	$(COMPILE)
	touch $@

.venv/development: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --constraint requirements.lock --editable '.[dev]'
	touch $@ .venv/installed

demo: install
	$(BIN)/msi-screen demo

node_modules/installed: package-lock.json
	npm ci --no-audit --no-fund
	touch $@

lint: .venv/development node_modules/installed
	npm run --silent lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) -m 'not external and not slow and not cuda'

test-external: .venv/development node_modules/installed
	$(BIN)/msi-screen models get mimsi
	$(PYTEST) -m 'external or slow'

test-cuda: .venv/development
	$(PYTEST) -m cuda

bench: .venv/development
	$(COMPILE)
	$(BIN)/msi-screen models get mimsi
	for name in slides large_slides reads training evaluation archive review gpu; do $(BIN)/python -m benchmarks.$$name || exit; done
