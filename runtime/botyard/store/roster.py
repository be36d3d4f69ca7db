"""The workers, listed as `rq info` reads them."""

import asyncio
import os
import socket
import sys
from datetime import UTC, datetime
from uuid import uuid4

from botyard.store.connection import Connection

QUEUE_NAME = "botyard"
_LISTS = ("rq:workers", f"rq:workers:{QUEUE_NAME}")
_SECONDS = 5


class RosterEntry:
    def __init__(self, connection: Connection) -> None:
        self._redis, self._birth = connection, _now()
        self.name = f"botyard-{uuid4().hex[:12]}"
        self.command_topic = f"rq:pubsub:{self.name}"
        """Where `rq.command` publishes `shutdown` and `stop-job`."""
        self._key = f"rq:worker:{self.name}"

    async def beat(self, *, busy: bool) -> None:
        fields = {
            "birth": self._birth,
            "last_heartbeat": _now(),
            "queues": QUEUE_NAME,
            "state": "busy" if busy else "idle",
            "hostname": socket.gethostname(),
            "pid": str(os.getpid()),
            "python_version": sys.version,
        }
        await self._redis.apply(
            [
                ("HSET", self._key, *(part for field in fields.items() for part in field)),
                ("EXPIRE", self._key, _SECONDS),
                *(("SADD", listing, self._key) for listing in _LISTS),
            ]
        )

    async def leave(self) -> None:
        removals = (("SREM", listing, self._key) for listing in _LISTS)
        await self._redis.apply([("DEL", self._key), *removals])


async def worker_hosts(connection: Connection) -> list[str]:
    """The host of each live worker. An entry expires a few seconds after its last heartbeat."""
    keys = await connection.execute("SMEMBERS", _LISTS[1])
    hosts = await asyncio.gather(*(connection.execute("HGET", key, "hostname") for key in keys))
    return [host for host in hosts if host]


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
