"""Keeping a partition's checkpoint up to date, beside the work and never in its way."""

import asyncio
import time
from collections.abc import Callable

import redis

from hedgerow_services.runtime import metrics
from hedgerow_services.runtime.logs import Logger
from hedgerow_services.runtime.partitions.checkpoints import Header, Slot
from hedgerow_services.runtime.partitions.position import Position


class Checkpointer:
    """`busy` is held during a commit. `settled` gives the state only if it is all committed."""

    def __init__(
        self,
        slot: Slot,
        busy: asyncio.Lock,
        settled: Callable[[], Position | None],
        source: str,
        log: Logger,
    ) -> None:
        self._slot, self._busy, self._settled = slot, busy, settled
        self._source, self._log = source, log
        self._current_at = time.monotonic()
        self._saving = asyncio.Lock()

    @property
    def age(self) -> float:
        """Seconds since Redis was last known to hold all that was committed."""
        return time.monotonic() - self._current_at

    async def run(self, every: float, turn: asyncio.Lock) -> None:
        while True:
            await asyncio.sleep(every)
            async with turn:
                await self.save()

    async def save(self, last: bool = False) -> None:
        """With `last`, no commit follows."""
        async with self._saving:
            try:
                await self._save(last)
            except redis.RedisError as error:
                self._log.warning("no checkpoint: %s", error)

    async def _save(self, last: bool) -> None:
        stored = await asyncio.to_thread(self._slot.header)
        await self._busy.acquire()
        if not last:
            # Nothing else runs before the next await, by which time the parts are copied.
            self._busy.release()
        position, now = self._settled(), time.monotonic()
        if position is None or (stored and stored.offset > position.offset):
            return
        if stored and stored.offset == position.offset:
            self._current_at = now
            return

        store = position.processor.store
        header = Header(position.topic_id, position.offset, position.terms())
        follows, position.saved = position.saved, None
        if stored and stored == follows and store.knows_changes:
            parts = store.changes()
            written = await asyncio.to_thread(self._slot.update, stored, header, parts)
        else:
            parts = store.snapshot()
            written = await asyncio.to_thread(self._slot.replace, header, parts)
        if written:
            position.saved, self._current_at = header, now
            metrics.CHECKPOINT_BYTES.labels(self._source).inc(sum(map(len, parts.values())))
