PYTHON ?= python3
# mitmproxy, and so --https and the benchmarks, need Python 3.12 or newer.
NEWER_PYTHON ?= python3.12

BIN := .venv/bin
NEWER := .venv-https/bin
PEERS := bench/.peers
SECONDS ?= 60
PYTEST := pytest -q -n auto --maxprocesses 8$(if $(JUNIT), --junitxml "$(JUNIT)")

.PHONY: demo quick test snapshots lint test-https bench stress fuzz

demo: .venv/.demo
	@echo "== An app replays its model, its HTTPS API and three MCP servers, with all of them gone"
	$(BIN)/retape replay cassettes/trip.tape --strict -- $(BIN)/python examples/trip/app.py
	@echo
	@echo "== One broken connection makes this agent refund twice, and retape catches it (exit 1)"
	$(BIN)/retape sweep cassettes/refund.tape --fault disconnect@after-tool \
	  -- $(BIN)/python examples/refund_agent.py; test $$? = 1

# tests/support/quick.py has the rules that choose these tests.
quick: .venv/.dev
	$(BIN)/$(PYTEST) --quick --dist worksteal

test: .venv/.dev
	$(BIN)/$(PYTEST) -rfEs

# Writes tests/e2e/snapshots/ anew. Review its diff: each changed line is a change for users.
snapshots: .venv/.dev
	rm -f tests/e2e/snapshots/*.txt
	UPDATE_SNAPSHOTS=1 $(BIN)/$(PYTEST) -rfEs tests/e2e/test_snapshots.py

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright
	$(BIN)/lint-imports

test-https: .venv-https/.dev
	$(NEWER)/pyright --project .ci/pyright-https.json
	$(NEWER)/$(PYTEST) -rfEs tests/proxy/test_https*.py

# Also needs wrk and npm.
bench: .venv-https/.dev $(PEERS)/.installed
	$(NEWER)/python bench/run.py $(ONLY)

stress: .venv/.dev
	FULL_STRESS=1 $(BIN)/pytest -q -s tests/e2e/test_stress.py

fuzz: .venv/.dev
	$(BIN)/pip install -q atheris
	for target in sse_parser adapters importers fault_specs; do \
	  $(BIN)/python tests/support/fuzz.py $$target -max_total_time=$(SECONDS) -timeout=10 || exit 1; \
	done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# What an MCP client says of itself is in its requests, so the demo needs the one that recorded it.
.venv/.demo: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e . openai 'mcp==2.4.*'
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev]'
	@touch $@

.venv-https/.dev: pyproject.toml
	$(NEWER_PYTHON) -m venv .venv-https
	$(NEWER)/pip install -q -e '.[dev,https]'
	@touch $@

$(PEERS)/.installed: | .venv-https/.dev
	npm install --silent --no-package-lock --prefix $(PEERS) @copilotkit/aimock
	$(NEWER)/pip install -q --no-deps --upgrade --target $(PEERS)/python cassetter
	@touch $@
