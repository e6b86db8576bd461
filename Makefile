PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
UV_INSTALL := $(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --editable '.[test]'

.PHONY: install demo lab test test-reference test-lowest lint notebooks bench

install: $(INSTALLED)

# uv is several times faster. It does not read pip's settings, so pip takes over where only its mirror answers.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(UV_INSTALL) $(RESOLUTION) || { [ -z "$(RESOLUTION)" ] && $(BIN)/python -m pip install --editable '.[test]'; }
	touch $@

demo: $(INSTALLED)
	$(BIN)/streamav demo

lab: $(INSTALLED)
	$(BIN)/jupyter lab --allow-root --LabApp.default_url=/lab/tree/notebooks/00_start_here.ipynb

# Idle OpenMP threads would otherwise spin, and starve the other process.
test: $(INSTALLED)
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 --dist loadgroup -m 'not reference'

test-reference: $(INSTALLED)
	$(BIN)/pytest -q -m reference tests

test-lowest:
	$(MAKE) test VENV=.venv-lowest RESOLUTION=--resolution=lowest-direct

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(INSTALLED)
	$(BIN)/python tests/refresh_notebooks.py

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks
