PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints/dev.txt
# Each worker has a sandbox of its own, and spends most of its time waiting for it.
PARALLEL := -n 3 --dist worksteal
PYTEST := $(BIN)/pytest $(PARALLEL)
# The newest Python for which all pinned dependencies have wheels.
NEWEST_PYTHON ?= 3.14.8
NEWEST_VENV := .venv-$(NEWEST_PYTHON)

.PHONY: help demo test lint test-slow test-newest-python e2e-kind faults storm reconciles matching schemas bench manifests reference picture lock

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-18s %s\n", $$1, $$2}' Makefile

demo: .venv/sandbox ## Tour spec and status on a real API server
	@$(BIN)/foo-operator demo

test: lint ## Lint, types, import borders, unit tests, and e2e on the sandbox
	$(PYTEST) -m 'not slow'

lint: .venv/dev ## Only lint, types and import borders
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: .venv/dev ## The slower tests: faults, upgrades, the examples, the wheel and the oldest kopf
	$(PYTEST) -m slow

# Besides the unit tests, these lean most on asyncio, ssl and kopf's tasks.
NEWEST_PYTHON_TESTS := tests/unit \
	tests/access/test_client.py \
	tests/access/test_operator.py::test_it_passes_an_https_proxy \
	tests/access/test_operator.py::test_sigterm_ends_it_and_a_plugin_that_hangs \
	tests/e2e/foo/plain_kopf/test_connection.py::test_certificates_without_key_identifiers_are_named \
	tests/e2e/library/passes/test_no_failure_is_silent.py \
	tests/e2e/library/process/test_what_we_assume_of_kopf.py \
	tests/e2e/library/faults/test_process.py::test_a_dead_kopf_task_is_restarted \
	tests/kopf/test_handlers.py::test_ready_comes_after_the_last_handler_and_leaves_the_results \
	tests/kopf/test_handlers.py::test_the_next_update_that_succeeds_clears_a_missed_edit \
	tests/kopf/test_handlers.py::test_a_verdict_that_fails_is_reported

test-newest-python: $(NEWEST_VENV)/dev ## The unit tests and a short e2e, on the newest Python
	$(NEWEST_VENV)/bin/pytest $(PARALLEL) $(NEWEST_PYTHON_TESTS)

e2e-kind: .venv/dev ## The e2e suite on kind, with the real image (needs Docker)
	$(BIN)/python -m tests.on_kind

faults: .venv/dev ## Time the recovery from each fault, with default settings
	$(PYTEST) --default-timing tests/e2e/library/faults \
		tests/e2e/foo/test_mutating_webhooks.py tests/e2e/foo/test_errors_of_old_pods.py \
		tests/e2e/conventions/test_trap_3_status_subresource_gets_lost.py

storm: .venv/dev ## A long run of random edits and faults; SEED=n repeats one
	$(BIN)/pytest tests/e2e/library/kills_and_storms/test_storm.py -s --storm-steps $(or $(STEPS),600) --storm-seed $(or $(SEED),random)

reconciles: .venv/dev ## A long run of random reconcile functions, disturbed between their calls; SEED=n is the first
	$(BIN)/pytest tests/generated --generated-seed $(or $(SEED),1) --generated-seeds $(or $(SEEDS),20)

matching: .venv/dev ## A long run of random manifests and edits, judged by the server; SEED=n for another
	$(BIN)/pytest tests/e2e/library/children/test_matching_a_manifest.py -s --matching-rounds 20 --matching-seed $(or $(SEED),1)

schemas: .venv/dev ## A long run of random models and values, judged by the server; SEED=n for another
	$(BIN)/pytest tests/e2e/library/crd_and_rbac/test_random_schemas.py -s --schema-models 60 --schema-seed $(or $(SEED),1)

bench: .venv/bench ## Compare with a bare script, textbook kopf and Go
	$(BIN)/python -m benchmarks.run $(ARGS)

manifests: .venv/dev ## Render deploy/install.yaml from its sources
	$(BIN)/python -m tests.render_install

reference: .venv/dev ## Render docs/reference.md from the docstrings
	$(BIN)/python -m tests.render_reference

picture: .venv/dev ## Draw the README's picture from a real run of the probe
	$(BIN)/python -m tests.render_picture

lock: .venv/dev ## Pin the dependencies afresh
	$(BIN)/uv pip compile -q --upgrade --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --all-extras -o constraints/dev.txt
	$(BIN)/uv pip compile -q --upgrade --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -c constraints/dev.txt -o constraints/runtime.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("$(PYTHON) is older than 3.11. Name a newer one: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv

.venv/sandbox .venv/dev: .venv/%: pyproject.toml constraints/dev.txt | $(BIN)/pip
	$(INSTALL) -e '.[$*]'
	@touch $@

.venv/bench: .venv/dev
	$(INSTALL) -e '.[bench]'
	@touch $@

# conda-forge also has free-threaded builds. The build string chooses the usual one.
FETCH_PYTHON := from specstatus.sandbox import fetch; \
	print(fetch("python-$(NEWEST_PYTHON)", ["python ==$(NEWEST_PYTHON) *_cp$(subst .,,$(basename $(NEWEST_PYTHON)))"]))

$(NEWEST_VENV)/dev: pyproject.toml constraints/dev.txt | .venv/dev
	programs=$$($(BIN)/python -c '$(FETCH_PYTHON)') && \
		$(BIN)/uv venv --quiet --clear --python "$$programs/python" $(NEWEST_VENV)
	$(BIN)/uv pip install --quiet --python $(NEWEST_VENV) --only-binary :all: \
		-c constraints/dev.txt -e '.[dev]'
	@touch $@
