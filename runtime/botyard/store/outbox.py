"""The reading end of the outbox, and what could not be delivered. See lua/outbox.lua."""

import secrets
import time
from dataclasses import dataclass
from typing import Any, Literal

from botyard.chat import Live, Outgoing, derive_id
from botyard.store.codec import decode, encode
from botyard.store.connection import Connection, encode_ops
from botyard.store.post import posting
from botyard.store.routes import ROUTES, RouteLease, RouteLost

_OUTBOX = ROUTES.plus("outbox")
UNDELIVERED = "by:undelivered"
"""Hash: an id to its `Undelivered`."""


@dataclass(frozen=True, slots=True)
class Undelivered:
    id: str
    message: Outgoing
    reason: str
    at: float
    parts_sent: int = 0


@dataclass(frozen=True, slots=True)
class Entry:
    """The first message in a chat's outbox."""

    message: Outgoing
    digest: str
    parts_sent: int
    replacing: str | None
    """The preview that its next part takes the place of."""


@dataclass(frozen=True, slots=True)
class Stage:
    """Where a run may show its answer so far."""

    key: str
    shown: str | None


def mail_topic(route: str) -> str:
    """Carries the id of a chat whose outbox has a new entry."""
    return f"by:mail:{route}"


class Outbox:
    """What an operator sees of it."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def undelivered(self, bot: str | None = None) -> list[Undelivered]:
        """Oldest first."""
        every = (decode(Undelivered, t) for t in await self._redis.execute("HVALS", UNDELIVERED))
        chosen = (one for one in every if bot in (None, one.message.chat.bot))
        return sorted(chosen, key=lambda one: one.at)

    async def undelivered_count(self) -> int:
        return int(await self._redis.execute("HLEN", UNDELIVERED))

    async def retry(self, undelivered: str) -> bool:
        """Queues the parts that were not sent. False when there is no such entry."""
        text = await self._redis.execute("HGET", UNDELIVERED, undelivered)
        if not text:
            return False
        found = decode(Undelivered, text)
        return await self._clear(undelivered, *posting(found.message)[1:], found.parts_sent)

    async def drop(self, undelivered: str) -> bool:
        return await self._clear(undelivered)

    async def _clear(self, undelivered: str, *again: object) -> bool:
        token = secrets.token_hex(8)
        return bool(await self._redis.call("clear", undelivered, token, *again, script=_OUTBOX))


async def chats_with_mail(connection: Connection, route: str) -> list[str]:
    return list(await connection.execute("SMEMBERS", f"by:ready:{route}"))


class ChatOutbox:
    """One chat's entries, for the holder of its route. Whatever ends a send returns the next."""

    def __init__(self, connection: Connection, lease: RouteLease, chat: str) -> None:
        self._redis, self._where = connection, (lease.route, chat, lease.holder)

    async def first(self) -> Entry | None:
        return _entry(await self._call("first"))

    async def sent(self, entry: Entry, of: int) -> Entry | None:
        """Records one more part as sent, out of `of`."""
        progress = (entry.digest, entry.parts_sent + 1, of, entry.replacing or "")
        return _entry(await self._call("sent", *progress, _confirming(entry.message, "delivered")))

    async def failing(self) -> int:
        """Records a failed send. Returns the seconds since the first of its failures."""
        return int(await self._call("failing"))

    async def give_up(self, entry: Entry, reason: str) -> Entry | None:
        message = entry.message
        name = derive_id(message.chat.key, message.id)
        record = encode(Undelivered(name, message, reason, time.time(), entry.parts_sent))
        confirming = _confirming(message, "undelivered", reason)
        return _entry(await self._call("give_up", entry.digest, name, record, confirming))

    async def stage(self, live: Live) -> Stage | None:
        """None when the run is no longer at work, or a message is waiting."""
        found = await self._call("stage", live.session, live.run)
        return Stage(derive_id(live.run, "preview", found[1]), found[0]) if found else None

    async def previewed(self, live: Live, shown: str) -> None:
        await self._call("previewed", live.session, live.run, shown)

    async def abandoned(self) -> str | None:
        """The preview of a run that has ended without a message. It is returned once."""
        shown: str | None = await self._call("abandoned")
        return shown

    async def _call(self, procedure: str, *args: object) -> Any:
        return await self._redis.call(procedure, *self._where, *args, script=_OUTBOX)


def _entry(reply: Any) -> Entry | None:
    if reply == 0:
        raise RouteLost
    if not reply:
        return None
    text, digest, parts_sent, previewed_run, preview = reply
    message = decode(Outgoing, text)
    replacing = preview if message.run == previewed_run and not parts_sent else None
    return Entry(message, digest, int(parts_sent or 0), replacing)


def _confirming(
    message: Outgoing, fate: Literal["delivered", "undelivered"], reason: str = ""
) -> str:
    if not message.confirm_to:
        return "[]"
    answer = Outgoing(derive_id(message.id, fate), message.confirm_to, reason, fate, message.run)
    return encode_ops([posting(answer)])
