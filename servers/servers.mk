.PHONY: servers checkers up down

servers:
	sh servers/fetch.sh

checkers:
	sh servers/fetch.sh checkers

test: checkers

up: install servers
	$(BIN)/python -m servers.stack up

down:
	$(BIN)/python -m servers.stack down
