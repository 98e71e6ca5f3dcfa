"""Merging the advice of sleeping experts, with a bound on the regret."""
