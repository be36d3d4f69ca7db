"""What intake knows about a chat beside its session: who holds it, and who has said how much."""

import json

from botyard.chat import Chat, Person
from botyard.store.codec import encode
from botyard.store.connection import Connection, Op
from botyard.store.script import CORE

_CHATS = CORE.plus("chats")


class Chats:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def held_by(self, chat: Chat) -> str | None:
        """Who took the chat over from the bot. While it is held, messages begin no run."""
        holder: str | None = await self._redis.execute("HGET", f"by:chat:{chat.key}", "held")
        return holder

    @staticmethod
    def holding(chat: Chat, by: str) -> Op:
        """`by` is shown to people: a name, or a word such as "staff"."""
        return ("HSET", f"by:chat:{chat.key}", "held", by)

    @staticmethod
    def releasing(chat: Chat) -> Op:
        return ("HDEL", f"by:chat:{chat.key}", "held")

    async def move(self, old: Chat, new: Chat) -> None:
        await self._redis.call("move_chat", old.key, new.key, encode(new), script=_CHATS)

    async def groups_of(self, bot: str, person: Person) -> tuple[str, ...]:
        """As `Members.regrouping` last recorded them."""
        stored = await self._redis.execute("HGET", f"by:groups:{bot}", person.id)
        return tuple(json.loads(stored)) if stored else ()

    async def tally(self, name: str, item: str, *, most: int, seconds: int) -> bool:
        """Counts an item once. False when `most` others were counted within `seconds`."""
        key = f"by:tally:{name}"
        return bool(await self._redis.call("tally", key, item, most, seconds, script=_CHATS))

    async def reset_tally(self, name: str) -> None:
        await self._redis.execute("DEL", f"by:tally:{name}")
