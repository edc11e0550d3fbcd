# Each target sets up all that it needs. A uv on PATH is used; otherwise one is installed in .tools/.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --locked
# Tests start hundreds of Python processes, which would each compile every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint bench soak setup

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
