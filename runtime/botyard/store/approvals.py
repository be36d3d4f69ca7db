"""Approval requests: found by id, and decided once."""

import asyncio
import secrets
import time

from botyard.events import Approval
from botyard.inputs import Decision, Verdict
from botyard.store.codec import decode, encode
from botyard.store.connection import Connection, Op
from botyard.store.indexes import APPROVALS


class Approvals:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def get(self, approval: str) -> Approval | None:
        """Decided requests are kept for thirty days."""
        text = await self._redis.execute("HGET", f"by:approval:{approval}", "request")
        return decode(Approval, text) if text else None

    async def pending(self) -> list[Approval]:
        ids = await self._redis.execute("ZRANGEBYSCORE", APPROVALS, time.time(), "+inf")
        return [found for found in await asyncio.gather(*map(self.get, ids)) if found]

    async def decide(self, decision: Decision) -> tuple[Verdict, bool]:
        """The verdict that stands, and whether this call gave it. The caller checks authority."""
        verdict, first = await self._redis.call(*self.deciding(decision))
        return verdict, bool(first)

    @staticmethod
    def deciding(decision: Decision) -> Op:
        expiry = encode(Decision(decision.id, "expired"))
        token = secrets.token_hex(8)
        return ("decide", decision.id, decision.verdict, encode(decision), expiry, token)

    async def expire(self) -> None:
        overdue = await self._redis.execute("ZRANGEBYSCORE", APPROVALS, 0, time.time())
        await asyncio.gather(*(self.decide(Decision(one, "expired")) for one in overdue))
        if overdue:  # a request that was erased has nothing to decide
            await self._redis.execute("ZREM", APPROVALS, *overdue)
