PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint stubs bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; set PYTHON.")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[all,dev]'
	touch $@

demo: install
	$(BIN)/python -m examples.demo $(ARGS)

test: install
	$(BIN)/python -m pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/make_stubs.py --check

stubs: install
	$(BIN)/python scripts/make_stubs.py
	$(BIN)/python scripts/make_method_reference.py

bench: install
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed $(ARGS)
