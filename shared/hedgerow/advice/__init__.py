"""Merging the forecasts of a user's own experts."""
