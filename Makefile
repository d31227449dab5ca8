PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
CLIENTS_INSTALLED := .venv-clients/.installed
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: install demo test test-integration lint benchmark

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[test,lint,cluster]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/widemargin demo

test: $(INSTALLED)
	$(BIN)/pytest --quiet --numprocesses auto --ignore tests/integration

# The protocol clients pin other versions than ours, so they get an environment of their own.
$(CLIENTS_INSTALLED): tests/integration/requirements.txt
	$(PYTHON) -m venv .venv-clients
	.venv-clients/bin/python -m pip install --quiet --requirement $<
	touch $@

test-integration: $(INSTALLED) $(CLIENTS_INSTALLED)
	$(BIN)/pytest --quiet tests/integration

benchmark: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --requirement benchmarks/requirements.txt
	$(BIN)/python -m benchmarks.training $(DATA)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
