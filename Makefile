# Needs only make and Python. Everything is installed into .venv.
# The tests need the release in .python-version, since h5py and scikit-image have no build for a later one.
RELEASE := $(shell cat .python-version)
PYTHON ?= $(or $(shell command -v python$(RELEASE)),python3)
PYTEST_FLAGS ?=

BIN := .venv/bin
LOCK := requirements.lock
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint $(LOCK) --editable .

# Without bytecode, every worker process would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint format benchmark-setup lock

help:
	@echo "make demo             render a sample, train and score on it, and count its vehicles"
	@echo "make test             run the tests"
	@echo "make lint             run ruff, mypy and the import check"
	@echo "make format           let ruff fix and format the code"
	@echo "make benchmark-setup  install what benchmarks/ needs"
	@echo "make lock             pin the latest release of each library in $(LOCK)"

demo: .venv/installed
	test -f demo/passes.csv || $(BIN)/gabormark sample demo
	GABORMARK_CATALOG=data_catalog.yaml PREFECT_HOME=demo/prefect $(BIN)/gabormark-flows run job demo
	GABORMARK_CATALOG=data_catalog.yaml $(BIN)/gabormark score @plates @video --out @passes --on-change rescore
	GABORMARK_CATALOG=data_catalog.yaml $(BIN)/gabormark report @passes --out demo/passes.html

test: .venv/installed-test
	$(BIN)/pytest -n 2 --dist loadgroup $(PYTEST_FLAGS)

lint: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-test
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

benchmark-setup: .venv/installed-benchmarks .venv/installed-test

lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --upgrade --python-version $(RELEASE) --custom-compile-command "make lock" \
		pyproject.toml --group test --group benchmarks --output-file $(LOCK)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Run make with PYTHON=python3.14 or later.")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $$(grep '^uv==' $(LOCK))

.venv/installed: pyproject.toml $(LOCK) | $(BIN)/uv
	$(INSTALL)
	@touch $@

.venv/installed-%: pyproject.toml $(LOCK) | $(BIN)/uv
	$(INSTALL) --group $* --compile-bytecode
	@touch $@ .venv/installed
