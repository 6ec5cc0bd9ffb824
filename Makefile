PYTHON ?= python3
BIN := .venv/bin
NEWEST_TESTS := tests/data tests/filters/test_rows.py tests/experiment/test_metrics.py \
	tests/learners/test_weka_agreement.py tests/plugins/test_outside_estimators.py \
	tests/plugins/test_signatures.py tests/reports/test_released.py

.PHONY: demo test test-checked test-newest lint docs

demo: .venv/demo-ready
	$(BIN)/matai run experiments/uci.yaml

test: .venv/dev-ready
	$(BIN)/pytest -q -n auto

# With every index in every kernel checked.
test-checked: .venv/dev-ready
	MATAI_CHECKED=1 $(BIN)/pytest -q -n auto tests/engine tests/learners tests/filters \
		--ignore tests/engine/test_cache.py --ignore tests/learners/test_custom_ensembles.py \
		--ignore tests/learners/test_leaks.py \
		-k "not (high_cardinality and auto) and not filtered_noise and not manual_example"

# On the newest Python, and beside imbalanced-learn, which needs an older scikit-learn.
test-newest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python 3.15 .venv/newest
	$(BIN)/uv pip install --quiet --python .venv/newest/bin/python -e ".[formats,test]" "imbalanced-learn>=0.14.2"
	.venv/newest/bin/python -m compileall -q core plugins
	.venv/newest/bin/pytest -q -n auto $(NEWEST_TESTS)

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python .ci/lint_imports.py

docs: .venv/dev-ready
	$(BIN)/python docs/generate.py

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/demo-ready: pyproject.toml hatch_build.py plugins | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -e .
	$(BIN)/python -m compileall -q core plugins
	touch $@

.venv/dev-ready: pyproject.toml hatch_build.py plugins | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -e ".[dev]"
	$(BIN)/python -m compileall -q core plugins
	touch $@ .venv/demo-ready
