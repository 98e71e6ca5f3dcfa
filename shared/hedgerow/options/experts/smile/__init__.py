"""A Kalman filter on each book's smile, which tunes its own noise and speed."""

from hedgerow.options.experts.smile.filter import Smile

__all__ = ["Smile"]
