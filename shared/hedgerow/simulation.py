"""Seeded, made-up logs for demonstrations, tests and benchmarks."""

from hedgerow.exams.simulation import Classroom, simulate_answers
from hedgerow.options.simulation import Market, simulate_trades

__all__ = ["Classroom", "Market", "simulate_answers", "simulate_trades"]
