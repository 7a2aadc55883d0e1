PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
INSTALL := --quiet --constraint constraints.txt --editable '.[dev]'

export DO_NOT_TRACK := 1
export MLFLOW_DISABLE_TELEMETRY := true
export PREFECT_SERVER_ANALYTICS_ENABLED := false

.PHONY: setup demo lint test soak constraints

setup: $(READY)

# uv is much faster, but only pip reads a mirror from pip.conf, so pip is the fallback.
$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "retrainer needs Python 3.11 or newer: make PYTHON=python3.11 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode $(INSTALL) || $(BIN)/python -m pip install $(INSTALL)
	touch $@

demo: $(READY)
	$(BIN)/retrainer demo

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

soak: $(READY)
	$(BIN)/pytest --numprocesses 2 -m soak

constraints: $(READY)
	$(BIN)/uv pip compile pyproject.toml --quiet --extra dev --group azure --universal \
		--python-version 3.11 --no-header --no-annotate --output-file constraints.txt
