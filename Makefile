PYTHON ?= python3
BIN := .venv/bin

# The tests start hundreds of interpreters, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-fast test-slow lint benchmarks

install: .venv/installed

# "compat" puts the checkout on the path, so that a bare folder named envs/ cannot hide ours.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev,formats,mirror,mlflow,notebooks,onnx,rabbitmq,video,wandb]" --config-settings editable_mode=compat
	touch $@

demo: install
	$(BIN)/python -m launcher --config examples/cartpole.yaml
	$(BIN)/python -m launcher evaluate runs/cartpole

test: test-fast test-slow

test-fast: install
	$(BIN)/pytest -m "not slow" --numprocesses 2

# A third process uses the time that these spend waiting for time-outs.
test-slow: install
	$(BIN)/pytest -m slow --numprocesses 3

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: install
	$(BIN)/pip install --quiet --editable ".[benchmarks]" --config-settings editable_mode=compat
	$(BIN)/pip install --quiet --no-deps gymnax # it asks for an older Gymnasium, and runs with ours
	$(BIN)/python -m benchmarks
