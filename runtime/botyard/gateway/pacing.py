"""Keeps sends within a platform's limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

BURST = 3


class Window:
    """At most `count` requests reach the platform in any `seconds`. Zero seconds is no limit.

    A request may arrive at any time until it returns, so its turn counts from then; but from
    `patience` seconds on at the latest, so that requests that hang hold up no others.
    """

    def __init__(self, count: int, seconds: float, patience: float) -> None:
        self.seconds, self._count, self._patience = seconds, count, patience
        self._turns = asyncio.Semaphore(count)
        self._used = 0

    @classmethod
    def per_second(cls, rate: float) -> "Window":
        count = max(1, int(rate))
        return cls(count, count / rate if rate else 0, patience=3)

    @classmethod
    def with_gap(cls, gap: float) -> "Window":
        return cls(BURST, BURST * gap, patience=600)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Waits for a turn, in the order of asking."""
        if not self.seconds:
            yield
            return
        await self._turns.acquire()
        self._used += 1
        loop = asyncio.get_running_loop()
        latest = loop.time() + self._patience
        release = loop.call_at(latest + self.seconds, self._release)
        try:
            yield
        finally:
            if loop.time() < latest:
                release.cancel()
                loop.call_later(self.seconds, self._release)

    @property
    def spare(self) -> bool:
        """Whether a turn can be taken now and still leave a third of the turns to answers."""
        free = not self._turns.locked() and self._used + 1 <= self._count * 2 / 3
        return free or not self.seconds

    def _release(self) -> None:
        self._used -= 1
        self._turns.release()
