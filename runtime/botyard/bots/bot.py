"""A bot's definition, as read from its folder at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from botyard.bots.channel_settings import ChannelSettings, Profile
from botyard.bots.settings import Limits, Role, Settings
from botyard.chat import Chat, Person
from botyard.redaction import Secrets


@dataclass(frozen=True, slots=True)
class Server:
    """One entry of mcp.json, with its variables filled in."""

    name: str
    transport: Literal["stdio", "http", "sse"]
    command: str = ""
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = None
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path
    tools: tuple[str, ...] = ()
    """Patterns of the tools that load with it."""
    narrows: bool = False
    """For the rest of the run, only those tools may be called."""
    requires: tuple[str, ...] = ()
    """Tools that must be tried before the run answers."""


@dataclass(frozen=True, eq=False)
class Bot:
    """Never changed: an edit on disk makes a new one, so it can be a key for what is derived."""

    name: str
    folder: Path
    version: str
    """A hash of everything below, as written."""
    instructions: str
    settings: Settings
    channels: Mapping[str, ChannelSettings]
    servers: Mapping[str, Server]
    skills: Mapping[str, Skill]
    secrets: Secrets
    warnings: tuple[str, ...] = ()
    """What was left out without stopping the bot, such as a skill that cannot be read."""

    @cached_property
    def roles(self) -> dict[str, Role]:
        return self.settings.all_roles()

    def role_of(self, person: Person, stored_role: str | None = None) -> str | None:
        """A person's role, or None for a stranger. Pairing and API keys give a `stored_role`."""
        channel = self.channels.get(person.channel)
        listed = channel.role_of(person) if channel else None
        if listed == "admin":
            return listed
        names = {person.id, *(f"{person.channel}:{group}" for group in person.groups)}
        for name, role in self.roles.items():
            if not names.isdisjoint(role.members):
                return name
        found = stored_role or listed
        return found if found in self.roles else None

    def limits_for(self, person: Person) -> Limits:
        channel = self.channels.get(person.channel)
        return channel.limits_for(person, self.settings.limits) if channel else self.settings.limits

    def profile(self, chat: Chat) -> Profile:
        """A desk named `channel:desk` is another channel's: a reminder keeps its origin's."""
        name, _, desk = chat.desk.rpartition(":")
        channel = self.channels.get(name or chat.channel)
        return channel.profile(desk) if channel else Profile()

    def chat(self, address: str) -> Chat:
        """The chat at an address such as "telegram:1001". Raises ValueError when there is none."""
        channel, _, target = address.partition(":")
        if channel not in self.channels:
            raise ValueError(f'"{address}" needs a [{channel}] table in this bot')
        return self.channels[channel].chat(self.name, channel, target)

    def has_outbox(self, chat: Chat) -> bool:
        channel = self.channels.get(chat.channel)
        return channel is not None and channel.has_outbox

    @cached_property
    def admin_chats(self) -> list[Chat]:
        """Where alerts go, and approval requests that nobody present can decide."""
        if self.settings.alerts:
            return [self.chat(address) for address in self.settings.alerts]
        return [
            chat
            for name, channel in self.channels.items()
            if channel.has_outbox and not channel.off
            for chat in channel.admin_chats(self.name, name)
        ]
