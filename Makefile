PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Several files at a time, since one leaves a core idle whenever it waits for Ray or a server.
# tests/conftest.py groups and orders them.
PYTEST := $(BIN)/pytest --dist loadgroup --no-loadscope-reorder

.PHONY: demo test test-slow lint install gpu-check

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

# It installs nothing. A Python with torch, NumPy and safetensors will do.
gpu-check:
	$(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON)) -u -m benchmarks.gpu_check $(OPTIONS)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e ".[ctranslate2,datasets,dev,server,transformers]"
	touch $@
