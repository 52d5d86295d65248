PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Two files at a time, since one leaves a core idle whenever Ray starts a process.
PYTEST := $(BIN)/pytest -n 2 --dist loadfile

.PHONY: demo test test-slow lint install

demo: $(INSTALLED)
	$(BIN)/seqmill demo

test: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[datasets,dev,server]"
	touch $@
