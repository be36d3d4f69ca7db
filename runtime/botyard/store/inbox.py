"""Intake: the atomic write that drops a repeat, fills the inbox and queues a job."""

from dataclasses import dataclass
from typing import Literal

from botyard.bots.settings import Limits
from botyard.chat import Chat
from botyard.inputs import Input, Message
from botyard.store.codec import decode_input, encode, pairs
from botyard.store.connection import Connection, Op

Waiting = dict[int, Input]
"""An inbox, by number and in order."""


@dataclass(frozen=True, slots=True)
class Intake:
    outcome: Literal["accepted", "repeat", "full", "flood"]
    session: str


def read_inbox(flat: list[str]) -> Waiting:
    entries = sorted((int(number), text) for number, text in pairs(flat).items())
    return {number: decode_input(text) for number, text in entries}


class Inbox:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def accept(
        self,
        chat: Chat,
        item: Input,
        *,
        session: str = "",
        fresh: bool = False,
        limits: Limits | None = None,
    ) -> Intake:
        """Durable once it returns. An id seen in the last three days is a repeat.

        The input goes to `session`, else to the chat's current one, or with `fresh` to a new one.
        A session that it opens takes the input's id.
        """
        op = self.accepting(chat, item, session=session, fresh=fresh, limits=limits)
        return Intake(*await self._redis.call(*op))

    @staticmethod
    def accepting(
        chat: Chat,
        item: Input,
        *,
        session: str = "",
        fresh: bool = False,
        limits: Limits | None = None,
    ) -> Op:
        speaker = f"{chat.bot}:{item.person.id}" if isinstance(item, Message) else ""
        bounds = (limits.inbox, limits.messages_per_minute) if limits and speaker else (0, 0)
        where = (chat.key, encode(chat), session, int(fresh))
        return ("accept", item.id, encode(item), *where, speaker, *bounds)

    @staticmethod
    def putting(session: str, item: Input) -> Op:
        """Skips the check for repeats, so it belongs inside a write that happens once."""
        return ("put", session, encode(item))

    async def waiting(self, session: str) -> Waiting:
        return read_inbox(await self._redis.execute("HGETALL", f"by:inbox:{session}"))

    async def session_of(self, input_id: str) -> str | None:
        """Where a recent input went."""
        session: str | None = await self._redis.execute("GET", f"by:seen:{input_id}")
        return session
