"""What running processes report about each bot, for the others to show."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass

from botyard.store.codec import decode, encode
from botyard.store.connection import Connection


@dataclass(frozen=True, slots=True)
class Health:
    bot: str
    part: str
    """A channel's name, `mcp:<server>` or `definition`."""
    problem: str
    """Empty when all is well."""
    at: float
    due: float
    """The report is overdue after this time."""

    @property
    def ok(self) -> bool:
        return not self.problem and time.time() <= self.due

    @property
    def detail(self) -> str:
        overdue = f"no sign of life for {time.time() - self.at:.0f} s"
        return self.problem or ("" if self.ok else overdue)


@dataclass(frozen=True, slots=True)
class ToolEntry:
    name: str
    group: str
    read_only: bool


class Status:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def report(self, bot: str, part: str, problem: str = "", *, valid_for: float) -> None:
        health = Health(bot, part, problem, time.time(), time.time() + valid_for)
        await self._redis.execute("HSET", f"by:health:{bot}", part, encode(health))

    async def retire(self, bot: str, part: str) -> None:
        await self._redis.execute("HDEL", f"by:health:{bot}", part)

    async def health(self, bot: str) -> list[Health]:
        reports = await self._redis.execute("HVALS", f"by:health:{bot}")
        return sorted((decode(Health, text) for text in reports), key=lambda health: health.part)

    async def publish_tools(self, bot: str, tools: Iterable[ToolEntry]) -> None:
        rows = [(tool.name, tool.group, tool.read_only) for tool in tools]
        await self._redis.execute("SET", f"by:tools:{bot}", json.dumps(rows))

    async def tools(self, bot: str) -> list[ToolEntry]:
        """The catalog as a worker last saw it, before any policy."""
        rows = json.loads(await self._redis.execute("GET", f"by:tools:{bot}") or "[]")
        return [ToolEntry(*row) for row in rows]
