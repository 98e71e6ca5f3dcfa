"""Files and frames: reading them as events, and writing tables of results."""

from hedgerow.files.log import Log, read_log
from hedgerow.files.writing import check_table_path, write_table

__all__ = ["Log", "check_table_path", "read_log", "write_table"]
