"""Empties one route's outboxes, each chat in a lane of its own."""

import asyncio
import logging
from typing import Any

from botyard.chat import Live
from botyard.errors import describe
from botyard.gateway.channel import Channel, Host, Previews
from botyard.gateway.lane import Lane
from botyard.gateway.pacing import Window
from botyard.gateway.tasks import stop
from botyard.gateway.tenure import Tenure
from botyard.store.codec import decode
from botyard.store.outbox import chats_with_mail, mail_topic
from botyard.store.post import live_topic
from botyard.store.routes import RouteLost

log = logging.getLogger(__name__)

DRAIN_SECONDS = 2.5


class Delivery:
    def __init__(self, host: Host, name: str, channel: Channel[Any], tenure: Tenure) -> None:
        self._host, self._name, self._channel, self._tenure = host, name, channel, tenure
        self._window = Window.per_second(channel.pace.per_second)
        self._lanes: dict[str, tuple[Lane, asyncio.Task[None]]] = {}
        self._missed = asyncio.Event()
        self._shows = isinstance(channel, Previews)

    async def run(self, ready: asyncio.Event) -> None:
        """When cancelled, it lets the sends in flight end, so that none is repeated."""
        store, route = self._host.store, self._tenure.lease.route
        await ready.wait()
        try:
            with (
                store.signals.listen(mail_topic(route), self._on_mail),
                store.signals.listen(live_topic(self._host.bot.name, self._name), self._on_live),
            ):
                while True:
                    self._missed.clear()
                    for chat in await chats_with_mail(store.connection, route):
                        self._lane(chat).notify()
                    await self._missed.wait()
        finally:
            await self._drain()

    def _on_mail(self, chat: str | None) -> None:
        if chat is None:
            self._missed.set()
        else:
            self._lane(chat).notify()

    def _on_live(self, text: str | None) -> None:
        if text and self._shows:
            live = decode(Live, text)
            self._lane(live.chat.id).show(live)

    def _lane(self, chat: str) -> Lane:
        if chat not in self._lanes:
            lane = Lane(self._host, self._channel, self._tenure, self._window, chat)
            self._lanes[chat] = lane, asyncio.create_task(self._serve(chat, lane))
        return self._lanes[chat][0]

    async def _serve(self, chat: str, lane: Lane) -> None:
        try:
            while True:
                try:
                    return await lane.run()
                except RouteLost:
                    return None
                except Exception as error:
                    log.exception("%s:%s: %s", self._tenure.lease.route, chat, describe(error))
                await asyncio.sleep(30)
                lane.notify()
        finally:
            del self._lanes[chat]

    async def _drain(self) -> None:
        tasks = [task for _, task in self._lanes.values()]
        for lane, task in self._lanes.values():
            lane.closing = True
            if not lane.in_flight:
                task.cancel()
        try:
            if tasks:
                await asyncio.wait(tasks, timeout=DRAIN_SECONDS)
        finally:
            await stop(*tasks)
