"""Routes, each one channel of one bot: who runs it, and the notes that it keeps."""

import secrets

from botyard.store.connection import Connection
from botyard.store.script import CORE

ROUTES = CORE.plus("routes")
LEASE_SECONDS = 5


class RouteLost(Exception):
    """Another gateway has the route now."""


async def is_held(connection: Connection, bot: str, channel: str) -> bool:
    return bool(await connection.call("route_is_held", f"{bot}:{channel}", script=ROUTES))


class RouteLease:
    """One claim to a route. Once lost or released, it is not used again."""

    def __init__(self, connection: Connection, bot: str, channel: str) -> None:
        self._redis = connection
        self.route = f"{bot}:{channel}"
        self.holder = secrets.token_hex(8)
        self.vacancy_topic = f"by:vacant:{self.route}"

    async def take(self, seat: str, *, succeed: bool) -> bool:
        """With `succeed`, a lease that was taken from the same seat is not waited for."""
        return await self._call("take_route", LEASE_SECONDS, seat, int(succeed))

    async def renew(self) -> bool:
        """Works after the lease has run out too, unless someone else took the route meanwhile."""
        return await self._call("renew_route", LEASE_SECONDS)

    async def release(self) -> None:
        await self._call("release_route")

    async def _call(self, procedure: str, *args: object) -> bool:
        return bool(
            await self._redis.call(procedure, self.route, self.holder, *args, script=ROUTES)
        )


class Notes:
    """What a channel must remember across restarts, such as an offset."""

    def __init__(self, connection: Connection, bot: str, channel: str) -> None:
        self._redis, self._route = connection, f"{bot}:{channel}"

    async def get(self, key: str) -> str | None:
        value: str | None = await self._redis.execute("HGET", f"by:notes:{self._route}", key)
        return value

    async def put(self, key: str, value: str, lease: RouteLease | None) -> None:
        holder = lease.holder if lease else ""
        if not await self._redis.call("keep_note", self._route, holder, key, value, script=ROUTES):
            raise RouteLost
