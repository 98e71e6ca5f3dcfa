.PHONY: servers up down

servers:
	sh servers/fetch.sh

up: install servers
	$(BIN)/python -m servers.stack up

down:
	$(BIN)/python -m servers.stack down
