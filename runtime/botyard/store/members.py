"""Membership that is stored and not configured: pairings, API keys and platform groups."""

import asyncio
import json
from dataclasses import replace

from botyard.bots.bot import Bot
from botyard.chat import Person
from botyard.store.codec import pairs
from botyard.store.connection import Connection, Op

EVERY_BOT = "*"


class Members:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def role_of(self, bot: Bot, person: Person) -> str | None:
        """The person's role right now, however old `person` is. None for a stranger."""
        if not person.groups and bot.role_of(person) == "admin":
            return "admin"
        execute = self._redis.execute
        here, everywhere, groups = await asyncio.gather(
            execute("HGET", f"by:members:{bot.name}", person.id),
            execute("HGET", f"by:members:{EVERY_BOT}", person.id),
            execute("HGET", f"by:groups:{bot.name}", person.id),
        )
        if groups is not None:
            person = replace(person, groups=tuple(json.loads(groups)))
        return bot.role_of(person, here or everywhere)

    async def listed(self, bot: str) -> dict[str, str]:
        """Stored roles, by person."""
        return pairs(await self._redis.execute("HGETALL", f"by:members:{bot}"))

    async def in_group(self, bot: str, group: str) -> list[str]:
        """The people who were in a platform group when last seen."""
        known = pairs(await self._redis.execute("HGETALL", f"by:groups:{bot}"))
        return [person for person, groups in known.items() if group in json.loads(groups)]

    @staticmethod
    def adding(bot: str, person: str, role: str) -> Op:
        return ("HSET", f"by:members:{bot}", person, role)

    @staticmethod
    def removing(bot: str, person: str) -> Op:
        return ("HDEL", f"by:members:{bot}", person)

    @staticmethod
    def regrouping(bot: str, person: Person) -> Op:
        """Records a person's groups as the platform reports them now."""
        return ("HSET", f"by:groups:{bot}", person.id, json.dumps(person.groups))
