"""Online forecasts with a regret guarantee, and exact probability bounds from quotes."""

import importlib
from typing import TYPE_CHECKING, Any

from hedgerow.errors import InputError
from hedgerow.expert import Expert

if TYPE_CHECKING:
    from hedgerow import dpp
    from hedgerow.aggregation.dense import aggregate
    from hedgerow.aggregation.online import Aggregator
    from hedgerow.forecasters import ExamForecaster, VolForecaster
    from hedgerow.options.implied import implied_vol
    from hedgerow.replaying import replay

# Imported on first use, because numba and cvxpy take most of a second to load.
_HOMES = {
    "Aggregator": "aggregation.online",
    "ExamForecaster": "forecasters",
    "VolForecaster": "forecasters",
    "aggregate": "aggregation.dense",
    "implied_vol": "options.implied",
    "replay": "replaying",
}

__all__ = [
    "Aggregator",
    "ExamForecaster",
    "Expert",
    "InputError",
    "VolForecaster",
    "aggregate",
    "dpp",
    "implied_vol",
    "replay",
]


def __getattr__(name: str) -> Any:
    if name == "dpp":
        return importlib.import_module("hedgerow.dpp")
    if name not in _HOMES:
        raise AttributeError(f"module 'hedgerow' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"hedgerow.{_HOMES[name]}"), name)
    return globals()[name]
