PYTHON ?= python3
BIN := .venv/bin
TESTS ?= @tests/quick.txt
CHECKED ?= tests/graph tests/passes tests/test_limits.py \
	tests/recurrence/test_programs.py tests/recurrence/test_arithmetic.py \
	tests/models/alignment tests/models/sequence/test_chain.py \
	tests/models/parsing/test_eisner.py tests/models/parsing/test_pcfg.py
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)

# Installs the Debian packages that the Python code $(2) prints when $(1) runs it, if there are any.
# Where apt cannot, the step that needs them fails and says what to install.
define apt_install
	-@if command -v apt-get >/dev/null && packages=$$($(1) -c '$(2)') && [ -n "$$packages" ]; then \
		set -x; $(AS_ROOT) apt-get update -qq; \
		$(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$packages >/dev/null; \
	fi
endef
FOR_VENV := import importlib.util, sys; importlib.util.find_spec("ensurepip") or print("python%d.%d-venv" % sys.version_info[:2])
FOR_PICTURES := from hyperdp.display.core import renderer; print(renderer.packages_to_install())

.PHONY: demo test test-rest checked lint manual bench

demo: .venv/installed-examples
	$(call apt_install,$(BIN)/python,$(FOR_PICTURES))
	$(BIN)/python examples/demo.py

test: .venv/installed-test
	$(call apt_install,$(BIN)/python,$(FOR_PICTURES))
	$(BIN)/python -m pytest -n 2 $(TESTS) $(ARGS)

test-rest: .venv/installed-test
	$(call apt_install,$(BIN)/python,$(FOR_PICTURES))
	$(BIN)/python -m pytest -n 2 --rest $(ARGS)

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

# A failed `venv` leaves python behind, so pip is the sign that it worked.
$(BIN)/pip:
	$(call apt_install,$(PYTHON),$(FOR_VENV))
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml.
.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
