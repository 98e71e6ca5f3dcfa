"""What a partition's state was made under. Every commit and every checkpoint records it."""

from typing import Self

import msgspec

from hedgerow.errors import InputError
from hedgerow.settings import Settings
from hedgerow_services.runtime.hosting.admission import describe

AFRESH = "or forget all that was learned with `hedgerow reset`"


class Provenance(msgspec.Struct, frozen=True, omit_defaults=True):
    partitions: int
    first: int | None = None
    """The offset from which the state can be rebuilt; none if it came from another log."""
    settings: Settings | None = None
    """The services' defaults, once a live stream has been learned with them."""

    @classmethod
    def from_note(cls, note: str) -> Self | None:
        """None for an offset that someone else's tool committed."""
        try:
            return msgspec.json.decode(note, type=cls)
        except msgspec.DecodeError:
            return None

    def note(self) -> str:
        return msgspec.json.encode(self).decode()

    def check(self, topic: str, partitions: int, defaults: Settings) -> None:
        if self.partitions != partitions:
            raise InputError(
                f"the partition count of {topic} has changed from {self.partitions} to "
                f"{partitions}, so a stream could be learned in two partitions; move to new "
                f"topics with HEDGEROW_PREFIX, {AFRESH}"
            )
        if self.settings not in (None, defaults):
            assert self.settings
            raise InputError(
                f"the state for {topic} was made with {describe(self.settings)}, not "
                f"{describe(defaults)}; start with those settings, {AFRESH}"
            )
