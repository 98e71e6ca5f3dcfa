"""Kafka, Redis and Prometheus on loopback, for `make up`, the tests and the benchmarks."""
