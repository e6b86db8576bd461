PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
LOCK := requirements-lock.txt
VERSIONS := --constraint $(LOCK)
UPGRADE := --upgrade

.PHONY: install lock demo lab test pyiqa test-reference test-gpu test-lowest lint notebooks docs bench

install: $(INSTALLED)

# uv is several times faster. It does not read pip's settings, so pip takes over where only its mirror answers.
$(INSTALLED): pyproject.toml $(LOCK)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode $(VERSIONS) --editable '.[test]' \
		|| $(BIN)/python -m pip install $(VERSIONS) --editable '.[test]'
	touch $@

# Every Python gets the same versions where it can, so that the notebooks' stored values hold on all of them.
# `make lock UPGRADE=` follows a change to pyproject.toml, and keeps the other pins. It needs no working lock.
lock:
	test -x $(BIN)/uv || { $(PYTHON) -m venv $(VENV) && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv pip compile pyproject.toml --extra test --extra musiq --universal --python-version 3.11 --fork-strategy fewest \
		--quiet --no-annotate --custom-compile-command 'make lock' --output-file $(LOCK) $(UPGRADE)

demo: $(INSTALLED)
	$(BIN)/streamav demo

lab: $(INSTALLED)
	$(BIN)/jupyter lab --allow-root --LabApp.default_url=/lab/tree/notebooks/00_start_here.ipynb

# With more threads each, the idle ones of torch and OpenBLAS would spin, and starve the other process.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup -m 'not reference and not gpu'

# pyiqa is for non-commercial use, so `make install` leaves it out.
pyiqa: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint $(LOCK) pyiqa

test-reference: pyiqa
	$(BIN)/pytest -q -m reference tests

test-gpu: pyiqa
	$(BIN)/pytest -q -m gpu tests/models

test-lowest:
	$(MAKE) test VENV=.venv-lowest VERSIONS=--resolution=lowest-direct

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(INSTALLED)
	$(BIN)/python tests/refresh_notebooks.py

docs: $(INSTALLED)
	$(BIN)/python docs/metric_table.py

bench: pyiqa
	$(BIN)/python -m benchmarks $(ARGS)
