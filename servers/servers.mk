.PHONY: servers checkers check-image up down

servers:
	sh servers/fetch.sh

checkers:
	sh servers/fetch.sh checkers

test: checkers

check-image: install .venv/tools-installed servers checkers
	$(BIN)/pytest tests/deployment/check_image.py

up: install servers .venv/kernels-compiled
	$(BIN)/python -m servers.stack up

down:
	$(BIN)/python -m servers.stack down

# Otherwise each service would stall on its first event.
.venv/kernels-compiled: $(SOURCES) | .venv/installed
	@echo "Compiling the kernels, once."
	$(BIN)/python building/exercise.py
	@touch $@
