PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
UNIT_TESTS := $(wildcard tests/test_*.py) $(addprefix tests/,settings manifest logs sim problem posterior intervals compatibility)
NEWEST ?= python3.14
LOWEST := $(abspath .tools/lowest)
LOWEST_TESTS := $(addprefix tests/,test_first_steps.py settings manifest logs/formats logs/importing)
TRAINERS := $(abspath .tools/trainers)
PLAYGROUND := $(abspath .tools/playground)

ifneq ($(wildcard $(TRAINERS)/.installed),)
export SIMTRUE_MJLAB_PYTHON ?= $(TRAINERS)/bin/python
export SIMTRUE_PLAYGROUND_PYTHON ?= $(PLAYGROUND)/bin/python
export SIMTRUE_ISAACLAB_SOURCE ?= $(TRAINERS)/isaaclab
endif

.PHONY: install trainers demo lint quick newest lowest test schema bench bench-real bench-import bench-intervals bench-transfer

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable ".[dev]"
	touch $@

# mjlab pins its own MuJoCo, so each trainer gets an environment apart. Isaac Lab is unpacked without its simulator.
trainers: $(TRAINERS)/.installed

$(TRAINERS)/.installed: Makefile | $(VENV)/.installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(PLAYGROUND)
	$(BIN)/uv pip install --quiet --python $(PLAYGROUND)/bin/python --constraint constraints.txt playground==0.2.0
	$(PYTHON) -m venv $(TRAINERS)
	$(TRAINERS)/bin/pip install --quiet --no-compile torch==2.13.0
	$(BIN)/uv pip install --quiet --python $(TRAINERS)/bin/python mjlab==1.6.1 lazy_loader gymnasium hydra-core usd-core
	$(TRAINERS)/bin/pip download --quiet --no-deps --ignore-requires-python --dest $(TRAINERS) isaaclab==3.0.0
	$(PYTHON) -m zipfile --extract $(TRAINERS)/isaaclab-*.whl $(TRAINERS)/isaaclab
	touch $@

demo: install
	$(BIN)/simtrue run

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

quick: lint
	$(BIN)/pytest --numprocesses 2 --quiet -m "not slow" $(UNIT_TESTS)

# NEWEST is the newest Python that our dependencies support. The effects' laws take long, and are plain arithmetic.
newest: install
	$(BIN)/uv venv --quiet --clear --python $(NEWEST) .tools/newest
	$(BIN)/uv pip install --quiet --python .tools/newest/bin/python --constraint constraints.txt --editable ".[dev]"
	PATH="$(abspath .tools/newest/bin):$$PATH" pytest --numprocesses 2 --quiet -m "not slow" -k "not test_effect_laws" $(UNIT_TESTS)

# The lowest versions that pyproject.toml states, with the newest of whatever they depend on.
lowest: install
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct --editable ".[formats,dask,gymnasium,onnx,video]"
	$(BIN)/uv pip install --quiet --python $(LOWEST)/bin/python pytest pytest-xdist hypothesis
	PATH="$(LOWEST)/bin:$$PATH" pytest --numprocesses 2 --quiet $(LOWEST_TESTS)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --durations 20

bench: $(VENV)/.peer trainers
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/waits.py
	$(BIN)/python benchmarks/interfaces.py
	$(BIN)/python benchmarks/stock_steps.py

bench-real: install
	$(BIN)/python benchmarks/real_robots.py

bench-import: install
	$(BIN)/python benchmarks/import_memory.py
	$(BIN)/python benchmarks/csv_layouts.py

bench-intervals: $(VENV)/.peer
	$(BIN)/python benchmarks/interval_coverage.py
	$(BIN)/python benchmarks/false_alarms.py
	$(BIN)/python benchmarks/hidden_faults.py
	$(BIN)/python benchmarks/effect_intervals.py
	$(BIN)/python benchmarks/auto_choice.py
	$(BIN)/python benchmarks/likely_mistakes.py
	$(BIN)/python benchmarks/impacts.py
	$(BIN)/python benchmarks/whole_robots.py
	$(BIN)/python benchmarks/validation.py
	$(BIN)/python benchmarks/feedback.py

bench-transfer: install
	$(BIN)/python benchmarks/policy_transfer.py prediction
	$(BIN)/python benchmarks/policy_transfer.py training --seeds 110 120
	$(BIN)/python benchmarks/transfer.py --plot docs/transfer.png
	$(BIN)/python benchmarks/gain_choice.py

$(VENV)/.peer: $(VENV)/.installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable ".[bench]"
	touch $@

schema: install
	$(BIN)/python -m simtrue.manifest.schema > docs/manifest.schema.json
