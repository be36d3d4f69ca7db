"""Requests for erasure, and the traces of a person that lie outside journals and memory."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass

from redis.exceptions import ResponseError

from botyard.chat import Chat, Outgoing
from botyard.store.codec import decode, encode
from botyard.store.connection import Connection, Op, once
from botyard.store.outbox import UNDELIVERED, Outbox

ERASURES = "by:erasures"
"""Hash: an id to its `Order`. Also the topic that announces a new one."""
_REWRITE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Order:
    """A person's wish to be erased. It stays until a worker has carried it out."""

    id: str
    person: str
    chat: Chat


class Erasures:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    @staticmethod
    def ordering(order: Order) -> list[Op]:
        return [("HSET", ERASURES, order.id, encode(order)), ("PUBLISH", ERASURES, "")]

    async def orders(self) -> list[Order]:
        return [decode(Order, text) for text in await self._redis.execute("HVALS", ERASURES)]

    async def finish(self, order: Order, ops: Iterable[Op]) -> None:
        await self._redis.apply([once(f"erased:{order.id}", ops), ("HDEL", ERASURES, order.id)])

    async def mail(self, chats: Iterable[Chat]) -> list[tuple[Outgoing, Op]]:
        """What waits to be sent to these chats, and all that is undelivered, with its removal."""
        found: list[tuple[Outgoing, Op]] = []
        for key in {f"by:outbox:{chat.key}" for chat in chats}:
            texts = await self._redis.execute("LRANGE", key, 0, -1)
            found += [(decode(Outgoing, text), ("LREM", key, 0, text)) for text in texts]
        failed = await Outbox(self._redis).undelivered()
        return [*found, *((one.message, ("HDEL", UNDELIVERED, one.id)) for one in failed)]

    @staticmethod
    def unlisting(bot: str, person: str, session: str) -> Op:
        return ("ZREM", f"by:spoke:{bot}:{person}", session)

    @staticmethod
    def unpairing(bot: str, person: str) -> list[Op]:
        return [("DEL", f"by:pairing:{bot}:{person}"), ("ZREM", f"by:pairings:{bot}", person)]

    async def purge_log(self) -> bool:
        """Has the server write its append-only file anew. False unless that was seen to end."""
        deadline, started = time.monotonic() + _REWRITE_SECONDS, False
        try:
            while time.monotonic() < deadline:
                info = await self._redis.execute("INFO", "persistence")
                if "aof_enabled:1" not in info:
                    return False
                # A rewrite that was already under way may have copied what is now erased.
                if "aof_rewrite_in_progress:1" in info or "aof_rewrite_scheduled:1" in info:
                    await asyncio.sleep(0.05)
                elif started:
                    return "aof_last_bgrewrite_status:ok" in info
                else:
                    started = bool(await self._redis.execute("BGREWRITEAOF"))
        except ResponseError:  # hosted servers refuse the command
            return False
        return False
