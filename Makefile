PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-lowest lint

demo: .venv/installed
	$(BIN)/gan-ratio demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

# The tests on the lowest version that pyproject.toml declares of each dependency.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > .venv-lowest/pins.txt
	sed -n 's/^pytorch-//p' .venv-lowest/pins.txt > .venv-lowest/alias.txt
	.venv-lowest/bin/pip install -c .venv-lowest/pins.txt -c .venv-lowest/alias.txt -e ".[dev]"
	.venv-lowest/bin/pytest -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/installed
