"""The gateway as one channel of one bot sees it."""

import asyncio
import logging
import time
from collections.abc import Sequence

from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.chat import Chat, Person
from botyard.gateway import buttons, intake
from botyard.gateway.channel import Answer, Incoming, Plugin
from botyard.gateway.commands import COMMANDS, run_command
from botyard.gateway.people import record_groups
from botyard.gateway.tenure import Tenure
from botyard.store.chats import Chats
from botyard.store.routes import Notes
from botyard.store.store import Store

log = logging.getLogger(__name__)


class ChannelHost:
    """With a `tenure`, nothing is taken in or acknowledged while the route may be another's."""

    def __init__(
        self,
        project: Project,
        store: Store,
        bot: Bot,
        channel: str,
        plugin: Plugin,
        tenure: Tenure | None = None,
    ) -> None:
        self._follows_groups = not plugin.local_groups
        self._project, self._bot, self._channel, self._tenure = project, bot, channel, tenure
        self.store = store
        self.commands = [(name, command.description) for name, command in COMMANDS.items()]
        self._notes = Notes(store.connection, bot.name, channel)
        self._problem = ""
        self._due = 0.0

    @property
    def bot(self) -> Bot:
        """A channel that is about to be stopped still sees the last definition that had it."""
        current = self._project.bots.get(self._bot.name)
        if current and self._channel in current.channels:
            self._bot = current
        return self._bot

    async def receive(self, messages: Sequence[Incoming]) -> None:
        await self._meet(*(message.person for message in messages))
        await intake.receive(self.bot, self.store, messages)
        await self._confirm()

    async def admits(self, person: Person) -> bool:
        await self._meet(person)
        return await self.store.members.role_of(self.bot, person) is not None

    async def command(self, message: Incoming) -> Answer:
        await self._meet(message.person)
        return await run_command(self.bot, self.store, message)

    async def press(self, chat: Chat, person: Person, data: str) -> Answer:
        await self._meet(person)
        return await buttons.press(self.bot, self.store, chat, person, data)

    async def move(self, old: Chat, new: Chat) -> None:
        await Chats(self.store.connection).move(old, new)

    async def recall(self, key: str) -> str | None:
        return await self._notes.get(key)

    async def keep(self, key: str, value: str) -> None:
        await self._notes.put(key, value, self._tenure.lease if self._tenure else None)

    async def healthy(self, valid_for: float) -> None:
        await self._confirm()
        now = time.monotonic()
        # A report is good for a little longer than asked, so a busy channel's polls write few.
        slack = min(valid_for / 10, 5)
        if not self._problem and 0 <= self._due - (now + valid_for) <= slack:
            return
        if self._problem:
            log.info("%s:%s works again", self._bot.name, self._channel)
        self._problem, self._due = "", now + valid_for + slack
        await self.store.status.report(self._bot.name, self._channel, valid_for=valid_for + slack)

    async def unhealthy(self, problem: str) -> None:
        await self._confirm()
        problem = self.bot.secrets.scrub(problem) or "it has failed"
        if problem != self._problem:
            log.warning("%s:%s: %s", self._bot.name, self._channel, problem)
        self._problem = problem
        await self.store.status.report(self._bot.name, self._channel, problem, valid_for=0)

    async def _meet(self, *people: Person) -> None:
        await self._confirm()
        if self._follows_groups:
            latest = {person.id: person for person in people}.values()
            await asyncio.gather(*(record_groups(self.bot, self.store, one) for one in latest))

    async def _confirm(self) -> None:
        if self._tenure:
            await self._tenure.confirm()
