PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find shared -name '*.py')

.PHONY: demo test install lock benchmarks browser site

demo: install
	@mkdir -p demo
	@echo "The trades and answers of this demo are simulated."
	$(BIN)/hedgerow simulate trades --events 20000 --out demo/simulated-trades.csv
	$(BIN)/hedgerow replay demo/simulated-trades.csv --report demo/trades.html
	$(BIN)/hedgerow simulate answers --events 100000 --out demo/simulated-answers.csv
	$(BIN)/hedgerow replay demo/simulated-answers.csv --report demo/answers.html
	@echo "The quotes are Table 1 of Benavoli's paper, which gives no forward."
	$(BIN)/hedgerow dpp shared/hedgerow/samples/table1.csv --ask "P(S > 2540)" --report demo/table1.html
	@printf '\nReports:\n'; printf '  %s\n' "$(CURDIR)"/demo/trades.html "$(CURDIR)"/demo/answers.html "$(CURDIR)"/demo/table1.html

test: install .venv/tools-installed servers browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

benchmarks: install .venv/tools-installed servers
	$(BIN)/python -m benchmarks

site: .venv/tools-installed
	$(BIN)/mkdocs build

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[services,stack]"
	@touch $@

.venv/tools-installed: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[services,stack,dev,benchmarks]"
	@touch $@

# The reports are tested in a real browser.
browser:
	@{ command -v chromium || command -v chromium-browser; } >/dev/null || { apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium; } || \
		{ echo "install Chromium, and put it on PATH" >&2; exit 1; }

# Pins whatever is installed now.
lock:
	$(BIN)/pip freeze --exclude-editable > requirements.lock

include servers/servers.mk
