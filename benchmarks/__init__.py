"""Benchmarks, each run as `python -m benchmarks.NAME` on an otherwise idle machine."""

from benchmarks import timing as timing
