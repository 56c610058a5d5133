PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench gpu

demo: .venv/has-nearkin
	$(BIN)/python examples/penguins.py build/demo

test: .venv/has-test
	$(BIN)/pytest -n auto

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

# For instance: make bench ONLY="gauss-128 uniform-3", or ONLY=--fresh.
bench: .venv/has-peers
	$(BIN)/python benchmarks/race.py $(ONLY)

# In the Python that has your CUDA build of torch, with nearkin, pytest and Hypothesis installed.
gpu:
	$(PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU')"
	$(PYTHON) -m pytest -q tests/test_device.py tests/test_tensors.py
	$(PYTHON) benchmarks/tensors.py cuda more

.venv/has-nearkin: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-test .venv/has-lint: .venv/has-%: .venv/has-nearkin
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

.venv/has-peers: .venv/has-nearkin benchmarks/requirements.txt
	$(BIN)/pip install --quiet --requirement benchmarks/requirements.txt
	touch $@
