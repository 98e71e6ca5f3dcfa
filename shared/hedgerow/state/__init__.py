"""What stages remember, kept in tables that kernels update and checkpoints copy by the page."""

from hedgerow.state.keys import combine, number_keys, text_keys
from hedgerow.state.store import Store
from hedgerow.state.table import BLANK, Table

__all__ = ["BLANK", "Store", "Table", "combine", "number_keys", "text_keys"]
