# Each target sets up all that it needs. A uv on PATH is used; otherwise one is installed in .tools/.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --locked
# Tests start hundreds of Python processes, which would each compile every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lowest lint bench soak setup

demo: $(UV)
	$(RUN) --no-default-groups toolstash demo

# For use between edits: the unit tests, and the core of the protocol through the handlers.
PROTOCOL := freshness invalidation isolation one_run interleavings exactness idempotency turns stored_formats
quick: $(UV)
	$(RUN) pytest --numprocesses 2 --dist loadfile tests/unit $(PROTOCOL:%=tests/integration/test_%.py) $(ARGS)

# Three workers fill two cores, since tests also wait for servers and timeouts. In the folders' own order
# the long files come first, so that no worker is left with one at the end.
test: $(UV)
	$(RUN) pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# The lowest Python and libraries that both packages allow, on a few tests that between them use every library.
LOWEST := .tools/lowest
LOWEST_TESTS := unit/runners unit/test_agent_files.py unit/test_client.py unit/test_connections.py \
	unit/test_openapi_import.py unit/test_repairs.py unit/test_schemas.py unit/test_signing.py unit/test_yaml_edits.py \
	integration/test_store_requests.py integration/test_stored_formats.py \
	e2e/test_cli_offline.py e2e/test_testing.py infra/test_construct.py
lowest: $(UV)
	$(UV) venv --quiet --clear --python 3.11 $(LOWEST)
	$(UV) pip compile --quiet --python $(LOWEST) --resolution lowest-direct --extra deploy \
		pyproject.toml layers/client/pyproject.toml > $(LOWEST)/requirements.txt
	$(UV) pip install --quiet --python $(LOWEST) --requirements $(LOWEST)/requirements.txt --editable . \
		cfn-lint hypothesis joserfc pytest pytest-timeout time-machine
	$(LOWEST)/bin/pytest $(LOWEST_TESTS:%=tests/%) $(ARGS)

lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

bench: $(UV)
	$(RUN) python -m tests.benchmarks $(ARGS)

soak: $(UV)
	$(RUN) python -m tests.soak $(ARGS)

setup: $(UV)
	$(UV) sync --locked

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
