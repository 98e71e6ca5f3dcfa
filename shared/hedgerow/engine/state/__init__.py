"""What stages remember, kept in tables that kernels update and checkpoints copy by the page."""

from hedgerow.engine.state.keys import combine, number_keys, text_keys
from hedgerow.engine.state.store import Store
from hedgerow.engine.state.table import BLANK, Table

__all__ = ["BLANK", "Store", "Table", "combine", "number_keys", "text_keys"]
