# Every target sets up what it needs, given Python 3.11 or newer. PYTHON=... chooses the interpreter.
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
# Tests start hundreds of processes, and each would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install demo test fast chaos bench lint format docs check-deploy

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1|/p' Makefile | awk -F'|' '{printf "%-18s%s\n", $$1, $$2}'

install: $(INSTALLED) ## Install freshrec and its tools in .venv

$(INSTALLED): pyproject.toml constraints.txt package-lock.json
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer is needed; name one with PYTHON=..." >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: $(INSTALLED) ## Watch a list change as its user rates; FILE=ratings.csv uses your own data
	$(BIN)/freshrec demo $(if $(FILE),"$(FILE)")

test: lint ## Run every check and every test, with real Kafka and Redis
	$(PYTEST)

fast: $(INSTALLED) ## Run the tests that need no services
	$(PYTEST) -m 'not services'

chaos: $(INSTALLED) ## Run workers through dozens of faults on real ratings; DATA=... names the data folder
	$(BIN)/python -m tests.chaos $(if $(DATA),--data "$(DATA)")

bench: $(INSTALLED) ## Measure beside the peers and rewrite docs/benchmarks.md; PARTS=... runs only some
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --requirement benchmarks/requirements.txt
	$(BIN)/python -m benchmarks $(PARTS) $(if $(DATA),--data "$(DATA)")

lint: $(INSTALLED) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.browser

format: $(INSTALLED) ## Format the code
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .
	$(BIN)/python -m tests.browser format

docs: $(INSTALLED) ## Write docs/settings.md from the settings' definitions
	$(BIN)/freshrec settings --manual > .venv/settings.md
	mv .venv/settings.md docs/settings.md

check-deploy: $(INSTALLED) ## Check deploy/ and the Compose file, with a real Prometheus
	$(BIN)/python -m pip install --quiet kubernetes-validate==1.37.0
	$(BIN)/pytest tests/deploy/check_*.py
