"""Logs as one JSON object a line, on standard error."""

import logging
from datetime import UTC, datetime

import msgspec


class Logger(logging.LoggerAdapter):
    """Adds the topic and the partition to each line."""

    def __init__(self, logger: logging.Logger, topic: str, partition: int) -> None:
        super().__init__(logger, {"place": {"topic": topic, "partition": partition}})


class _JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "place", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line).decode()


def start_logging(service: str) -> None:
    """Libraries log warnings only: below that they print requests, with their credentials."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter(service))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("hedgerow_services.runtime.driver").setLevel(logging.WARNING)
    logging.getLogger("hedgerow_services").setLevel(logging.INFO)
