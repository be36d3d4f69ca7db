"""The RQ queue, and the leases that workers hold on sessions. See lua/queue.lua."""

import asyncio
import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from botyard.events import Fact
from botyard.store.codec import encode, pairs
from botyard.store.connection import Connection, Op, encode_ops
from botyard.store.inbox import Waiting, read_inbox
from botyard.store.indexes import indexing
from botyard.store.roster import QUEUE_NAME, worker_hosts
from botyard.store.sessions import read_session

POKE_TOPIC = "by:poke"
"""Carries the id of a leased session that has new input."""
_QUEUE = f"rq:queue:{QUEUE_NAME}"


class LeaseLost(Exception):
    """Another worker has the session now."""


class Lease:
    """The right to write one session's journal."""

    def __init__(self, connection: Connection, worker: str, claimed: list[Any]) -> None:
        session, fields = claimed[0], pairs(claimed[1])
        self._redis, self._worker, self._writes = connection, worker, 0
        self.session = read_session(session, fields)
        self.fence = fields["fence"]
        self.job = fields["job"]
        self.crashes = int(fields.get("crashes", 0))
        """Workers that died under this session since it last made progress."""
        self.replay_from = int(fields.get("replay_from", 1))
        self.epoch = fields.get("epoch", "")
        """Changes when the journal is rewritten by erasure."""
        self.length = self.session.length
        self.inbox: Waiting = read_inbox(claimed[2])
        self.given_up = False
        self._taken: set[int] = set()

    async def commit(
        self, facts: Sequence[Fact], ops: Iterable[Op] = (), taken: Iterable[int] = ()
    ) -> None:
        """Appends `facts`, runs `ops` and empties the inbox of `taken`, all or nothing."""
        session, texts = self.session, [encode(fact) for fact in facts]
        every = [*ops, *indexing(session, self.length + 1, facts)]
        for number in taken:
            self._taken.add(number)
            self.inbox.pop(number, None)  # gone already if another worker has the session
            every.append(("HDEL", f"by:inbox:{session.id}", number))
        self._writes += 1
        self.length += len(facts)
        if not await self._redis.call(
            "commit", session.id, self.fence, self._writes, encode_ops(every), *texts
        ):
            raise LeaseLost

    async def refresh(self) -> None:
        self._fill(await self._redis.execute("HGETALL", f"by:inbox:{self.session.id}"))

    async def count_crashes(self, crashes: int) -> None:
        await self.commit([], [("HSET", f"by:session:{self.session.id}", "crashes", crashes)])

    async def release(self) -> bool:
        """False when new input has come: the lease is then kept, and `inbox` holds the input."""
        self.given_up = True
        session, known = self.session.id, len(self.inbox)
        if flat := await self._redis.call("release", session, self.fence, self._worker, known):
            self.given_up = False
            self._fill(flat)
        return self.given_up

    async def hand_over(self) -> None:
        """Puts the session at the front of the queue, for another worker."""
        self.given_up = True
        await self._redis.call("hand_over", self.session.id, self.fence)

    def _fill(self, flat: list[str]) -> None:
        self.inbox = {n: item for n, item in read_inbox(flat).items() if n not in self._taken}


@dataclass(frozen=True, slots=True)
class Backlog:
    depth: int
    oldest_seconds: float
    running: int
    workers: int


class Queue:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def claim(self, worker: str, most: int) -> list[Lease]:
        claimed = await self._redis.call("claim", most, worker)
        return [Lease(self._redis, worker, entry) for entry in claimed]

    async def claim_job(self, worker: str, job: str) -> Lease | None:
        """For a job that something else took off the queue."""
        claimed = await self._redis.call("lease", job, worker)
        return Lease(self._redis, worker, claimed) if claimed else None

    async def wait(self, seconds: float) -> bool:
        """Whether a job is queued within `seconds`. It is not taken."""
        command = ("BLMOVE", _QUEUE, _QUEUE, "LEFT", "LEFT", seconds)
        return await self._redis.block(*command, seconds=seconds) is not None

    async def is_suspended(self) -> bool:
        """By `rq suspend`."""
        return bool(await self._redis.execute("EXISTS", "rq:suspended"))

    async def renew(self, leases: Sequence[Lease]) -> list[Lease]:
        """Returns those that are lost."""
        held = {lease.session.id: lease.fence for lease in leases}
        lost = set(await self._redis.call("renew", json.dumps(held)))
        return [lease for lease in leases if lease.session.id in lost]

    async def sweep(self) -> int:
        return int(await self._redis.call("sweep"))

    async def backlog(self) -> Backlog:
        execute = self._redis.execute
        depth, first, running, hosts = await asyncio.gather(
            execute("LLEN", _QUEUE),
            execute("LINDEX", _QUEUE, 0),
            execute("ZCARD", f"rq:wip:{QUEUE_NAME}"),
            worker_hosts(self._redis),
        )
        session = first.rpartition("-")[0] if first else ""
        since = await execute("HGET", f"by:session:{session}", "queued_at")
        oldest = max(0, time.time() - float(since)) if since else 0
        return Backlog(depth, oldest, running, len(hosts))
