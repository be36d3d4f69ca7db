"""One ordered pipeline to Redis that rides out outages."""

import asyncio
import json
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from botyard.errors import describe
from botyard.store.script import CORE, Script

log = logging.getLogger(__name__)

Op = tuple[str | int | float, ...]
"""A Redis command, or a procedure of `CORE`, to run inside another atomic write."""

LOST = (exceptions.ConnectionError, exceptions.TimeoutError, OSError, TimeoutError)
RETRY_SECONDS = 0.2
_REPLY_SECONDS = 30
_BATCH = 500
_PASSING = ("maxmemory", "MISCONF", "BUSY ", "read only replica", "TRYAGAIN", "MASTERDOWN")


def encode_ops(ops: Iterable[Op]) -> str:
    return json.dumps([[str(part) for part in op] for op in ops], ensure_ascii=False)


@dataclass(slots=True)
class _Pending:
    command: tuple[Any, ...]
    reply: asyncio.Future[Any]
    script: Script | None
    raw: bool


class Connection:
    """Sends whatever was asked for meanwhile as one batch, in the order of asking.

    Nothing fails because Redis is down or full: the caller waits, and the command is repeated
    until it is taken. A command is sent even when its caller has been cancelled.
    Replies are plain RESP2: strings, integers, lists and None.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self.trouble = ""
        """Why commands are waiting. Empty while the store works."""
        self._pool = ConnectionPool.from_url(
            url,
            protocol=2,
            decode_responses=True,
            socket_timeout=None,
            socket_connect_timeout=5,
            retry=Retry(NoBackoff(), 0),
        )
        self._since = 0.0
        self._wire = self.dedicated()
        self._idle: list[AbstractConnection] = []
        self._pending: list[_Pending] = []
        self._sender: asyncio.Task[None] | None = None

    def dedicated(self) -> AbstractConnection:
        """A connection of the caller's own, for commands that hold one."""
        return self._pool.connection_class(**self._pool.connection_kwargs)

    def execute(self, *command: Any, raw: bool = False) -> asyncio.Future[Any]:
        """With `raw`, strings come back as bytes."""
        return self._submit(command, None, raw)

    def call(self, *procedure_and_args: Any, script: Script = CORE) -> asyncio.Future[Any]:
        return self._submit(("EVALSHA", script.sha, 0, *procedure_and_args), script, raw=False)

    async def apply(self, ops: Iterable[Op]) -> None:
        """Runs `ops` as one atomic write. Wrap in `once` those that may not be repeated."""
        await self.call("apply", encode_ops(ops))

    async def block(self, *command: Any, seconds: float) -> Any:
        """Runs a command that blocks for up to `seconds`. An outage gives None, like a timeout."""
        wire = self._idle.pop() if self._idle else self.dedicated()
        try:
            async with asyncio.timeout(seconds + _REPLY_SECONDS):
                await wire.send_command(*command)
                reply = await wire.read_response()
        except BaseException as error:
            await wire.disconnect(nowait=True)
            if not isinstance(error, (*LOST, exceptions.ResponseError)):
                raise
            await asyncio.sleep(RETRY_SECONDS)
            return None
        self._idle.append(wire)
        return reply

    async def close(self) -> None:
        if self._sender:
            await asyncio.wait([self._sender], timeout=0 if self.trouble else 2)
        if self._sender:
            self._sender.cancel()
        for wire in (self._wire, *self._idle):
            await wire.disconnect(nowait=True)

    def _submit(
        self, command: tuple[Any, ...], script: Script | None, raw: bool
    ) -> asyncio.Future[Any]:
        reply = asyncio.get_running_loop().create_future()
        self._pending.append(_Pending(command, reply, script, raw))
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_all())
        return reply

    async def _send_all(self) -> None:
        try:
            while self._pending:
                batch, self._pending = self._pending[:_BATCH], self._pending[_BATCH:]
                try:
                    async with asyncio.timeout(_REPLY_SECONDS):
                        again, trouble = await self._exchange(batch)
                except Exception as error:
                    await self._wire.disconnect(nowait=True)
                    passes = isinstance(error, LOST) or _will_pass(error)
                    again, trouble = (batch, describe(error)) if passes else ([], "")
                    for pending in () if passes else batch:
                        _settle(pending, error)
                self._pending[:0] = again
                self._note(trouble)
                if trouble:
                    await asyncio.sleep(RETRY_SECONDS)
        finally:
            self._sender = None

    async def _exchange(self, batch: list[_Pending]) -> tuple[list[_Pending], str]:
        """Settles what Redis took or refused for good. Returns the rest, and why it must wait."""
        wire = self._wire
        if not wire.is_connected:
            await wire.connect()  # type: ignore[no-untyped-call]
            await self._load(CORE)
        await wire.send_packed_command(wire.pack_commands([p.command for p in batch]), False)
        replies = []
        for pending in batch:
            try:
                replies.append(await wire.read_response(disable_decoding=pending.raw))
            except exceptions.ResponseError as error:
                replies.append(error)
        outcomes = list(zip(batch, replies, strict=True))
        for script in {p.script for p, r in outcomes if isinstance(r, exceptions.NoScriptError)}:
            await self._load(script or CORE)
        again, trouble = [], ""
        for pending, reply in outcomes:
            if isinstance(reply, exceptions.NoScriptError):
                again.append(pending)
            elif isinstance(reply, Exception) and _will_pass(reply):
                again.append(pending)
                trouble = trouble or describe(reply)
            else:
                _settle(pending, reply)
        return again, trouble

    async def _load(self, script: Script) -> None:
        await self._wire.send_command("SCRIPT", "LOAD", script.source)
        await self._wire.read_response()

    def _note(self, trouble: str) -> None:
        if trouble and not self.trouble:
            self._since = time.monotonic()
            log.warning("the store takes no writes (%s); waiting for it", trouble)
        elif self.trouble and not trouble:
            log.info("the store is back after %.0f s", time.monotonic() - self._since)
        self.trouble = trouble


def _will_pass(error: Exception) -> bool:
    return any(sign in str(error) for sign in _PASSING)


def _settle(pending: _Pending, reply: object) -> None:
    if pending.reply.done():
        return
    if isinstance(reply, Exception):
        pending.reply.set_exception(reply)
    else:
        pending.reply.set_result(reply)


def once(key: str, ops: Iterable[Op], seconds: float = 7 * 86_400) -> Op:
    """An op that runs `ops` unless one with the same key ran within `seconds`."""
    return ("once", key, max(1, int(seconds)), encode_ops(ops))
