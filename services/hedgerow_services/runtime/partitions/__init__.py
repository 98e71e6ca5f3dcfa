"""Owning a partition: recovery, commits and checkpoints."""
