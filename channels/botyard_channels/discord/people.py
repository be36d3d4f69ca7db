"""Who someone is, with the Discord roles that they hold now."""

import time

import discord

from botyard.chat import Person
from botyard.gateway.channel import Host
from botyard_channels.discord.errors import UNKNOWN_MEMBER, persist
from botyard_channels.discord.settings import NAME, settings_of

ROLES_TRUSTED_SECONDS = 30
User = discord.User | discord.Member


def named(user: User) -> Person:
    """A person whose roles are not at issue."""
    return Person(f"{NAME}:{user.id}", user.display_name)


class People:
    """Discord tells a person's roles only with what they do, live, in that same server.

    For a direct message, a missed message or another server, they are looked up.
    """

    def __init__(self, host: Host, client: discord.Client) -> None:
        self._host, self._client = host, client
        self._seen: dict[tuple[int, int], tuple[float, set[int]]] = {}

    async def person(self, user: User) -> Person:
        servers = self._servers_that_matter()
        roles: set[int] = set()
        if isinstance(user, discord.Member):
            roles = {user.guild.id, *user._roles}  # a server's id is that of its @everyone
            if user.guild.id in servers:
                self._seen[user.guild.id, user.id] = (time.monotonic(), set(roles))
        for server in servers:
            roles |= await self._roles_in(server, user.id)
        return Person(f"{NAME}:{user.id}", user.display_name, tuple(sorted(map(str, roles))))

    async def holders(self, role: discord.Role) -> list[int]:
        """Those who hold a role, of the people that the bot has met. It may not list the rest."""
        met = await self._host.store.members.in_group(self._host.bot.name, str(role.id))
        users = [int(person.partition(":")[2]) for person in met]
        return [u for u in users if role.id in await self._roles_in(role.guild.id, u)]

    def _servers_that_matter(self) -> list[int]:
        """Those with a role that bot.toml names, and those whose roles are not known yet."""
        bot = self._host.bot
        settings = settings_of(bot)
        members = (member for role in bot.roles.values() for member in role.members)
        names = {*settings.allow, *settings.admins, *(m.removeprefix(f"{NAME}:") for m in members)}
        ids = [int(name) for name in names if name.isdecimal()]
        return [
            server.id
            for server in self._client.guilds
            if ids and (server.unavailable or any(map(server.get_role, ids)))
        ]

    async def _roles_in(self, server: int, user: int) -> set[int]:
        seen = self._seen.get((server, user))
        if seen and time.monotonic() - seen[0] < ROLES_TRUSTED_SECONDS:
            return seen[1]
        try:
            member = await persist(lambda: self._client.http.get_member(server, user))
            roles = {server, *map(int, member["roles"])}
        except discord.HTTPException as error:
            roles = seen[1] if seen and error.code != UNKNOWN_MEMBER else set()
        self._seen[server, user] = (time.monotonic(), roles)
        return roles
