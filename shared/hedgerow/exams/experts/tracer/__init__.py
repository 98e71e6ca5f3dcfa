"""A knowledge tracer that needs no training run: a Bayesian regression, and a network on top."""

from hedgerow.exams.experts.tracer.family import Tracer

__all__ = ["Tracer"]
