"""The name under which earlier releases documented `hedgerow.files`."""

from hedgerow.files import Log, read_log, write_table

__all__ = ["Log", "read_log", "write_table"]
