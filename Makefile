PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo lab test test-reference lint notebooks bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[test]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/streamav demo

lab: $(INSTALLED)
	$(BIN)/jupyter lab

test: $(INSTALLED)
	$(BIN)/pytest -q -m 'not reference'

test-reference: $(INSTALLED)
	$(BIN)/pytest -q -m reference tests

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(INSTALLED)
	$(BIN)/python tests/refresh_notebooks.py

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks
