# Everything here needs only Python 3.11 to 3.14 and make. Choose another Python with: make PYTHON=python3.13 test
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --constraint requirements.lock
BENCHMARKS ?= all

.PHONY: demo test lint docs benchmark peers lock

demo: $(VENV)/.product
	$(BIN)/featurenet demo

# A file's tests stay on one worker, since they share clusters and fitted models.
test: $(VENV)/.tools
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(TESTS)

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A broken link or a malformed docstring fails the build.
docs: $(VENV)/.tools
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . site
	@echo "Open site/docs/index.html"

# Those two variables would hold OpenBLAS to an older kernel.
benchmark: $(VENV)/.tools peers
	$(INSTALL) --python $(BIN)/python harmonypy lightgbm
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(BENCHMARKS)

peers: $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python 3.11 benchmarks/.peers
	$(BIN)/uv pip install --quiet --python benchmarks/.peers/bin/python --requirement benchmarks/peers.txt

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.product: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python --editable .
	@touch $@

$(VENV)/.tools: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python --editable '.[dev]'
	@touch $@
