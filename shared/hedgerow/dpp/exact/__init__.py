"""Exact inference, for problems that come down to a finite table of outcomes."""
