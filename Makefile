PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs wheel stress fuzz bounds bench gpu

demo: .venv/has-nearkin
	$(BIN)/python examples/penguins.py build/demo

test: .venv/has-test
	$(BIN)/pytest -n auto

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

# The manual as a site, in build/docs. Any warning fails it.
docs: .venv/has-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

# As a user gets it: built, and installed with no extras outside this folder.
wheel:
	PYTHON=$(PYTHON) .ci/try-install

# The property tests, on new seeds, again and again.
MINUTES ?= 30
stress: .venv/has-test
	end=$$(($$(date +%s) + 60 * $(MINUTES))); while [ $$(date +%s) -lt $$end ]; do \
		HYPOTHESIS_PROFILE=fresh $(BIN)/pytest -q -m hypothesis || exit; done

fuzz: .venv/has-fuzz
	for target in models columns files; do mkdir -p build/fuzz/$$target && \
		$(BIN)/python tests/fuzz.py $$target build/fuzz/$$target -artifact_prefix=build/fuzz/ \
		-max_total_time=$$((20 * $(MINUTES))) -timeout=30 -rss_limit_mb=2048 \
		-max_len=400 -len_control=0 || exit; done

# For instance, on another CPU's layout: NEARKIN_LAYOUT=512-vnni make bounds.
bounds: .venv/has-test
	PYTHONPATH=tests $(BIN)/pytest -q -p support.bounds_plugin \
		$(addprefix tests/search/,engines/test_contract.py spaces/test_metrics.py test_index.py test_changes.py) \
		$(addprefix tests/search/,approximate/test_recall.py spaces/test_compact.py test_filters.py) \
		tests/neighbors/test_vote.py tests/estimators/test_auto.py

# For instance: make bench ONLY="gauss-128 uniform-3", or ONLY=--fresh.
bench: .venv/has-peers
	$(BIN)/python benchmarks/race.py $(ONLY)

# In the Python that has your CUDA build of torch, with nearkin, pytest and Hypothesis installed.
gpu:
	$(PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU')"
	$(PYTHON) -m pytest -q tests/search/engines/test_device.py tests/runtime/test_tensors.py
	$(PYTHON) benchmarks/tensors.py cuda more

.venv/has-nearkin: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-test .venv/has-lint .venv/has-docs .venv/has-fuzz: .venv/has-%: .venv/has-nearkin
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

.venv/has-peers: .venv/has-nearkin benchmarks/requirements.txt
	$(BIN)/pip install --quiet --requirement benchmarks/requirements.txt
	touch $@
