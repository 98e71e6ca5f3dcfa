"""What a partition's state was made under. Every commit and every checkpoint records it."""

from typing import Self

import msgspec

from hedgerow.domains import DOMAINS
from hedgerow.errors import InputError
from hedgerow.settings import Settings
from hedgerow_services.runtime.broker.admin import admin
from hedgerow_services.runtime.broker.truncation import Fingerprint
from hedgerow_services.runtime.config import Config, describe_settings

AFRESH = "or forget all that was learned with `hedgerow reset`"


Budgets = tuple[tuple[int, int], ...]
"""How many streams the partition could hold from each offset on. Recomputing keeps to these."""


class Provenance(msgspec.Struct, frozen=True, omit_defaults=True):
    partitions: int
    first: int | None = None
    """The offset from which the state can be rebuilt; none if it came from another log."""
    settings: Settings | None = None
    """The services' defaults, once a live stream has been learned with them."""
    last: Fingerprint | None = None
    """Of the latest record that was read."""
    budgets: Budgets = ()

    @classmethod
    def from_note(cls, note: str) -> Self | None:
        """None for an offset that someone else's tool committed."""
        try:
            # confluent-kafka ends each note with a null.
            return msgspec.json.decode(note.rstrip("\0"), type=cls)
        except msgspec.DecodeError:
            return None

    def note(self) -> str:
        return msgspec.json.encode(self).decode()

    def check(self, topic: str, partitions: int, defaults: Settings) -> None:
        if self.partitions != partitions:
            raise InputError(
                f"the partition count of {topic} has changed from {self.partitions} to "
                f"{partitions}, so a stream could be learned in two partitions; move the streams "
                f"with `hedgerow snapshot` and `hedgerow restore --accept-gap`, {AFRESH}"
            )
        if self.settings not in (None, defaults):
            assert self.settings
            raise InputError(
                f"the state for {topic} was made with {describe_settings(self.settings)}, not "
                f"{describe_settings(defaults)}; start with those settings, {AFRESH}"
            )


def check_agreement(config: Config, service: str) -> None:
    """Refuse settings other than those that a forecasting service has learned or is running with.

    What one service wrote under other settings would stop the next. A replica asks this once it
    is in its group, so of two that start together at least one sees the other.
    """
    peers = {host for domain in DOMAINS.values() if domain.replayable for host in domain.hosts}
    if service not in peers:
        return
    groups, ours = [config.topic(peer) for peer in sorted(peers)], config.settings()
    with admin(config) as client:
        offsets, described = client.list_group_offsets(groups), client.describe_groups(groups)
    for group in groups:
        for place, committed in offsets[group].items():
            if noted := Provenance.from_note(committed.metadata or ""):
                noted.check(place.topic, noted.partitions, ours)
    for group in groups:
        for member in described[group]["members"]:
            theirs = member["client_id"].partition(" ")[2]
            if theirs and theirs != describe_settings(ours):
                raise InputError(
                    f"{group} runs with {theirs}, not {describe_settings(ours)}; "
                    "give every service the same settings"
                )
