"""Seeded, made-up logs for demonstrations, tests and benchmarks."""

from hedgerow.simulation.classroom import Classroom, simulate_answers
from hedgerow.simulation.market import Market, simulate_trades

__all__ = ["Classroom", "Market", "simulate_answers", "simulate_trades"]
