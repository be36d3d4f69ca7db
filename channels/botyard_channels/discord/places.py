"""The places where messages are written, and how far the bot has read in each."""

from dataclasses import dataclass, replace

import discord

from botyard.chat import Chat
from botyard.gateway.channel import Host
from botyard.store.bookmarks import Bookmark, Bookmarks
from botyard_channels.discord.errors import persist
from botyard_channels.discord.settings import NAME, settings_of


@dataclass(frozen=True, slots=True)
class Place:
    """A channel, a thread (it has a parent) or a direct chat (it has no server)."""

    id: int
    server: int = 0
    parent: int = 0


class Places:
    def __init__(self, host: Host, client: discord.Client) -> None:
        self._host, self._client = host, client
        self._store = Bookmarks(host.store.connection, host.bot.name, NAME)
        self.bookmarks: dict[int, Bookmark] = {}
        self.direct: dict[int, int] = {}
        """The channel of each user's direct chat, as far as it is known."""

    async def load(self) -> None:
        self.bookmarks = await self._store.all()
        self.direct = {mark.user: place for place, mark in self.bookmarks.items() if mark.user}

    async def begin_direct(self, channel_id: int, user: int, after: int) -> None:
        """Discord lists no direct chats, so only one with a bookmark is read after a restart."""
        self.direct[user] = channel_id
        if channel_id not in self.bookmarks:
            self.bookmarks[channel_id] = bookmark = Bookmark(after, user=user)
            await self._store.put(channel_id, bookmark)

    async def advance(self, place: Place, message: int) -> None:
        """Call it only when everything up to `message` is safely taken in."""
        old = self.bookmarks.get(place.id) or Bookmark(-1, place.server, place.parent)
        if old.after < message:
            self.bookmarks[place.id] = bookmark = replace(old, after=message)
            await self._store.put(place.id, bookmark)

    async def find(self, channel_id: int, server: int | None) -> Place:
        if not server:
            return Place(channel_id)
        if bookmark := self.bookmarks.get(channel_id):
            return Place(channel_id, server, bookmark.parent)
        guild = self._client.get_guild(server)
        channel: object = guild and guild.get_channel_or_thread(channel_id)
        if channel is None:
            try:
                channel = await persist(lambda: self._client.fetch_channel(channel_id))
            except discord.HTTPException:
                return Place(channel_id, server)
        return Place(channel_id, server, parent_of(channel))

    def chat(self, place: Place, user: int) -> Chat:
        """The chat in which `user` is when they write in `place`."""
        bot = self._host.bot
        settings = settings_of(bot)
        if not place.server:
            self.direct[user] = place.id
            return settings.chat(bot.name, NAME, f"@{user}")
        chat = settings.chat(bot.name, NAME, str(place.id))
        return replace(chat, desk=str(place.parent)) if self.is_desk(place.parent) else chat

    def is_desk(self, channel_id: int) -> bool:
        return str(channel_id) in settings_of(self._host.bot).desks


def parent_of(channel: object) -> int:
    return channel.parent_id if isinstance(channel, discord.Thread) else 0
