"""Cron as a channel: the clock is its input, and its outbox tells it how its runs have fared."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence

from botyard.chat import Chat, Outgoing
from botyard.gateway.channel import Host, Pace
from botyard.gateway.tasks import rest
from botyard.store.schedules import wake_topic
from botyard_channels.cron.scheduler import Scheduler

_ROUND = 30
"""Seconds between two looks at the store while nothing is due and nothing changes."""


class CronChannel:
    pace = Pace()

    def __init__(self, host: Host, clock: Callable[[], float] = time.time) -> None:
        self._host, self._clock = host, clock
        self._scheduler = Scheduler(host.store, clock)

    async def run(self, ready: Callable[[], None]) -> None:
        host, woken = self._host, asyncio.Event()
        adopted, next_round, due = None, 0.0, math.inf
        with host.store.signals.listen(wake_topic(host.bot.name), lambda _: woken.set()):
            ready()
            while True:
                if host.bot is not adopted or time.monotonic() >= next_round:
                    adopted, next_round = host.bot, time.monotonic() + _ROUND
                    await self._scheduler.adopt(adopted)
                    await host.healthy(3 * _ROUND)
                    woken.set()
                if woken.is_set() or self._clock() >= due:
                    woken.clear()
                    due = await self._scheduler.tick(host.bot) or math.inf
                # Never longer than a second: the definition or the machine's clock may change.
                await rest(woken, min(1, max(0.002, due - self._clock())))

    def split(self, message: Outgoing) -> Sequence[Outgoing]:
        return [message]

    async def send(self, chat: Chat, part: Outgoing, key: str, replacing: str | None) -> None:
        if part.kind == "ended":
            await self._scheduler.settle(self._host.bot, chat.id)
        elif part.kind in ("delivered", "undelivered"):
            await self._scheduler.confirm(self._host.bot, part)
