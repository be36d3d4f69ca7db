"""The gateway's implementation of `Host`, for one channel of one bot."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.gateway import buttons, intake, ratings
from botyard.gateway.channel import Answer, Incoming, Plugin
from botyard.gateway.checking import Malformed, check_chat, check_message, check_person, check_text
from botyard.gateway.commands import load_commands, post_once, run_command
from botyard.gateway.commands.background import BackgroundCommands
from botyard.gateway.route_lease import RouteLease
from botyard.messages import Attachment, Chat, Outgoing, Person, derive_id, new_id
from botyard.store.redis.outbox import alert_op
from botyard.store.store import Store

log = logging.getLogger(__name__)


class ChannelHost:
    """A host that, given a `lease`, accepts and confirms nothing while that is uncertain."""

    def __init__(
        self,
        project: Project,
        store: Store,
        bot: Bot,
        channel: str,
        plugin: Plugin,
        lease: RouteLease | None = None,
    ) -> None:
        self._follows_groups = not plugin.local_groups
        self._project, self._bot, self._channel, self._lease = project, bot, channel, lease
        self.store = store
        self.commands = [(name, command.description) for name, command in load_commands().items()]
        self.plugin_commands = {name for name, one in load_commands().items() if one.from_plugin}
        self.background = BackgroundCommands(store, bot.name, channel)
        self._notes = store.channel_notes(bot.name, channel)
        self._bookmarks = store.bookmarks(bot.name, channel)
        self._problem = ""
        self._due = 0.0

    @property
    def bot(self) -> Bot:
        """The bot's current definition, or the last one that still had this channel."""
        current = self._project.bots.get(self._bot.name)
        if current and self._channel in current.channels:
            self._bot = current
        return self._bot

    async def receive(self, messages: Sequence[Incoming]) -> None:
        messages = [message for message in messages if await self._is_well_formed(message)]
        await self._prepare(*(message.person for message in messages))
        for command, role in await intake.receive(self.bot, self.store, messages):
            await self.background.start(self.bot, command, role)
        await self._confirm_lease()

    async def admits(self, person: Person) -> bool:
        check_person(person)
        await self._prepare(person)
        return await self.store.members.role_of(self.bot, person) is not None

    async def command(self, message: Incoming) -> Answer:
        check_message(message)
        await self._prepare(message.person)
        return await run_command(self.bot, self.store, message)

    async def press(self, chat: Chat, person: Person, data: str) -> Answer:
        check_chat(chat)
        check_person(person)
        check_text("data", data)
        await self._prepare(person)
        return await buttons.press(self.bot, self.store, chat, person, data)

    async def react(self, message: str, person: Person, emoji: str, *, added: bool = True) -> None:
        check_text("message", message)
        check_person(person)
        check_text("emoji", emoji)
        if run := await self.store.answers.run_of(f"{self._bot.name}:{self._channel}", message):
            await self._prepare(person)
            await ratings.react(self.bot, self.store, person, run, emoji, added)

    async def post(self, chat: Chat, text: str, key: str) -> None:
        check_chat(chat)
        check_text("text", text)
        if (chat.bot, chat.channel) != (self._bot.name, self._channel):
            raise ValueError(f"{chat.key} is not a chat of {self._bot.name}:{self._channel}")
        notice = Outgoing(derive_id(chat.key, key), chat, self.bot.secrets.scrub(text))
        await post_once(self.store, notice)

    async def alert(self, topic: str, text: str) -> None:
        check_text("text", text)
        topic = f"{self._channel}:{topic}"
        await self.store.apply([alert_op(self.bot, topic, text, quiet_for=86_400, cause=new_id())])

    async def read_file(self, file: Attachment) -> bytes | None:
        return await self.store.blobs.get(file.blob)

    async def people_in(self, group: str) -> list[Person]:
        people = map(Person, await self.store.members.in_group(self._bot.name, group))
        return [person for person in people if person.channel == self._channel]

    async def move(self, old: Chat, new: Chat) -> None:
        check_chat(old)
        check_chat(new)
        await self.store.chats.move(old, new)

    async def recall(self, key: str) -> str | None:
        return await self._notes.get(key)

    async def keep(self, key: str, value: str, *, seconds: float | None = None) -> None:
        if seconds is not None and not 0 < seconds < 1e10:
            raise ValueError(f"a note cannot last {seconds} seconds")
        await self._notes.put(key, value, self._lease.claim if self._lease else None, seconds)

    async def recall_about(self, person: Person, key: str) -> str | None:
        return await self.store.person_notes(self._bot.name, person.id).get(key)

    async def keep_about(self, person: Person, key: str, value: str) -> None:
        check_person(person)
        notes = self.store.person_notes(self._bot.name, person.id)
        await notes.put(key, value, self.bot.settings.retention)

    async def tally(self, name: str, item: str, *, most: int, seconds: int) -> bool:
        name = f"channel:{self._bot.name}:{self._channel}:{name}"
        return await self.store.chats.tally(name, item, most=most, seconds=seconds)

    async def bookmarks(self) -> dict[str, str]:
        return await self._bookmarks.all()

    async def set_bookmark(self, place: str, position: str) -> None:
        await self._bookmarks.put(place, position)

    async def healthy(self, valid_for: float) -> None:
        await self._confirm_lease()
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
        await self._confirm_lease()
        problem = self.bot.secrets.scrub(problem) or "it has failed"
        if problem != self._problem:
            log.warning("%s:%s: %s", self._bot.name, self._channel, problem)
        self._problem = problem
        await self.store.status.report(self._bot.name, self._channel, problem, valid_for=0)

    async def _is_well_formed(self, message: Incoming) -> bool:
        """Refuses a malformed message without raising, which would have it delivered for ever."""
        try:
            check_message(message)
        except Malformed as fault:
            where = f"{self._bot.name}:{self._channel}"
            log.error("%s: the message with key %a is refused: %s", where, message.key, fault)
            with suppress(Malformed):  # There is then no chat to tell, or nobody.
                check_chat(message.chat)
                if await self.admits(message.person):
                    text = f"I could not take that message: {fault}."
                    await intake.tell(self.bot, self.store, message, text, "malformed", 10)
            return False
        return True

    async def _prepare(self, *people: Person) -> None:
        await self._confirm_lease()
        if self._follows_groups:
            latest = {person.id: person for person in people}.values()
            await asyncio.gather(*map(self._record_groups, latest))

    async def _record_groups(self, person: Person) -> None:
        """Stores a person's current groups, so that their earlier runs are checked against them."""
        bot, store = self._bot.name, self.store
        if set(await store.members.groups_of(bot, person)) != set(person.groups):
            await store.apply([store.members.set_groups_op(bot, person)])

    async def _confirm_lease(self) -> None:
        if self._lease:
            await self._lease.confirm()
