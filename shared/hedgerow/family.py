"""All that it takes to write a compiled family of experts."""

from hedgerow.engine.family import Family
from hedgerow.engine.native import bind
from hedgerow.engine.panels import last_panel, panel
from hedgerow.engine.record import members
from hedgerow.engine.state import number_key, pair, read, reserve, write

__all__ = [
    "Family",
    "bind",
    "last_panel",
    "members",
    "number_key",
    "pair",
    "panel",
    "read",
    "reserve",
    "write",
]
