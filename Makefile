# Each target makes its own virtual environment, so a fresh machine needs only Python 3.11 or newer.
PYTHON ?= python3

# Where the benchmarks keep their slides and results, about 20 GB.
WORK ?= runs/bench

.PHONY: demo test lint bench

demo: .venv-run/installed
	.venv-run/bin/wsiseg demo --out wsiseg-demo

test: .venv/installed
	.venv/bin/pytest -n auto --dist loadfile

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Needs the public data, as the tests on real tissue do.
bench: .venv/installed .venv-peers/installed
	.venv/bin/python -m benchmarks.peers.compare $(WORK) .venv-peers/bin/python
	.venv/bin/python -m benchmarks.whole_slide $(WORK)
	.venv/bin/python -m benchmarks.fast $(WORK)
	.venv/bin/python -m benchmarks.scaling $(WORK)
	.venv/bin/python -m benchmarks.commands $(WORK)

.venv-peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@

# The demo gets the base install alone, which has no torch.
.venv-run/installed: pyproject.toml
	$(PYTHON) -m venv .venv-run
	.venv-run/bin/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[test]"
	touch $@
