"""Which sessions hold something old, so that retention need not look at the others."""

import asyncio
import secrets
from typing import Literal

from botyard.store.codec import pairs
from botyard.store.connection import Connection
from botyard.store.sessions import Sessions

Part = Literal["content", "audit"]
_MARK = "by:aging:mark"
_PAGE = 200


def aging_key(part: Part, bot: str) -> str:
    """Sorted set of sessions, by the time of their oldest content or bare audit line."""
    return f"by:aging:{part}:{bot}"


async def take_turn(connection: Connection, chore: str, seconds: float) -> bool:
    """True for one caller in `seconds`, among all workers."""
    key, token = f"by:turn:{chore}", secrets.token_hex(8)
    connection.execute("SET", key, token, "NX", "PX", max(1, int(seconds * 1000)))
    return bool(await connection.execute("GET", key) == token)


class Aging:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def enrol(self) -> None:
        """Takes in the sessions that have been active since the last call."""
        execute, sessions = self._redis.execute, Sessions(self._redis)
        mark = await execute("GET", _MARK) or "0"
        while active := pairs(
            await execute(
                "ZRANGEBYSCORE", "by:sessions", f"({mark}", "+inf", "WITHSCORES", "LIMIT", 0, _PAGE
            )
        ):
            mark = list(active.values())[-1]
            ties = await execute("ZRANGEBYSCORE", "by:sessions", mark, mark)
            found = filter(None, await asyncio.gather(*map(sessions.get, {*active, *ties})))
            adds = [
                ("ZADD", aging_key("content", s.chat.bot), "NX", s.created, s.id) for s in found
            ]
            await self._redis.apply([*adds, ("SET", _MARK, mark)])

    async def older_than(self, part: Part, bot: str, time: float) -> list[str]:
        key = aging_key(part, bot)
        return list(await self._redis.execute("ZRANGEBYSCORE", key, 0, time, "LIMIT", 0, _PAGE))

    async def postpone(self, part: Part, bot: str, session: str, time: float | None) -> None:
        """Counts the session as dating from `time`. None takes it off the list."""
        key = aging_key(part, bot)
        change = ("ZADD", key, "XX", time, session) if time else ("ZREM", key, session)
        await self._redis.execute(*change)
