"""Hands updates to the gateway in order: messages, button presses and migrations."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from itertools import groupby
from typing import Self

from telegram.error import TelegramError

from botyard.chat import Outgoing, derive_id
from botyard.errors import describe
from botyard.gateway.channel import Answer, Host
from botyard.store.connection import once
from botyard.store.post import posting
from botyard_channels.splitting import split_plain, utf16_len
from botyard_channels.telegram.api import Api, Json
from botyard_channels.telegram.parts import TEXT_LIMIT
from botyard_channels.telegram.reading import Reader, former_id_note
from botyard_channels.telegram.settings import chat_at

log = logging.getLogger(__name__)

KINDS = ["message", "edited_message", "callback_query"]
TOAST_LIMIT = 200
RETRY_PAUSES = (0, 0.2, 1)
_SENT_IN_PRIVATE = "Sent to you in private. If nothing comes, start a chat with me and press again."


class Updates:
    """Leaving it as a context waits for the answers to button presses."""

    def __init__(self, host: Host, api: Api, me: Json) -> None:
        self._host = host
        self._api = api
        self._reader = Reader(host, api, me)
        self._answering: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        if failure:
            for task in self._answering:
                task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)

    async def take(self, updates: Sequence[Json]) -> None:
        """When it returns, the updates may be confirmed. One that cannot be taken is skipped."""
        for together, run in groupby(updates, _is_talk):
            alike = list(run)
            for batch in [alike] if together else [[update] for update in alike]:
                try:
                    await self._take(batch)
                except Exception:
                    for update in batch:
                        await self._take_alone(update)

    async def _take_alone(self, update: Json) -> None:
        for pause in RETRY_PAUSES:
            await asyncio.sleep(pause)
            try:
                return await self._take([update])
            except Exception as error:
                problem = f"update {update['update_id']}: {type(error).__name__}: {describe(error)}"
        # If it is the store that fails, this raises too, and the update stays with Telegram.
        await self._host.keep("skipped", str(update["update_id"]))
        log.error("%s: skipped Telegram %s", self._host.bot.name, problem)
        return None

    async def _take(self, batch: Sequence[Json]) -> None:
        if _is_talk(batch[0]):
            if messages := await self._reader.read(batch):
                await self._host.receive(messages)
        elif query := batch[0].get("callback_query"):
            await self._press(query)
        else:
            message = batch[0]["message"]
            here = message["chat"]["id"]
            old, new = message.get("migrate_from_chat_id"), message.get("migrate_to_chat_id")
            await follow_migration(self._host, old or here, new or here)

    async def _press(self, query: Json) -> None:
        """An answer is for the presser alone: one too long for a toast goes to them in private."""
        private = self._reader.private_chat(query["from"])
        chat = self._reader.chat(query["message"]) if "message" in query else private
        person = await self._reader.member(query["from"], chat)
        answer = await self._host.press(chat, person, query.get("data", ""))
        if utf16_len(answer.text) >= TOAST_LIMIT and not answer.settled:
            to = private if chat.shared else chat
            whole = Outgoing(derive_id(to.key, query["id"]), to, answer.text)
            await self._host.store.apply([once(whole.id, [posting(whole)], 3600)])
            answer = Answer(_SENT_IN_PRIVATE) if chat.shared else answer
        task = asyncio.create_task(self._answer(query, answer))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)

    async def _answer(self, query: Json, answer: Answer) -> None:
        first, *more = split_plain(answer.text, TOAST_LIMIT - 1) or [""]
        toast = first + "…" * bool(more)
        if answer.settled and "message" in query:
            await self._try(self._settle(query["message"], answer.text))
        await self._try(
            self._api.call("answerCallbackQuery", callback_query_id=query["id"], text=toast)
        )

    async def _settle(self, message: Json, outcome: str) -> None:
        target = {"chat_id": message["chat"]["id"], "message_id": message["message_id"]}
        text = f"{message.get('text', '')}\n\n{outcome}"
        if "text" in message and "reply_markup" in message and utf16_len(text) <= TEXT_LIMIT:
            no_preview = {"is_disabled": True}
            await self._api.call(
                "editMessageText", **target, text=text, link_preview_options=no_preview
            )
        else:
            await self._api.call("editMessageReplyMarkup", **target)

    async def _try(self, call: Awaitable[object]) -> None:
        """The press has had its effect; showing so is a courtesy."""
        try:
            await call
        except TelegramError as error:
            log.info("%s: a button press was not acknowledged: %s", self._host.bot.name, error)


async def follow_migration(host: Host, old: int, new: int) -> None:
    """Telegram tells of it up to three ways; only the first moves anything."""
    if await host.recall(former_id_note(str(new))) is None:
        await host.move(chat_at(host.bot.name, old), chat_at(host.bot.name, new))
        await host.keep(former_id_note(str(new)), str(old))


def _is_talk(update: Json) -> bool:
    message = update.get("message")
    migration = isinstance(message, dict) and (
        "migrate_to_chat_id" in message or "migrate_from_chat_id" in message
    )
    return not migration and "callback_query" not in update
