PYTHON ?= python3
BIN := .venv/bin
CHECKED ?= tests/graph tests/passes $(foreach model,alignment chain ctc eisner pcfg,tests/models/test_$(model).py)

.PHONY: demo test checked lint manual bench

demo: .venv/installed-examples
	$(BIN)/python examples/demo.py

test: .venv/installed-test
	$(BIN)/python -m pytest -n 2

checked: .venv/installed-test
	HYPERDP_CHECKED=1 $(BIN)/python -m pytest -n 2 $(CHECKED)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

manual: .venv/installed-manual
	$(BIN)/mkdocs build

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml.
.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
