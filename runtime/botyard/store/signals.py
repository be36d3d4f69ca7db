"""Publish and subscribe: quick, and allowed to get lost."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from redis.exceptions import ResponseError

from botyard.store.connection import LOST, RETRY_SECONDS, Connection

log = logging.getLogger(__name__)

Listener = Callable[[str | None], None]
"""Gets each message, and None whenever some may have been missed: first on subscribing."""

_QUIET_SECONDS = 20


class Signals:
    """Every subscription of a process, on one connection."""

    def __init__(self, connection: Connection) -> None:
        self._wire = connection.dedicated()
        self._listeners: dict[str, list[Listener]] = {}
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def listen(self, topic: str, listener: Listener) -> Iterator[None]:
        self._listeners.setdefault(topic, []).append(listener)
        self._changed.set()
        self._task = self._task or asyncio.create_task(self._serve())
        try:
            yield
        finally:
            self._listeners[topic].remove(listener)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._wire.disconnect(nowait=True)

    async def _serve(self) -> None:
        while True:
            try:
                await self._wire.connect()  # type: ignore[no-untyped-call]
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._subscribe())
                    tasks.create_task(self._read())
            except* (*LOST, ResponseError):  # such as BUSY, during a backup
                await self._wire.disconnect(nowait=True)
                await asyncio.sleep(RETRY_SECONDS)

    async def _subscribe(self) -> None:
        self._changed.set()
        while True:
            try:
                await asyncio.wait_for(self._changed.wait(), _QUIET_SECONDS / 2)
            except TimeoutError:
                await self._wire.send_command("PING")
            else:
                self._changed.clear()
                await self._wire.send_command("SUBSCRIBE", *self._listeners)

    async def _read(self) -> None:
        while True:
            async with asyncio.timeout(_QUIET_SECONDS):
                kind, topic, *rest = await self._wire.read_response()
            for listener in tuple(self._listeners.get(topic, ())):
                try:
                    listener(rest[0] if kind == "message" else None)
                except Exception:
                    log.exception("a listener on %s failed", topic)
