"""Reading journals. Writing takes a `Lease`."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from botyard.chat import RunState
from botyard.events import CallEnded, Fact, RunEnded, RunMoved, RunStarted
from botyard.store.codec import decode_fact, pairs
from botyard.store.connection import Connection
from botyard.store.indexes import CALL_PLACES, CALLS, LARGEST, RUNS, TOTALS

Numbered = tuple[int, Fact]
_PAGE = 500


@dataclass(frozen=True, slots=True)
class RunRecord:
    id: str
    session: str
    facts: tuple[Fact, ...]

    @property
    def state(self) -> RunState:
        moves = (f.state for f in reversed(self.facts) if isinstance(f, RunEnded | RunMoved))
        return next(moves, "running")


class Journal:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def read(
        self, session: str, start: int = 1, page: int = _PAGE
    ) -> AsyncIterator[Numbered]:
        """The facts from number `start` on. Erasure leaves gaps in the numbers."""
        while True:
            entries = await self._redis.execute(
                "XRANGE", f"by:journal:{session}", f"{start}-0", "+", "COUNT", page
            )
            for start, fact in _numbered(entries):
                yield start, fact
            if len(entries) < page:
                return
            start += 1

    async def read_back(self, session: str) -> AsyncIterator[Numbered]:
        """The facts, newest first."""
        end = "+"
        while entries := await self._redis.execute(
            "XREVRANGE", f"by:journal:{session}", end, "-", "COUNT", 100
        ):
            for numbered in _numbered(entries):
                yield numbered
            end = f"({entries[-1][0]}"

    async def wait(self, session: str, after: int, seconds: float) -> list[Numbered]:
        """The facts after number `after`, as soon as there are any; none after `seconds`."""
        wait = ("BLOCK", max(1, int(seconds * 1000)))
        command = ("XREAD", "COUNT", _PAGE, *wait, "STREAMS", f"by:journal:{session}", f"{after}-0")
        reply = await self._redis.block(*command, seconds=seconds)
        return _numbered(reply[0][1]) if reply else []

    async def run(self, run: str) -> RunRecord | None:
        """A run that has started, by its id or that of a message that joined it."""
        place = await self._redis.execute("HGET", RUNS, run)
        if not place:
            return None
        session, _, number = place.rpartition(":")
        facts: list[Fact] = []
        async for _, fact in self.read(session, int(number), page=50):
            if not facts and not isinstance(fact, RunStarted):
                return await self.run(fact.run) if fact.run != run else None
            if facts and isinstance(fact, RunStarted):
                break
            facts.append(fact)
            if isinstance(fact, RunEnded):
                break
        return RunRecord(run, session, tuple(facts)) if facts else None

    def calls(self, *, newest_first: bool = False) -> AsyncIterator[tuple[str, CallEnded]]:
        """Every call's outcome, with its session. A settled proposal appears once, as settled."""
        return self._calls("ZREVRANGE" if newest_first else "ZRANGE", CALLS)

    def largest_calls(self) -> AsyncIterator[tuple[str, CallEnded]]:
        return self._calls("ZREVRANGE", LARGEST)

    async def totals(self) -> dict[tuple[str, str, str], int]:
        """How many runs have ended, by bot, state and reason."""
        counted = pairs(await self._redis.execute("HGETALL", TOTALS))
        split = ((*key.rsplit("|", 2), count) for key, count in counted.items())
        return {(bot, state, reason): int(count) for bot, state, reason, count in split}

    async def _calls(self, command: str, index: str) -> AsyncIterator[tuple[str, CallEnded]]:
        start = 0
        while ids := await self._redis.execute(command, index, start, start + 99):
            start += len(ids)
            found = await self._redis.execute("HMGET", CALL_PLACES, *ids)
            places = [place.rpartition(":") for place in found if place]
            reads = [self._redis.execute("XRANGE", f"by:journal:{s}", n, n) for s, _, n in places]
            for (session, _, _), entries in zip(places, await asyncio.gather(*reads), strict=True):
                for _, fact in _numbered(entries):
                    if isinstance(fact, CallEnded):
                        yield session, fact


def _numbered(entries: list[Any]) -> list[Numbered]:
    return [(int(entry.partition("-")[0]), decode_fact(fields[1])) for entry, fields in entries]
