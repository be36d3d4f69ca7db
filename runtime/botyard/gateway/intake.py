"""Turns what a platform delivered into input for a session, or into one clear refusal."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from botyard.bots.bot import Bot
from botyard.chat import Attachment, Chat, Outgoing, derive_id
from botyard.errors import describe
from botyard.gateway.channel import Incoming, IncomingFile
from botyard.gateway.commands import COMMANDS, answer_in_chat, input_id
from botyard.gateway.people import pairing_offer, scrubbed
from botyard.inputs import Message, Mode
from botyard.store.chats import Chats
from botyard.store.connection import once
from botyard.store.inbox import Intake
from botyard.store.post import posting
from botyard.store.store import Store
from botyard.tools.policy import has_less_authority

log = logging.getLogger(__name__)

BOT_MESSAGES = 6
"""From other bots in one chat in an hour, unless a person speaks in between."""
_QUOTE_CHARS = 4000
_DOWNLOAD_SECONDS = 30
_DOWNLOADS_AT_ONCE = 5
_REFUSALS = {
    "full": "Too many messages are waiting here, so I did not take your latest. "
    "Send them again once I have caught up.",
    "flood": "You are sending messages faster than I may take them, so I did not take your latest. "
    "Send them again in a minute.",
}


class Refused(ValueError):
    """Input past a limit. The text is for whoever sent it."""


async def take(bot: Bot, store: Store, chat: Chat, message: Message, session: str = "") -> Intake:
    """Accepts a message from someone who has a role. Raises `Refused` when it is too large."""
    limits, scrub = bot.limits_for(message.person), bot.secrets.scrub
    _check_length(message.text, limits.message_chars)
    for file in message.attachments:
        _check_size(file.name, file.size, limits.attachment_bytes)
    clean = replace(
        message,
        person=scrubbed(bot, message.person),
        text=scrub(message.text),
        quote=_shortened(scrub(message.quote)),
        attachments=tuple(replace(file, name=scrub(file.name)) for file in message.attachments),
    )
    return await store.inbox.accept(chat, clean, session=session, limits=limits)


async def receive(bot: Bot, store: Store, messages: Sequence[Incoming]) -> None:
    """Takes a batch in. Its chats go side by side, and share their round trips to the store."""
    chats: dict[str, list[Incoming]] = {}
    for message in messages:
        chats.setdefault(message.chat.key, []).append(message)
    batch = _Batch(bot, store)
    await asyncio.gather(*map(batch.take_in_order, chats.values()))


class _Batch:
    def __init__(self, bot: Bot, store: Store) -> None:
        self._bot, self._store, self._chats = bot, store, Chats(store.connection)
        self._downloads = asyncio.Semaphore(_DOWNLOADS_AT_ONCE)
        self._received = time.time()

    async def take_in_order(self, messages: list[Incoming]) -> None:
        # Files are fetched first, so that the parts of an album reach the inbox together.
        fetches = [self._fetch_all(message) for message in messages if message.files]
        fetched = iter(await asyncio.gather(*fetches, return_exceptions=True))
        for message in messages:
            files = next(fetched) if message.files else ()
            try:
                if isinstance(files, BaseException):
                    raise files
                await self._take(message, files)
            except Refused as refusal:
                await self._tell(message, str(refusal), topic=str(refusal), quiet_for=10)
            except Exception:  # the platform would deliver it for ever, and hold up the rest
                log.exception("%s: a message could not be taken", message.chat.key)
                text = "Something went wrong, and I could not take that message."
                await self._tell(message, text, topic="fault", quiet_for=10)

    async def _take(self, message: Incoming, files: tuple[Attachment, ...]) -> None:
        bot, store, chat = self._bot, self._store, message.chat
        if self._ignores(message):
            return
        role = await store.members.role_of(bot, message.person)
        if role is None:
            await self._offer_pairing(message)
        elif not await self._within_bot_cap(message):
            log.debug("%s: other bots have said enough for now", chat.key)
        elif message.command in COMMANDS:
            await self._command(message, role)
        elif message.text.strip() or message.command or message.files or message.quote:
            intake = await take(bot, store, chat, await self._message(message, role, files))
            if refusal := _REFUSALS.get(intake.outcome):
                await self._tell(message, refusal, topic=intake.outcome, quiet_for=60)

    def _ignores(self, message: Incoming) -> bool:
        if message.command and (message.edited or message.from_bot):
            return True
        return message.from_bot and not self._allows_bots(message.chat)

    def _allows_bots(self, chat: Chat) -> bool:
        settings = self._bot.channels.get(chat.channel)
        return settings is not None and settings.allow_bots

    async def _within_bot_cap(self, message: Incoming) -> bool:
        name = f"bots:{message.chat.key}"
        if message.from_bot and message.addressed:
            return await self._chats.tally(name, message.key, most=BOT_MESSAGES, seconds=3600)
        if not message.from_bot and self._allows_bots(message.chat):
            await self._chats.reset_tally(name)
        return True

    async def _offer_pairing(self, message: Incoming) -> None:
        if not message.addressed or message.from_bot or message.edited:
            return
        if offer := await pairing_offer(self._bot, self._store, message.chat, message.person):
            await self._tell(message, offer, topic="pairing", quiet_for=600)

    async def _command(self, message: Incoming, role: str) -> None:
        most = self._bot.limits_for(message.person).messages_per_minute
        name = f"commands:{self._bot.name}:{message.person.id}"
        if await self._chats.tally(name, message.key, most=most, seconds=60):
            await answer_in_chat(self._bot, self._store, message, role)
        else:
            await self._tell(message, _REFUSALS["flood"], topic="flood", quiet_for=60)

    async def _message(
        self, message: Incoming, role: str, files: tuple[Attachment, ...]
    ) -> Message:
        text = f"/{message.command} {message.text}".rstrip() if message.command else message.text
        if message.edited:
            text = f"(An earlier message of mine, edited to read:)\n{text}"
        if not files:
            text += "".join(f"\n(a file that was not opened: {f.name})" for f in message.files)
        return Message(
            id=input_id(message),
            person=message.person,
            text=text,
            mode=await self._mode(message),
            at=message.at or self._received,
            received=self._received,
            attachments=files,
            quote=message.quote,
            untrusted=await self._doubt(message, role),
            partial=message.partial,
        )

    async def _mode(self, message: Incoming) -> Mode:
        if not message.addressed or (
            message.chat.shared and await self._chats.held_by(message.chat)
        ):
            return "inject"
        if message.edited:  # mending a typo must not do a finished job again
            session = await self._store.sessions.current(message.chat)
            at_work = session and session.state == "running" and session.owner == message.person.id
            return "auto" if at_work else "inject"
        return "auto"

    async def _doubt(self, message: Incoming, role: str) -> str:
        if not (message.quote and message.quoted):
            return ""
        theirs = await self._store.members.role_of(self._bot, message.quoted)
        if theirs and not has_less_authority(self._bot, theirs, role):
            return ""
        return f"a quoted message from {message.quoted.id}"

    async def _fetch_all(self, message: Incoming) -> tuple[Attachment, ...]:
        """Nothing for a stranger, for a repeat, or for a message that is not meant for the bot."""
        wanted = message.addressed and not message.edited and message.command not in COMMANDS
        if (
            not wanted
            or self._ignores(message)
            or not await self._store.members.role_of(self._bot, message.person)
            or await self._store.inbox.session_of(input_id(message))
        ):
            return ()
        most = self._bot.limits_for(message.person).attachment_bytes
        for file in message.files:
            _check_size(file.name, file.size or 0, most)
        blobs = (derive_id(input_id(message), number) for number in range(len(message.files)))
        return tuple([await self._fetch(next(blobs), file, most) for file in message.files])

    async def _fetch(self, blob: str, file: IncomingFile, most: int) -> Attachment:
        async with self._downloads:
            try:
                async with asyncio.timeout(_DOWNLOAD_SECONDS):
                    data = await _download(file)
            except Exception as error:
                log.warning("%s: a download failed: %s", self._bot.name, describe(error))
                raise Refused(
                    f'I could not download "{file.name}", so I did not take that message. '
                    "Please send it again."
                ) from None
            _check_size(file.name, len(data), most)
            return await self._store.blobs.attach(blob, file.name, file.media_type, data)

    async def _tell(self, message: Incoming, text: str, *, topic: str, quiet_for: float) -> None:
        """Answers a message once, unless its sender has just been told about `topic`."""
        if not message.addressed or message.from_bot:
            return
        name = derive_id(input_id(message), "refused")
        notice = posting(Outgoing(name, message.chat, self._bot.secrets.scrub(text)))
        recently = derive_id(message.chat.key, message.person.id, topic)
        await self._store.apply([once(recently, [once(name, [notice], 86_400)], quiet_for)])


async def _download(file: IncomingFile) -> bytes:
    for pause in (0.2, 0.8):
        try:
            return await file.download()
        except Exception:
            await asyncio.sleep(pause)
    return await file.download()


def _check_length(text: str, most: int) -> None:
    if len(text) > most:
        raise Refused(f"That message has {len(text):,} characters, and I take up to {most:,}.")


def _check_size(name: str, size: int, most: int) -> None:
    if size > most:
        raise Refused(
            f'"{name}" is too large: it has {size:,} bytes, and I take files of up to {most:,}. '
            "I did not take that message."
        )


def _shortened(quote: str) -> str:
    return quote if len(quote) <= _QUOTE_CHARS else f"{quote[:_QUOTE_CHARS]} [cut]"
