"""Sessions: which one a chat is in, and where each stands."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from botyard.chat import Chat, Person, RunState
from botyard.store.codec import decode, encode, pairs
from botyard.store.connection import Connection, Op


@dataclass(frozen=True, slots=True)
class Session:
    id: str
    chat: Chat
    room: str
    """The chat's lasting name: it stays when the chat gets a new id or a new session."""
    created: float
    updated: float
    length: int
    """How many facts the journal holds."""
    busy: bool
    """A job for it is queued or at work. A run that waits for an approval has none."""
    run: str
    """The latest run, with its state and the person who began it."""
    state: RunState | None
    owner: str

    def scope(self, person: Person) -> str:
        """Whose memory, files and history are at hand: the room's if shared, else the person's."""
        return f"room:{self.room}" if self.chat.shared else f"person:{self.chat.bot}:{person.id}"


def read_session(session: str, fields: dict[str, str]) -> Session:
    return Session(
        id=session,
        chat=decode(Chat, fields["chat"]),
        room=fields["room"],
        created=float(fields["created"]),
        updated=float(fields["updated"]),
        length=int(fields.get("length", 0)),
        busy="phase" in fields,
        run=fields.get("run", ""),
        state=fields.get("state"),  # type: ignore[arg-type]
        owner=fields.get("owner", ""),
    )


class Sessions:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def get(self, session: str) -> Session | None:
        fields = pairs(await self._redis.execute("HGETALL", f"by:session:{session}"))
        return read_session(session, fields) if "chat" in fields else None

    async def current(self, chat: Chat) -> Session | None:
        session = await self._redis.execute("HGET", f"by:chat:{chat.key}", "session")
        return await self.get(session) if session else None

    async def open(self, chat: Chat, new: str, *, fresh: bool = False) -> str:
        """The chat's session. It becomes `new` when the chat has none, or with `fresh`."""
        return str(await self._redis.call(*self.opening(chat, new, fresh=fresh)))

    @staticmethod
    def opening(chat: Chat, new: str, *, fresh: bool = False) -> Op:
        return ("open", chat.key, encode(chat), new, int(fresh))

    def latest(self) -> AsyncIterator[Session]:
        """Every session, the most recently active first."""
        return self._listed("by:sessions")

    def of_room(self, room: str) -> AsyncIterator[Session]:
        return self._listed(f"by:room:{room}")

    def of_person(self, bot: str, person: str) -> AsyncIterator[Session]:
        """The sessions, shared ones too, that a person has written to."""
        return self._listed(f"by:spoke:{bot}:{person}")

    async def _listed(self, index: str) -> AsyncIterator[Session]:
        ids = await self._redis.execute("ZREVRANGE", index, 0, -1)
        for start in range(0, len(ids), 100):
            for session in await asyncio.gather(*map(self.get, ids[start : start + 100])):
                if session:
                    yield session
