from tests.services.conftest import kafka, redis

__all__ = ["kafka", "redis"]
