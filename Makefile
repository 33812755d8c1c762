PYTHON ?= python3
BIN := .venv/bin
ALL := dev,docs,formats,minari,mirror,mlflow,notebooks,onnx,rabbitmq,video,wandb
# The newest Python that TensorFlow supports. conda-forge builds it without some newer system calls.
NEWEST_PYTHON := 3.14
NEWEST := build/python$(NEWEST_PYTHON)

# Otherwise each of many processes would compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE

# Python compiles the modules that are used, which are few of those that are installed.
ifeq ($(shell command -v uv),)
INSTALL := $(BIN)/pip install --no-compile
else
INSTALL := uv pip install --python $(BIN)/python
endif

.PHONY: install demo test test-fast test-slow test-newest lint docs benchmarks

demo: .venv/has-package
	@echo "Training CartPole on one parameter server and two workers"
	@$(BIN)/a3c-lab --config examples/cartpole.yaml
	@$(BIN)/a3c-lab evaluate runs/cartpole --video runs/cartpole/agent.gif
	@echo "Open runs/cartpole/agent.gif to watch it. To go on: source .venv/bin/activate"

install: .venv/has-tools

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | $(BIN)/python
	@echo "Installing a3c-lab and TensorFlow into .venv"
	$(INSTALL) --editable .
	@touch $@

.venv/has-tools: pyproject.toml | $(BIN)/python
	@echo "Installing a3c-lab, its extras and the development tools into .venv"
	$(INSTALL) --quiet --editable ".[$(ALL)]"
	@touch $@ .venv/has-package

test: test-fast test-slow

test-fast: install
	$(BIN)/pytest -m "not slow" --numprocesses 2

# A third process uses the time that these spend waiting for time-outs.
test-slow: install
	$(BIN)/pytest -m slow --numprocesses 3

$(NEWEST)/bin/python:
	@command -v micromamba >/dev/null || { echo "make test-newest needs micromamba on the path"; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(NEWEST)) --override-channels \
		--channel conda-forge python=$(NEWEST_PYTHON) uv

test-newest: | $(NEWEST)/bin/python
	$(NEWEST)/bin/uv pip install --quiet --upgrade --python $(NEWEST)/bin/python --editable .
	PYTHONPATH=$(abspath .ci/newest) $(NEWEST)/bin/python .ci/newest/train.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/config_reference.py
	$(BIN)/python docs/command_reference.py
	$(BIN)/mkdocs build --strict

benchmarks: install
	$(INSTALL) --quiet --editable ".[benchmarks]"
	$(INSTALL) --quiet --no-deps gymnax # it asks for an older Gymnasium, and runs with ours
	$(BIN)/python -m benchmarks
