"""Hands one message to the gateway, after opening its thread if it was written in a desk."""

import logging
from dataclasses import replace

import discord

from botyard.gateway.channel import Host, Incoming
from botyard_channels.discord.errors import THREAD_EXISTS, explain, persist
from botyard_channels.discord.people import People, named
from botyard_channels.discord.places import Place, Places
from botyard_channels.discord.reading import read
from botyard_channels.splitting import split_plain

log = logging.getLogger(__name__)
_WRITTEN = (discord.MessageType.default, discord.MessageType.reply)


class Intake:
    def __init__(self, host: Host, client: discord.Client, places: Places, people: People) -> None:
        self._host, self._client, self._places, self._people = host, client, places, people

    def wants(self, message: discord.Message) -> bool:
        """False for the bot's own messages and Discord's, such as "x pinned a message"."""
        return message.type in _WRITTEN and message.author != self._client.user

    async def take(self, message: discord.Message, place: Place, *, missed: bool) -> Place | None:
        """Safe to repeat. Returns the thread that the message has, if it is a desk's."""
        assert self._client.user
        chat = self._places.chat(place, message.author.id)
        commands = [name for name, _ in self._host.commands]
        incoming = read(message, chat, named(message.author), self._client.user.id, commands)
        if incoming is None:
            return None
        if not incoming.from_bot:
            incoming = replace(incoming, person=await self._people.person(message.author))
        if missed:
            incoming = replace(incoming, at=message.created_at.timestamp())
        thread = None
        if await self._deserves_thread(incoming, place) and await self._open(message, incoming):
            thread = Place(message.id, place.server, place.id)
            incoming = replace(incoming, chat=self._places.chat(thread, message.author.id))
        await self._host.receive([incoming])
        return thread

    async def _deserves_thread(self, incoming: Incoming, place: Place) -> bool:
        return (
            self._places.is_desk(place.id)
            and not (incoming.from_bot or incoming.command)
            and await self._host.admits(incoming.person)
        )

    async def _open(self, message: discord.Message, incoming: Incoming) -> bool:
        """A thread has the id of the message that began it, so a repeat cannot make a second."""
        if message.id in self._places.bookmarks:
            return True
        title = " ".join(incoming.text.split()) or message.author.display_name
        try:
            await persist(
                lambda: self._client.http.start_thread_with_message(
                    message.channel.id,
                    message.id,
                    name=split_plain(title[:200], 80)[0],
                    auto_archive_duration=1440,
                )
            )
        except discord.HTTPException as error:
            if error.code != THREAD_EXISTS:
                log.warning(
                    "%s answers in desk %s itself, as no thread can be opened: %s",
                    self._host.bot.name,
                    message.channel.id,
                    explain(error),
                )
                return False
        return True
