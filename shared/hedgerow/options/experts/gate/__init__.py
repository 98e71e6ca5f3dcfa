"""A mixture of the smile's and the prints' advice, with weights that depend on the situation."""

from hedgerow.options.experts.gate.family import Gate

__all__ = ["Gate"]
