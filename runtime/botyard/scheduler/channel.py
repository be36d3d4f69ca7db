"""The gateway's channel for jobs: it watches the clock, and asks `Scheduler` to act."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence

from botyard import clock
from botyard.gateway.channel import Host, Pace
from botyard.messages import Chat, Outgoing
from botyard.scheduler.scheduler import Scheduler
from botyard.store.redis.keys import wake_topic
from botyard.tasks import rest

_POLL_SECONDS = 30
"""How often the store is checked while nothing is due and nothing changes."""


class CronChannel:
    """Starts jobs when they are due. Its outbox tells it how runs and deliveries ended."""

    pace = Pace()

    def __init__(self, host: Host, clock: Callable[[], float] = clock.now) -> None:
        self._host, self._clock = host, clock
        self._scheduler = Scheduler(host.store, clock)

    async def run(self, ready: Callable[[], None]) -> None:
        host, woken = self._host, asyncio.Event()
        synced, next_poll, due = None, 0.0, math.inf
        with host.store.signals.listen(wake_topic(host.bot.name), lambda _: woken.set()):
            ready()
            recorded = set(clock.steady.jumps)
            await self._compare_with_last_start()
            while True:
                now = self._clock()  # Reading the clock is what notices a jump.
                jumps = list(clock.steady.jumps)
                for jump in (one for one in jumps if one not in recorded):
                    await self._follow(jump)
                    woken.set()
                recorded = set(jumps)
                if host.bot is not synced or time.monotonic() >= next_poll:
                    synced, next_poll = host.bot, time.monotonic() + _POLL_SECONDS
                    await self._scheduler.sync_jobs(synced)
                    await host.healthy(3 * _POLL_SECONDS)
                    woken.set()
                if woken.is_set() or now >= due:
                    woken.clear()
                    due = await self._scheduler.tick(host.bot) or math.inf
                # Sleep a second at most, since bot.toml or the machine's clock may change.
                await rest(woken, min(1, max(0.002, due - self._clock())))

    async def _compare_with_last_start(self) -> None:
        """Notices a clock that went back while no scheduler ran, without reading any reminder."""
        if float(await self._host.recall("clock") or 0) > self._clock():
            await self._scheduler.rewind_reminders(self._host.bot)
        await self._host.keep("clock", str(self._clock()))

    async def _follow(self, jump: clock.Jump) -> None:
        bot, scheduler = self._host.bot, self._scheduler
        if jump.undone_after is None:
            await scheduler.tick(bot, why_missed=str(jump))
            await scheduler.sync_jobs(bot)
            await scheduler.rewind_reminders(bot)
            await self._host.keep("clock", str(self._clock()))
        await scheduler.record_jump(bot, jump)

    def split(self, message: Outgoing) -> Sequence[Outgoing]:
        return [message]

    async def send(self, chat: Chat, part: Outgoing, key: str, replacing: str | None) -> None:
        if part.kind == "ended":
            await self._scheduler.refresh(self._host.bot, chat.id)
        elif part.kind in ("delivered", "undelivered"):
            await self._scheduler.confirm(self._host.bot, part)
