"""The bookkeeping of retention: which sessions hold something old, and when tasks and files go."""

import asyncio
import math
import secrets
from typing import Literal

from botyard import clock
from botyard.store.codec import decode_readable, pairs
from botyard.store.redis import keys
from botyard.store.redis.connection import Connection
from botyard.store.redis.memory import Item, Memory, untidy_op
from botyard.store.redis.ops import Op, del_op, encode_ops, set_op, zadd_new_op
from botyard.store.redis.scanning import names_after
from botyard.store.redis.script import CORE
from botyard.store.redis.sessions import Sessions

Part = Literal["content", "audit"]
_PAGE = 200
_RETENTION = CORE.plus("retention")


async def claim_chore(connection: Connection, chore: str, seconds: float) -> bool:
    """Returns True to only one caller in `seconds`, among all workers."""
    key, token = keys.chore(chore), secrets.token_hex(8)
    lasts = max(1, int(seconds * 1000))
    return bool(await connection.call("claim_chore", key, token, lasts, script=_RETENTION))


class Aging:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def enrol(self) -> None:
        """Adds the sessions that have been active since the last call."""
        execute, sessions = self._redis.execute, Sessions(self._redis)
        mark = await execute("GET", keys.AGING_MARK) or "0"
        while active := pairs(
            await execute(
                "ZRANGEBYSCORE", keys.SESSIONS, f"({mark}", "+inf", "WITHSCORES", "LIMIT", 0, _PAGE
            )
        ):
            mark = list(active.values())[-1]
            ties = await execute("ZRANGEBYSCORE", keys.SESSIONS, mark, mark)
            found = filter(None, await asyncio.gather(*map(sessions.get, {*active, *ties})))
            adds = [self.enrol_op("content", s.chat.bot, s.id, s.created) for s in found]
            # A mark from a clock that ran ahead would hide the sessions that come before it.
            kept = min(float(mark), clock.now())
            await self._redis.apply([*adds, set_op(keys.AGING_MARK, repr(kept))])

    @staticmethod
    def enrol_op(part: Part, bot: str, session: str, time: float) -> Op:
        """Adds a session as dating from `time`, unless it is in the index."""
        return zadd_new_op(keys.aging(part, bot), time, session)

    async def older_than(self, part: Part, bot: str, time: float) -> list[str]:
        key = keys.aging(part, bot)
        return list(await self._redis.execute("ZRANGEBYSCORE", key, 0, time, "LIMIT", 0, _PAGE))

    async def postpone(self, part: Part, bot: str, session: str, time: float | None) -> None:
        """Counts the session as dating from `time`. None removes it from the index."""
        key = keys.aging(part, bot)
        if time:
            await self._redis.call("postpone", key, time, session, script=_RETENTION)
        else:
            await self._redis.execute("ZREM", key, session)

    async def retime_items(self, bot: str, period: float | None, now: float) -> None:
        """Gives the tasks and files that a bot stored its period of retention, if that is new.

        They expire by themselves, after the period that held when they were written. Finding them
        walks every key, so a mark says which period they were last given.
        """
        period = period if period and math.isfinite(period) else None
        mark, wanted = keys.chore(f"timed:{bot}"), repr(float(period)) if period else None
        if await self._redis.execute("GET", mark) == wanted:
            return
        await self._write(set_op(mark, "under way"))
        for kind in ("task", "file"):
            for scope in await names_after(self._redis, keys.memory(kind, "")):
                await self._retime(bot, keys.memory(kind, scope), period, now)
        await self._write(set_op(mark, wanted) if wanted else del_op(mark))

    async def _retime(self, bot: str, key: keys.Hash, period: float | None, now: float) -> None:
        """As at a write, the newest item's bot decides. A write meanwhile sets the time itself."""
        stored = await self._redis.execute("HVALS", key)
        newest = max(decode_readable(Item, stored), key=lambda item: item.at, default=None)
        if newest and newest.bots[-1:] == (bot,):
            ops = Memory.expiry_ops(newest, newest.at + period - now if period else None)
            ops += [untidy_op(newest.scope)] if newest.kind == "file" else []
            change = ("unless_written", key, encode_ops(ops), *stored)
            await self._redis.call("past_limit", *change, script=_RETENTION)

    async def _write(self, op: Op) -> None:
        await self._redis.call("past_limit", "apply", encode_ops([op]))
