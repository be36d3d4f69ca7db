"""The Telegram channel of one bot: logging in, and everything that it sends."""

import asyncio
import contextlib
import logging
import re
import zlib
from collections.abc import Callable, Iterator, Sequence

from telegram import InputFile
from telegram.error import (
    BadRequest,
    ChatMigrated,
    Forbidden,
    InvalidToken,
    RetryAfter,
    TelegramError,
)

from botyard.chat import Attachment, Chat, Outgoing
from botyard.gateway.channel import Host, Misconfigured, Pace, TryLater, Undeliverable
from botyard_channels.splitting import split_plain
from botyard_channels.telegram import webhook
from botyard_channels.telegram.api import BAD_TOKEN, FILE_SECONDS, Api, Json, seconds_to_wait
from botyard_channels.telegram.markdown import render, with_addresses
from botyard_channels.telegram.parts import TEXT_LIMIT, Part, Text, fitted, parts_of
from botyard_channels.telegram.polling import poll
from botyard_channels.telegram.settings import chat_at, place_of, settings_of
from botyard_channels.telegram.updates import Updates, follow_migration

log = logging.getLogger(__name__)

PHOTO_LIMIT = 10 * 2**20
PHOTO_TYPES = ("image/jpeg", "image/png", "image/webp")


class TelegramChannel:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._settings = settings_of(host.bot)
        self._api = Api(self._settings)
        self._has_drafts = True

    @property
    def pace(self) -> Pace:
        per_second = self._settings.messages_per_second
        return Pace(per_second, private_gap=1, shared_gap=3) if per_second else Pace()

    async def run(self, ready: Callable[[], None]) -> None:
        async with self._api:
            try:
                me = await self._api.call("getMe")
                ready()
                await self._receive(me)
            except InvalidToken:
                raise Misconfigured(BAD_TOKEN) from None

    async def _receive(self, me: Json) -> None:
        registering = asyncio.create_task(self._register_commands())
        try:
            if self._settings.webhook_url:
                await webhook.maintain(self._host, self._api, me)
            else:
                await poll(self._host, self._api, Updates(self._host, self._api, me))
        finally:
            registering.cancel()

    async def _register_commands(self) -> None:
        commands = [
            {"command": name, "description": description[:256] or name}
            for name, description in self._host.commands
            if re.fullmatch(r"[a-z0-9_]{1,32}", name)
        ]
        try:
            await self._api.call("setMyCommands", commands=commands)
        except TelegramError as error:
            log.warning("%s: Telegram's command menu was not set: %s", self._host.bot.name, error)

    def split(self, message: Outgoing) -> Sequence[Part]:
        return parts_of(message)

    async def send(self, chat: Chat, part: Part, key: str, replacing: str | None) -> None:
        """Telegram has no use for `key`: a send that is repeated shows twice."""
        with _in_the_gateways_terms():
            try:
                await self._send(chat, part, replacing)
            except ChatMigrated as moved:
                place = place_of(chat)
                await follow_migration(self._host, place["chat_id"], moved.new_chat_id)
                new = chat_at(chat.bot, moved.new_chat_id, place.get("message_thread_id", 0))
                await self._send(new, part, None)

    async def typing(self, chat: Chat) -> None:
        with _in_the_gateways_terms():
            await self._api.call("sendChatAction", **place_of(chat), action="typing")

    async def preview(self, chat: Chat, text: str, key: str, shown: str | None) -> str | None:
        parts = list(fitted(*render(text)))
        if not parts:
            return shown
        with _in_the_gateways_terms():
            if not shown and not chat.shared and await self._draft(chat, parts[-1], key):
                return None
            return await self._show(chat, parts[-1], shown)

    async def retract(self, chat: Chat, shown: str) -> None:
        with contextlib.suppress(TelegramError):
            chat_id = place_of(chat)["chat_id"]
            await self._api.call("deleteMessage", chat_id=chat_id, message_id=shown)

    async def _draft(self, chat: Chat, part: Text, key: str) -> bool:
        if not self._has_drafts:
            return False
        draft_id = zlib.crc32(key.encode()) >> 1 or 1
        try:
            await self._api.call(
                "sendMessageDraft", **place_of(chat), draft_id=draft_id, **_words(part)
            )
        except InvalidToken:  # the library's word for a 404: the server does not know the method
            self._has_drafts = False
        except BadRequest:
            return False
        return self._has_drafts

    async def _send(self, chat: Chat, part: Part, replacing: str | None) -> None:
        if isinstance(part, Attachment):
            await self._upload(chat, part)
            if replacing:
                await self.retract(chat, replacing)
            return
        try:
            await self._show(chat, part, replacing)
        except BadRequest:
            if not part.entities:
                raise
            *firsts, last = split_plain(with_addresses(part.text, part.entities), TEXT_LIMIT)
            for plain in [*map(Text, firsts), Text(last, buttons=part.buttons)]:
                await self._show(chat, plain, replacing)
                replacing = None

    async def _show(self, chat: Chat, part: Text, replacing: str | None) -> str:
        """Returns the id of the message that now holds `part`."""
        place = place_of(chat)
        # To make a link's preview, Telegram would fetch any address that the model wrote.
        content = _words(part) | {"link_preview_options": {"is_disabled": True}}
        if part.buttons:
            row = [{"text": button.label, "callback_data": button.data} for button in part.buttons]
            content["reply_markup"] = {"inline_keyboard": [row]}
        if replacing:
            target = {"chat_id": place["chat_id"], "message_id": replacing}
            try:
                await self._api.call("editMessageText", **target, **content)
                return replacing
            except (BadRequest, InvalidToken) as error:
                if "not modified" in error.message:
                    return replacing
            await self.retract(chat, replacing)
        return str((await self._api.call("sendMessage", **place, **content))["message_id"])

    async def _upload(self, chat: Chat, file: Attachment) -> None:
        data = await self._host.store.blobs.get(file.blob)
        if data is None:
            raise Undeliverable(f"{file.name} is no longer stored")
        upload = InputFile(data, filename=re.sub(r"[\x00-\x1f]", " ", file.name))
        if file.media_type in PHOTO_TYPES and file.size <= PHOTO_LIMIT:
            with contextlib.suppress(BadRequest):  # what is refused as a photo passes as a file
                await self._api.call("sendPhoto", FILE_SECONDS, **place_of(chat), photo=upload)
                return
        await self._api.call("sendDocument", FILE_SECONDS, **place_of(chat), document=upload)


def _words(part: Text) -> Json:
    return {"text": part.text, "entities": part.entities or None}


@contextlib.contextmanager
def _in_the_gateways_terms() -> Iterator[None]:
    try:
        yield
    except RetryAfter as error:
        raise TryLater("Telegram's flood limit", seconds_to_wait(error)) from None
    except (BadRequest, Forbidden) as error:
        raise Undeliverable(error.message) from None
    except TelegramError as error:
        raise TryLater(error.message) from None
