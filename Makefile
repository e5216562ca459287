# Each target makes the environment that it needs. PYTHON=/path/to/python chooses the interpreter for a new one.
BIN := .venv/bin
INSTALLED := .venv/.installed

# uv installs no bytecode, so without Python's caches every start would compile Airflow again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench install pins java

demo: java $(INSTALLED)
	@$(BIN)/python -m demo

test: java lint
	$(BIN)/python -m pytest $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: java $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

install: $(INSTALLED)

# Keeps the pins that still fit pyproject.toml. ARGS=--upgrade moves them all.
pins: $(INSTALLED)
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.txt $(ARGS)

java:
	@sh scripts/check-java.sh

$(INSTALLED): requirements.txt pyproject.toml scripts/install.sh
	@PYTHON="$(PYTHON)" sh scripts/install.sh
	@touch $@
