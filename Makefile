PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt
# A folder of public streams, for the tests and benchmarks that need them.
WITH_DATA := $(if $(DATA),--data=$(DATA))
PYTEST := $(BIN)/python -m pytest -q -n 4 --dist loadgroup
SEED ?= 0

.PHONY: demo test test-all quick lint faults fuzz bench bench-quality pins

demo: .venv/has-all
	$(BIN)/stream-logit demo $(ARGS)

test: .venv/has-dev .venv/scorer
	$(PYTEST) -m 'not long' $(ARGS)

test-all: test
	$(PYTEST) -m long $(WITH_DATA) $(ARGS)

quick: .venv/has-dev .venv/scorer
	$(BIN)/python -m pytest -q -n auto -m 'not long' --ignore tests/with_kafka $(ARGS)

lint: .venv/has-dev .venv/scorer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --package stream_logit_scorer
	$(BIN)/lint-imports --no-logo

faults: .venv/has-dev
	$(BIN)/python -m pytest -q -s tests/with_kafka/test_fault_run.py --faults 100 --seed $(SEED)

fuzz: .venv/has-dev
	$(BIN)/python -m pytest -q -n 2 tests/records/test_scanner.py tests/records/test_binary_fuzz.py --fuzz 5000000 --seed $(SEED)

bench: .venv/has-bench
	$(BIN)/python -m benchmarks.throughput $(ARGS)

bench-quality: .venv/has-bench
	$(BIN)/python -m benchmarks.quality $(WITH_DATA) $(ARGS)

pins: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --no-header --quiet -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt uv

# The scorer is built from the daemon's modules, so it cannot be installed as editable.
.venv/scorer: $(wildcard scorers/python/*.* scorers/python/*/*.py stream_logit/base/*.py stream_logit/model/*.py) | $(BIN)/uv
	$(INSTALL) --reinstall-package stream-logit-scorer ./scorers/python
	@touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[$*]'
	@touch $@
