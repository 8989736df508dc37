# Each target makes its own virtual environment, so a fresh machine needs only Python 3.11 or newer.
PYTHON ?= python3

.PHONY: demo test lint

demo: .venv-run/installed
	.venv-run/bin/wsiseg demo --out wsiseg-demo

test: .venv/installed
	.venv/bin/pytest -n auto --dist loadfile

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The demo gets the base install alone, which has no torch.
.venv-run/installed: pyproject.toml
	$(PYTHON) -m venv .venv-run
	.venv-run/bin/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[test]"
	touch $@
