# Each target makes its own virtual environment, with the Python that .python-version names.
# If that is not on PATH, name it: make demo PYTHON=/path/to/python
ENVIRONMENTS = .venv .venv-run .venv-ome .venv-peers

# Where the benchmarks keep their slides and results, about 20 GB.
WORK ?= runs/bench

# One of each part, without training, browsers or real tissue.
QUICK_TESTS = tests/test_geometry.py tests/test_notebook.py tests/reports/test_figures.py \
	tests/slides/test_contract.py tests/batch/test_inputs.py \
	tests/methods/test_contract.py::test_an_imported_model

# Tests often wait for the processes that they start, so one more runs than there are cores.
# So torch's own threads would only wait for a core.
PYTEST = OMP_NUM_THREADS=1 .venv/bin/pytest --dist loadfile -n $$(($$(getconf _NPROCESSORS_ONLN) + 1))

.PHONY: demo test test-quick manual lint bench bench-real always

demo: .venv-run/installed
	.venv-run/bin/wsiseg demo --out wsiseg-demo

test: .venv/installed .venv-ome/installed
	.venv/bin/python -m compileall -q wsiseg
	$(PYTEST)

test-quick: .venv/installed
	$(PYTEST) $(QUICK_TESTS)

manual: .venv/installed
	mkdir -p build
	.venv/bin/typer wsiseg.cli.main utils docs --name wsiseg | sed -n '/^## /,$$p' > build/commands.md
	.venv/bin/zensical build --strict --clean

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

# Fetches whole slides into the folder that WSISEG_LARGE_DATA names.
bench-real: .venv/installed
	.venv/bin/python -m benchmarks.public_data
	.venv/bin/python -m benchmarks.real_slides $(WORK)
	.venv/bin/python -m benchmarks.against_release $(WORK)
	.venv/bin/python -m benchmarks.thumbnails $(WORK)/thumbnails
	.venv/bin/python -m benchmarks.artefacts $(WORK)/artefacts
	.venv/bin/python -m benchmarks.tissue_time $(WORK)

.venv-peers/installed: .venv-peers/pyvenv.cfg benchmarks/peers/requirements.txt
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers/requirements.txt
	touch $@

# The demo gets the base install alone, which has no torch.
.venv-run/installed: .venv-run/pyvenv.cfg pyproject.toml
	.venv-run/bin/pip install --quiet --editable .
	touch $@

.venv/installed: .venv/pyvenv.cfg pyproject.toml
	.venv/bin/pip install --quiet --editable ".[test]"
	touch $@

.venv-ome/installed: .venv-ome/pyvenv.cfg pyproject.toml
	.venv-ome/bin/pip install --quiet --group ome
	touch $@

# Checked on every run, but made again only if it belongs to another Python.
$(ENVIRONMENTS:=/pyvenv.cfg): always
	@sh scripts/venv.sh $(@D)
