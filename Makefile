PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Several files at a time, since one leaves a core idle whenever it waits for Ray or a server.
# tests/conftest.py groups and orders them.
PYTEST := $(BIN)/pytest --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-slow lint install

demo: $(INSTALLED)
	$(BIN)/seqmill demo

# `make test SLOW=yes` runs the long tests too.
test: $(INSTALLED)
	$(PYTEST) $(if $(SLOW),-n 3,-n 2 -m "not slow")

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
