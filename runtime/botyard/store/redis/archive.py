"""Redis's side of copying sessions to SQL, letting go of them and taking them back.

See lua/archive.lua.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from botyard.store.codec import encode, pairs
from botyard.store.redis import keys
from botyard.store.redis.connection import Connection
from botyard.store.redis.script import CORE

ARCHIVE = CORE.plus("archive")
SESSIONS_AT_ONCE = 200
_FACTS_AT_ONCE = 2000
Spans = dict[str, tuple[int, int | None]]
"""For each session, its floor, and the last fact that may leave, or None for the whole session."""


def generation(fields: dict[str, str]) -> str:
    """Changes when a journal is rewritten, or when a new session takes an old one's id."""
    return f"{fields.get('created', '')} {fields.get('epoch', '')}"


@dataclass(frozen=True, slots=True)
class Copy:
    """A session's record, with its facts after number `after` and up to number `upto`."""

    session: str
    fields: dict[str, str]
    after: int
    upto: int
    facts: list[tuple[int, str]]
    listed: bool
    silent_members: list[str]
    """People who wrote to the session, and whose messages retention has removed."""

    @property
    def floor(self) -> int:
        return _number(self.fields, "floor")


class Mark(NamedTuple):
    session: str
    generation: str
    copied: int


@dataclass(frozen=True, slots=True)
class Departure:
    """Proof that SQL holds a session up to a fact, and the index entries that go with the facts."""

    session: str
    generation: str
    upto: int
    whole: bool
    """The session itself is to leave, and not only its summarised past."""
    bot: str
    runs: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    people: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Return:
    """What comes back to Redis when an archived session is needed."""

    fields: dict[str, str]
    bot: str
    listed: bool
    facts: list[tuple[int, str]]
    members: list[tuple[str, float]]


class Idle(NamedTuple):
    session: str
    bot: str
    floor: int
    seconds: float


class Archive:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def backlog(self) -> int:
        """Returns how many sessions SQL is behind on, or else 1 if it lacks spend or slots."""
        totals = self._redis.execute("EXISTS", keys.UNCOPIED_SPEND, keys.UNCOPIED_SLOTS)
        deleted = self._redis.execute("SCARD", keys.DELETED)
        sessions = await self._redis.execute("SCARD", keys.UNCOPIED) + await deleted
        return int(max(sessions, min(await totals, 1)))

    async def uncopied(self, at_leisure: bool) -> tuple[list[str], list[Copy], bool]:
        """Returns the ids of some deleted sessions, and some of what SQL lacks of the others.

        The last value says whether the batch is full, so that more may be waiting.
        """
        wanted = (SESSIONS_AT_ONCE, _FACTS_AT_ONCE, int(at_leisure))
        deleted, rows, has_more = await self._redis.call("uncopied", *wanted, script=ARCHIVE)
        copies = []
        for session, flat, after, entries, to_the_end, listed, silent in rows:
            fields = pairs(flat)
            fields.pop("phase", None)
            facts = [(int(id.partition("-")[0]), text) for id, text in pairs(entries).items()]
            upto = _number(fields, "length") if to_the_end else facts[-1][0]
            copies.append(Copy(session, fields, after, upto, facts, bool(listed), silent))
        full = bool(has_more) or len(deleted) == SESSIONS_AT_ONCE
        return deleted, copies, full or sum(len(c.facts) for c in copies) >= _FACTS_AT_ONCE

    async def mark_copied(self, deleted: Sequence[str], marks: Sequence[Mark]) -> Spans:
        """Records what SQL has made durable, and returns the summarised pasts that may leave."""
        news = (json.dumps(deleted), json.dumps(marks))
        summarised = await self._redis.call("mark_copied", *news, script=ARCHIVE)
        return {session: (floor, past) for session, floor, past in summarised}

    async def idle(self, seconds: float, skip: int) -> list[Idle]:
        found = await self._redis.call("idle", seconds, skip, SESSIONS_AT_ONCE, script=ARCHIVE)
        return [
            Idle(id, room.partition(":")[0], floor, float(age)) for id, room, floor, age in found
        ]

    async def depart(self, departures: Sequence[Departure]) -> int:
        """Returns how many whole sessions left."""
        listed = f"[{','.join(map(encode, departures))}]"
        return int(await self._redis.call("depart", listed, script=ARCHIVE))

    async def records(self, sessions: Sequence[str]) -> list[dict[str, str] | None]:
        """Returns each session's fields: none if it does not exist, and None if SQL may have it."""
        found = await self._redis.call("records", json.dumps(sessions), script=ARCHIVE)
        return [None if flat is None else pairs(flat) for flat in found]

    async def wanted(self) -> dict[str, str]:
        """Returns some of the archived sessions that are asked for, each with its request."""
        some = ("HRANDFIELD", keys.WAKING, SESSIONS_AT_ONCE, "WITHVALUES")
        return pairs(await self._redis.execute(*some))

    async def ask_to_wake(self, session: str) -> str | None:
        request: str | None = await self._redis.call("ask_to_wake", session, script=ARCHIVE)
        return request

    async def wake(self, session: str, request: str, back: Return | None) -> None:
        text = encode(back) if back else "null"
        await self._redis.call("wake", session, request, text, script=ARCHIVE)


def _number(fields: dict[str, str], name: str) -> int:
    return int(text) if (text := fields.get(name, "")).isdecimal() else 0
