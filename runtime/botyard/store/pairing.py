"""Strangers who have asked to be let in."""

import secrets
import time
from dataclasses import dataclass

from botyard.chat import Chat, Outgoing, Person, derive_id
from botyard.store.codec import decode, encode
from botyard.store.connection import Connection, once
from botyard.store.members import Members
from botyard.store.post import posting
from botyard.store.script import CORE

_PAIRING = CORE.plus("pairing")
_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
CODE_SECONDS = 3600
MOST_OPEN = 50


@dataclass(frozen=True, slots=True)
class Pairing:
    code: str
    person: Person
    chat: Chat
    expires: float


class Pairings:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def ask(self, chat: Chat, person: Person) -> Pairing | None:
        """The person's one open request. None when the bot has too many."""
        code = "".join(secrets.choice(_LETTERS) for _ in range(8))
        request = encode(Pairing(code, person, chat, time.time() + CODE_SECONDS))
        text = await self._redis.call(
            "ask_pairing", chat.bot, person.id, request, CODE_SECONDS, MOST_OPEN, script=_PAIRING
        )
        return decode(Pairing, text) if text else None

    async def open(self, bot: str) -> list[Pairing]:
        people = await self._redis.execute("ZRANGE", f"by:pairings:{bot}", 0, -1)
        keys = [f"by:pairing:{bot}:{person}" for person in people]
        texts = await self._redis.execute("MGET", *keys) if keys else []
        return [decode(Pairing, text) for text in texts if text]

    async def approve(self, pairing: Pairing, role: str, welcome: str) -> None:
        """Gives the person the role, uses the code up, and tells them `welcome`."""
        bot, person = pairing.chat.bot, pairing.person.id
        name = derive_id("paired", bot, pairing.code)
        ops = [
            Members.adding(bot, person, role),
            ("DEL", f"by:pairing:{bot}:{person}"),
            ("ZREM", f"by:pairings:{bot}", person),
            posting(Outgoing(name, pairing.chat, welcome)),
        ]
        await self._redis.apply([once(name, ops, CODE_SECONDS)])
