"""Keeps sends within a platform's limits."""

import asyncio
import time
from collections import deque

BURST = 3


class Window:
    """At most `count` sends in any `seconds`. Zero seconds is no limit."""

    def __init__(self, count: int, seconds: float) -> None:
        self.seconds = seconds * 1.05  # requests do not arrive as evenly as they leave
        self._count = count
        self._turns: deque[float] = deque(maxlen=count)

    @classmethod
    def per_second(cls, rate: float) -> "Window":
        count = max(1, int(rate))
        return cls(count, count / rate if rate else 0)

    @classmethod
    def with_gap(cls, gap: float) -> "Window":
        return cls(BURST, BURST * gap)

    async def wait(self) -> None:
        """Takes the next turn, in the order of asking."""
        if not self.seconds:
            return
        now = time.monotonic()
        turn = max(now, self._turns[0] + self.seconds) if len(self._turns) == self._count else now
        self._turns.append(turn)
        if turn > now:
            await asyncio.sleep(turn - now)

    @property
    def spare(self) -> bool:
        """Whether a turn can be taken now and still leave a third of the turns to answers."""
        since = time.monotonic() - self.seconds
        used = sum(turn > since for turn in self._turns)
        return not self.seconds or used + 1 <= self._count * 2 / 3
