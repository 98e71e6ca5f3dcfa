"""Turning the records of one partition into the records that follow from them. No I/O."""
