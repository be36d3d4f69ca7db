"""What a scope keeps beside its sessions: notes, tasks and files. Add fields with defaults."""

import base64
from dataclasses import dataclass
from typing import Literal, get_args

from botyard.chat import Chat
from botyard.store.codec import decode, encode
from botyard.store.connection import Connection, Op

Kind = Literal["note", "task", "file"]


@dataclass(frozen=True, slots=True)
class Item:
    scope: str
    kind: Kind
    name: str
    """A short id, or a file's path."""
    text: str
    size: int
    """Of a file, whose bytes are stored apart."""
    at: float
    author: str
    role: str
    bots: tuple[str, ...]
    """The bot that stored it, after those that delegated the work."""
    untrusted: str = ""


class Memory:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def items(self, scope: str, kind: Kind) -> dict[str, Item]:
        """By name, oldest first."""
        stored = (decode(Item, t) for t in await self._redis.execute("HVALS", _key(scope, kind)))
        return {item.name: item for item in sorted(stored, key=lambda item: item.at)}

    async def scope_of_room(self, chat: Chat) -> str:
        """A shared chat's scope, also while it has no session."""
        room = await self._redis.execute("HGET", f"by:chat:{chat.key}", "room")
        return f"room:{room or chat.key}"

    async def content(self, file: Item) -> bytes:
        stored = await self._redis.execute("HGET", _key(file.scope, "bytes"), file.name)
        return base64.b64decode(stored or "")

    async def stored_by(self, bot: str, person: str) -> list[Item]:
        """What a person had a bot store, in any scope, also through a bot that it delegated to."""
        return [
            item
            for scope in await self._redis.execute("SMEMBERS", _scopes(bot, person))
            for kind in get_args(Kind)
            for item in (await self.items(scope, kind)).values()
            if item.author == person and bot in item.bots
        ]

    async def erase_person(self, bot: str, person: str) -> list[Item]:
        items = await self.stored_by(bot, person)
        removals = [op for item in items for op in self.removing(item)]
        await self._redis.apply([*removals, ("DEL", _scopes(bot, person))])
        return items

    @staticmethod
    def keeping(item: Item, data: bytes = b"", *, seconds: float | None = None) -> list[Op]:
        """With `seconds`, the scope's items of this kind go that long after the last one came."""
        values = {_key(item.scope, item.kind): encode(item)}
        if item.kind == "file":
            values[_key(item.scope, "bytes")] = base64.b64encode(data).decode()
        ops: list[Op] = [("SADD", _scopes(bot, item.author), item.scope) for bot in item.bots]
        for key, value in values.items():
            ops.append(("HSET", key, item.name, value))
            ops.append(("PEXPIRE", key, int(seconds * 1000)) if seconds else ("PERSIST", key))
        return ops

    @staticmethod
    def removing(item: Item) -> list[Op]:
        parts = ("file", "bytes") if item.kind == "file" else (item.kind,)
        return [("HDEL", _key(item.scope, part), item.name) for part in parts]


def _key(scope: str, part: str) -> str:
    return f"by:memory:{part}:{scope}"


def _scopes(bot: str, person: str) -> str:
    return f"by:scopes:{bot}:{person}"
