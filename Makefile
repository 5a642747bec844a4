# Every target does its own set-up, in .venv and .tools. It needs only Python 3.11 or later.

PYTHON ?= python3
VENV ?= .venv
LOADER_TOOLS ?= $(CURDIR)/.tools
export LOADER_TOOLS

BIN := $(abspath $(VENV))/bin
UV := $(BIN)/uv
export PATH := $(BIN):$(PATH)

.PHONY: demo test pytest lint emulators test-terraform simulate bench screenshot requirements clean

demo: $(VENV)/.runtime
	@$(BIN)/python examples/demo/demo.py

test: lint pytest

pytest: emulators
	$(BIN)/pytest -n auto --dist worksteal $(PYTEST_ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

emulators: $(VENV)/.dev
	$(BIN)/python -m tests.support.install_emulators

test-terraform:
	bash terraform/test.sh

simulate: $(VENV)/.dev
	$(BIN)/python -m tests.simulation $(ARGS)

bench: emulators
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --requirement requirements.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

screenshot: $(VENV)/.dev
	$(BIN)/python -m examples.report.screenshot

# Keeps the pins that still fit pyproject.toml. ARGS=--upgrade moves them all.
requirements: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make requirements" --output-file requirements.txt $(ARGS) pyproject.toml

clean:
	rm -rf .venv .tools .mypy_cache .pytest_cache .ruff_cache .hypothesis

$(UV):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(VENV)/.runtime: pyproject.toml requirements.txt | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --requirement requirements.txt --editable .
	@touch $@

# Compiled now, as the tests start many short processes.
$(VENV)/.dev: pyproject.toml requirements.txt | $(UV)
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --requirement requirements.txt --editable '.[dev]'
	@touch $@
