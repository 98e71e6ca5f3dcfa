"""What stages remember, kept in tables that kernels update and checkpoints copy by the page."""

from hedgerow.engine.state.index import BLANK, read, reserve, write
from hedgerow.engine.state.keys import combine, number_key, pair, text_keys
from hedgerow.engine.state.store import Store
from hedgerow.engine.state.table import Table

__all__ = [
    "BLANK",
    "Store",
    "Table",
    "combine",
    "number_key",
    "pair",
    "read",
    "reserve",
    "text_keys",
    "write",
]
