PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
# Two test processes with one thread each are faster than one with two.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

.PHONY: install demo lint test test-external test-wheel bench

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/development: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --constraint requirements.lock --editable '.[dev]'
	touch $@ .venv/installed

demo: install
	$(BIN)/msi-screen demo

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) -m 'not external'

test-external: .venv/development
	$(BIN)/msi-screen models get mimsi
	$(PYTEST) -m external

bench: .venv/development
	$(BIN)/msi-screen models get mimsi
	for name in slides large_slides reads training archive review; do $(BIN)/python -m benchmarks.$$name || exit; done
