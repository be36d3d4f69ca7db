"""A worker's entry among RQ's workers, as `rq info` reads it."""

import os
import socket
import sys
from datetime import UTC, datetime
from uuid import uuid4

from botyard.store.connection import Connection
from botyard.store.queue import QUEUE_NAME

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


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
