"""The HTTP gateway, for callers without Kafka. It holds no model."""

from hedgerow_services.gateway.app import main

__all__ = ["main"]
