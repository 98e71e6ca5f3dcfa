"""Families of exam experts, one to a module."""
