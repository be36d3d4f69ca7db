"""The [discord] table of bot.toml."""

import fnmatch
import re
from typing import Annotated, Self, cast

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from botyard.bots.bot import Bot
from botyard.bots.channel_settings import ChannelSettings, Exposure, Profile
from botyard.bots.table import Table
from botyard.chat import Chat
from botyard.errors import did_you_mean

NAME = "discord"
API_URL = "https://discord.com/api/v10"
GATEWAY_URL = "wss://gateway.discord.gg/"


def _id(value: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]{0,19}", value):
        raise ValueError(
            f'"{value}" is not a Discord id; turn on Developer Mode in Discord, '
            "then right-click the user, role or channel and copy its id"
        )
    return value


Id = Annotated[str, AfterValidator(_id)]
IdOrEveryone = Annotated[str, AfterValidator(lambda value: value if value == "*" else _id(value))]


class Desk(Table):
    instructions: str = ""
    skills: tuple[str, ...] = ("*",)
    tools: tuple[str, ...] = ("*",)
    base: tuple[str, ...] | None = None
    exposure: Exposure | None = None


class DiscordSettings(ChannelSettings):
    token: SecretStr
    allow: tuple[IdOrEveryone, ...] = ()
    admins: tuple[Id, ...] = ()
    desks: tuple[Id, ...] = ()
    desk: dict[Id, Desk] = {}
    api_url: str = API_URL
    gateway_url: str = GATEWAY_URL
    messages_per_second: float = Field(default=40, ge=0)

    @field_validator("api_url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        if not re.match(r"https?://[^/\s]", url):
            raise ValueError(f'write an address like "{API_URL}"')
        return url.rstrip("/")

    @field_validator("gateway_url")
    @classmethod
    def _is_websocket(cls, url: str) -> str:
        if not re.match(r"wss?://[^/\s]", url):
            raise ValueError(f'write an address like "{GATEWAY_URL}"')
        return url

    @model_validator(mode="after")
    def _desks_are_listed(self) -> Self:
        for desk in self.desk:
            if desk not in self.desks:
                raise ValueError(f"[discord.desk.{desk}] is for no desk; add {desk} to desks")
        return self

    @property
    def off(self) -> str:
        return "" if self.token.get_secret_value().strip() else "its token is not set"

    def verify(self, bot: Bot) -> None:
        for id, desk in self.desk.items():
            for skill in desk.skills:
                unreadable = any(skill in warning for warning in bot.warnings)
                if not (skill == "*" or unreadable or fnmatch.filter(bot.skills, skill)):
                    hint = did_you_mean(skill, bot.skills)
                    raise ValueError(f'desk.{id}.skills: there is no skill "{skill}"{hint}')

    def profile(self, desk: str) -> Profile:
        if (own := self.desk.get(desk)) is None:
            return super().profile(desk)
        base = self.base if own.base is None else own.base
        return Profile(own.exposure or self.exposure, base, own.tools, own.skills, own.instructions)

    def chat(self, bot: str, channel: str, target: str) -> Chat:
        """`target` is the id of a channel or thread, or `@` and a user's id."""
        _id(target.removeprefix("@"))
        desk = target if target in self.desks else ""
        return Chat(bot, channel, target, shared=not target.startswith("@"), desk=desk)

    def admin_chats(self, bot: str, channel: str) -> list[Chat]:
        """Only Discord can tell a role's id from a user's, so the sender sorts them out."""
        return [self.chat(bot, channel, f"@{admin}") for admin in self.admins]


def settings_of(bot: Bot) -> DiscordSettings:
    return cast(DiscordSettings, bot.channels[NAME])
