"""Families of experts on the next trade's volatility."""
