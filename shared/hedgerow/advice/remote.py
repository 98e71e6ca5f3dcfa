"""`Aggregator`'s own methods, through a gateway."""

from collections.abc import Iterable, Mapping
from typing import Any

from hedgerow.client import Json, Remote


class RemoteAdvice(Remote):
    """The first argument is the advice, by name or in a list; or else a whole event."""

    def explain(self, advice: Any = None, /, **fields: Any) -> Json:
        return super().explain(_as_event(advice, fields), **fields)

    def learn(self, advice: Any = None, /, outcome: Any = None, **fields: Any) -> float | None:
        """With a `target` and no advice, it settles the forecast that `predict` issued for it."""
        fields |= {} if outcome is None else {"outcome": outcome}
        return super().learn(_as_event(advice, fields), **fields)

    def _encoded(self, event: Mapping[str, Any], needs_id: bool) -> bytes:
        advice = event.get("advice")
        if isinstance(advice, Iterable) and not isinstance(advice, str | dict):
            event = {**event, "advice": _by_name(advice)}
        return super()._encoded(event, needs_id)


def _by_name(advice: Any) -> dict[Any, Any]:
    return dict(advice.items() if hasattr(advice, "items") else enumerate(advice))


def _as_event(first: Any, fields: Mapping[str, Any]) -> Mapping[str, Any] | None:
    if first is None or "advice" in fields or "expert" in fields:
        return first
    given = _by_name(first)
    return given if _is_event(given) else {"advice": given}


def _is_event(given: dict[Any, Any]) -> bool:
    return "advice" in given or "outcome" in given or hasattr(given.get("expert"), "__len__")
