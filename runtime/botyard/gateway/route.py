"""Keeps one channel of one bot running, for as long as this gateway holds its lease."""

import asyncio
import logging
import time
from contextlib import suppress

from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.errors import describe
from botyard.gateway.channel import Misconfigured, Plugin
from botyard.gateway.delivery import Delivery
from botyard.gateway.host import ChannelHost
from botyard.gateway.tasks import backoff, stop
from botyard.gateway.tenure import Tenure
from botyard.store.store import Store

log = logging.getLogger(__name__)

# Discord resets a token that logs in 1,000 times in a day: one login in 87 s.
_LONGEST_BACKOFF = 120
_MISCONFIGURED_SECONDS = 300
_SETTLED_SECONDS = 900
_GOODBYE_SECONDS = 1


class Route:
    def __init__(self, project: Project, store: Store, bot: Bot, name: str, plugin: Plugin) -> None:
        self._project, self._store, self._bot, self._name = project, store, bot, name
        self._plugin = plugin

    async def run(self, seat: str) -> None:
        first = True
        while True:
            tenure = Tenure(self._store, self._bot.name, self._name)
            try:
                await tenure.win(seat, succeed=first)
                await self._hold(tenure)
            except Exception:
                log.exception("%s failed", tenure.lease.route)
                await asyncio.sleep(1)
            finally:
                await self._leave(tenure)
            first = False

    async def _hold(self, tenure: Tenure) -> None:
        host = ChannelHost(self._project, self._store, self._bot, self._name, self._plugin, tenure)
        keeping = asyncio.create_task(tenure.keep())
        working = asyncio.create_task(self._reconnect(host, tenure))
        try:
            ended, _ = await asyncio.wait([keeping, working], return_when=asyncio.FIRST_COMPLETED)
            ended.pop().result()
            log.warning("%s: another gateway has taken over", tenure.lease.route)
        finally:
            try:
                await stop(working)
            finally:
                await stop(keeping)

    async def _leave(self, tenure: Tenure) -> None:
        with suppress(Exception):  # the lease runs out by itself
            async with asyncio.timeout(_GOODBYE_SECONDS):
                if tenure.certain:
                    await self._store.status.retire(self._bot.name, self._name)
                await tenure.lease.release()

    async def _reconnect(self, host: ChannelHost, tenure: Tenure) -> None:
        await self._store.status.retire(self._bot.name, self._name)  # a dead holder's last word
        failures = 0
        while True:
            await tenure.confirm()
            began = time.monotonic()
            try:
                await self._connect(host, tenure)
            except Exception as error:
                failures = 1 if time.monotonic() - began > _SETTLED_SECONDS else failures + 1
                log.debug("%s failed", tenure.lease.route, exc_info=True)
                await host.unhealthy(describe(error))
                hopeless = ExceptionGroup("", [error]).subgroup(Misconfigured)
                await asyncio.sleep(
                    _MISCONFIGURED_SECONDS if hopeless else backoff(failures, _LONGEST_BACKOFF)
                )

    async def _connect(self, host: ChannelHost, tenure: Tenure) -> None:
        """Ends only by raising."""
        assert self._plugin.open
        channel, ready = self._plugin.open(host), asyncio.Event()
        delivery = Delivery(host, self._name, channel, tenure)
        receiving = asyncio.create_task(channel.run(ready.set))
        sending = asyncio.create_task(delivery.run(ready))
        try:
            ended, _ = await asyncio.wait([receiving, sending], return_when=asyncio.FIRST_COMPLETED)
            first = ended.pop()
            raise (not first.cancelled() and first.exception()) or ConnectionError("it has closed")
        finally:
            try:
                await stop(sending)  # first, since its last sends need the channel
            finally:
                await stop(receiving)
