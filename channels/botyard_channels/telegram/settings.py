"""The [telegram] table, and how chats are named in it."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr, field_validator

from botyard.bots.bot import Bot
from botyard.bots.channel_settings import ChannelSettings
from botyard.chat import Chat

CHANNEL = "telegram"
_GENERAL_TOPIC = 1
_PLACEHOLDERS = {"1087968824", "136817688", "777000"}
"""Senders that Telegram shares among all anonymous admins, channels and linked channels."""


def _http_url(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", value):
        raise ValueError('this is not an address; write it like "https://example.com"')
    return value.rstrip("/")


class TelegramSettings(ChannelSettings):
    token: SecretStr = SecretStr("")
    api_url: Annotated[str, AfterValidator(_http_url)] = "https://api.telegram.org"
    messages_per_second: float = Field(default=30, ge=0)
    groups: Literal["mention", "always"] = "mention"
    webhook_url: Annotated[str, AfterValidator(lambda url: url and _http_url(url))] = ""
    """Where Telegram reaches BOTYARD_PORT. Empty: poll."""

    @field_validator("token")
    @classmethod
    def _looks_like_a_token(cls, token: SecretStr) -> SecretStr:
        """Only what cannot be part of an address is refused here. The server judges the rest."""
        value = token.get_secret_value().strip()
        if not re.fullmatch(r"[\w:-]*", value, re.ASCII):
            raise ValueError('this is not a bot token; @BotFather gives one like "123456:ABC-def"')
        return SecretStr(value)

    @field_validator("allow")
    @classmethod
    def _users_and_groups(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name in _PLACEHOLDERS:
                raise ValueError(f"{name} stands for every anonymous sender; list the group's id")
            if not re.fullmatch(r"-?[0-9]+|\*", name):
                raise ValueError(f'"{name}" is not an id; write a number such as 1001, or "*"')
        return names

    @field_validator("admins")
    @classmethod
    def _only_users(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name in _PLACEHOLDERS or not re.fullmatch(r"[0-9]+", name):
                raise ValueError(f'"{name}" is not one person\'s id; write a number such as 1001')
        return names

    @property
    def off(self) -> str:
        return "" if self.token.get_secret_value() else "its token is not set"

    def chat(self, bot: str, channel: str, target: str) -> Chat:
        found = re.fullmatch(r"(-?[0-9]+)(?:/([0-9]+))?", target)
        if not found:
            raise ValueError(
                f'"{target}" is not a Telegram chat; write a user like "{channel}:1001", '
                f'a group like "{channel}:-100123" or a topic like "{channel}:-100123/45"'
            )
        return chat_at(bot, int(found[1]), int(found[2] or 0))


def settings_of(bot: Bot) -> TelegramSettings:
    settings = bot.channels[CHANNEL]
    assert isinstance(settings, TelegramSettings)
    return settings


def chat_at(bot: str, chat_id: int, topic: int = 0) -> Chat:
    """A forum's General topic is the group itself: Telegram refuses its id in a send."""
    name = f"{chat_id}/{topic}" if topic > _GENERAL_TOPIC else str(chat_id)
    return Chat(bot, CHANNEL, name, shared=chat_id < 0)


def place_of(chat: Chat) -> dict[str, int]:
    """The parameters that address a send to `chat`."""
    chat_id, _, topic = chat.id.partition("/")
    return {"chat_id": int(chat_id)} | ({"message_thread_id": int(topic)} if topic else {})
