PYTHON ?= python3
PEERS_PYTHON ?= python3.14
VENV ?= .venv
BUILD := build/wheel
DIST := dist
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
CLIENTS_INSTALLED := .venv-clients/.installed
PEERS_INSTALLED := .venv-peers/.installed
OTHER_PYTHONS := tests/integration/test_platforms.py tests/integration/test_versions.py
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: install demo wheel test test-integration lint benchmark

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[test,lint,cluster]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/widemargin demo

# The code is baked into a copy, so the checkout stays as it is. CPU_TARGETS names fewer targets, for a quicker build.
wheel: $(INSTALLED)
	rm -rf $(BUILD) $(DIST)/widemargin-*.whl
	mkdir -p $(BUILD)
	cp -R pyproject.toml README.md LICENSE solver service $(BUILD)
	PYTHONPATH=$(BUILD)/solver:$(BUILD)/service $(BIN)/python -m widemargin_service.image.bake $(CPU_TARGETS)
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir $(DIST) $(abspath $(BUILD))

test: $(INSTALLED)
	$(BIN)/pytest --quiet --numprocesses auto --ignore tests/integration

# The protocol clients need an older Python and other versions than ours, so they get an environment of their own.
$(CLIENTS_INSTALLED): tests/integration/requirements.txt
	.tools/python/older/bin/python -m venv --clear .venv-clients
	.venv-clients/bin/python -m pip install --quiet --requirement $<
	touch $@

test-integration: $(INSTALLED) $(CLIENTS_INSTALLED)
	$(BIN)/pytest --quiet $(addprefix --ignore=,$(OTHER_PYTHONS)) tests/integration
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile $(OTHER_PYTHONS)

# onnxruntime has no build for Python 3.15, and the benchmarks import it beside the library.
$(PEERS_INSTALLED): pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PEERS_PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/python -m pip install --quiet --ignore-requires-python --constraint constraints.txt \
		--requirement benchmarks/requirements.txt --editable '.[test]'
	touch $@

benchmark: $(PEERS_INSTALLED)
	.venv-peers/bin/python -m benchmarks.training $(DATA)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
