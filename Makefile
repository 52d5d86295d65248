PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Several files at a time, since one leaves a core idle whenever it waits for Ray or a server.
PYTEST := $(BIN)/pytest --dist loadfile

.PHONY: demo test test-slow lint install

demo: $(INSTALLED)
	$(BIN)/seqmill demo

test: $(INSTALLED)
	$(PYTEST) -n 2 -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -n 3 -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[ctranslate2,datasets,dev,server]"
	touch $@
