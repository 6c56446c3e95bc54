PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -c constraints.txt
# On every core, where pip would use one.
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib src

.PHONY: demo test lint format docs migration constraints chaos bench

demo: .venv/.run
	$(BIN)/tidemill demo

# More processes than a small machine has cores, since many tests wait for real clocks and servers.
test: .venv/.dev
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# No format is released yet, so the one initial migration is written afresh.
migration: .venv/.dev
	rm -f src/tidemill/store/migrations/0*.py
	$(BIN)/django-admin makemigrations store --no-header --settings tidemill.store.settings
	$(BIN)/ruff format src/tidemill/store/migrations

docs: .venv/.dev
	$(BIN)/python docs/reference.py > docs/reference.md

chaos: .venv/.dev
	TIDEMILL_CHAOS_ROUNDS=200 $(BIN)/pytest -s --timeout 0 tests/engine/test_restarts.py -k 'random_kills and sqlite'
	TIDEMILL_CHAOS_ROUNDS=8 $(BIN)/pytest -s tests/engine/cluster/test_chaos.py

bench: .venv/.dev
	$(BIN)/python benchmarks/compare.py $(ARGS)

constraints:
	$(BIN)/python -m pip list --format freeze --exclude tidemill --exclude pip --exclude setuptools > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	-$(COMPILE)
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	-$(COMPILE)
	touch $@ .venv/.run
