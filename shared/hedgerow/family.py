"""What a family of experts is, and the advice that it gives on a batch."""

from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

Events = TypeVar("Events", contravariant=True)


class Panels(NamedTuple):
    """A family's advice. A panel is the family's members for one scope, such as one student.

    Event i consults panels `starts[i]:starts[i + 1]`, each at most once.
    """

    starts: np.ndarray
    keys: np.ndarray
    """Each panel's scope, as a key that is different in every stream."""
    advice: np.ndarray
    """Panels by members. NaN is asleep."""
    scope: Mapping[str, np.ndarray | pa.Array] = {}
    """Per panel, the parts of its name that are not columns of the event."""
    context: Mapping[str, np.ndarray] = {}
    """Per event, by-products for later families. `spread` is the expected size of the error."""

    @classmethod
    def one_each(cls, keys: np.ndarray, advice: np.ndarray, **context: np.ndarray) -> "Panels":
        """One panel per event."""
        members = advice if advice.ndim == 2 else advice[:, None]
        return cls(np.arange(len(keys) + 1), keys, members, {}, context)


class Family(Generic[Events]):
    """Experts that share a method. An expert's name is the family's, its scope and its member."""

    name: str
    members: tuple[str, ...] = ("",)
    priors: float | tuple[float, ...] = 1.0
    """Each member's weight on joining. Only ratios within a pool matter."""
    scope: tuple[str, ...] = ()
    """What names a panel: columns of the event, or entries of `Panels.scope`."""
    owned: bool = False
    """Whether a panel goes when the event's book expires or its student is forgotten."""

    def advise(self, events: Events, earlier: Mapping[str, Panels]) -> Panels:
        """Advise on each event in turn, and then learn its outcome unless it is an ask.

        `earlier` has the advice of the families before this one in the pool.
        """
        raise NotImplementedError
