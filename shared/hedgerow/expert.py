"""A user's own expert, in plain Python, to join a preset's pool."""

from typing import Any


class Expert:
    """Sees one event at a time, as a dict without the outcome.

    A trade has `id`, `time`, `underlying`, `expiry`, `strike`, `type`, `years` and `forward`. An
    answer has `id`, `time`, `course`, `student`, `question` and `tags`. Both have `extra`, with
    whatever further fields their sender put there.
    """

    name: str
    prior: float = 0.01
    """Its weight on joining, as a multiple of the preset's heaviest expert's."""

    def predict(self, event: dict[str, Any]) -> float | None:
        """The advice, or None to sleep. It must change nothing, since asks call it too."""
        raise NotImplementedError

    def learn(self, event: dict[str, Any], outcome: float) -> None:
        """Called after `predict`, unless the event is an ask."""

    def save(self, stream: str) -> bytes:
        """All that it has learned from one stream, which Hedgerow then keeps with its own state.

        An expert that learns needs this and `restore` to run in the services, and for events to be
        cancelled or amended.
        """
        raise NotImplementedError

    def restore(self, stream: str, saved: bytes | None) -> None:
        """Go back to what `save` gave for this stream, or with None to knowing nothing of it."""
        raise NotImplementedError

    def can_be_undone(self) -> bool:
        own = type(self)
        saves = own.save is not Expert.save and own.restore is not Expert.restore
        return saves or own.learn is Expert.learn

    def forget(self, student: str, course: str) -> None:
        """Called when a student is forgotten. Erase all that is held about them."""
