"""Experts that forecast whether a student answers correctly."""
