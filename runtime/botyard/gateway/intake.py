"""Turns what a platform delivered into input for a session, or into one clear refusal."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from botyard import clock
from botyard.bots.bot import Bot
from botyard.errors import describe
from botyard.gateway.channel import Incoming, IncomingFile
from botyard.gateway.commands import answer_in_chat, input_id, load_commands
from botyard.gateway.link_codes import screened
from botyard.gateway.people import pairing_offer, scrubbed
from botyard.gateway.staff import is_between_people
from botyard.messages import Attachment, Chat, Message, Mode, Outgoing, derive_id, new_id
from botyard.redaction import without_link_codes
from botyard.store.disk import NoRoom
from botyard.store.files.objects import FilesDown
from botyard.store.redis.inbox import Inbox, Intake
from botyard.store.redis.ops import Op, once_op
from botyard.store.redis.outbox import post_op
from botyard.store.store import Store
from botyard.tools.policy import has_less_authority

log = logging.getLogger(__name__)

BOT_MESSAGES = 6
"""How often other bots may address a chat in an hour, unless a person speaks in between."""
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
    """Raised for input past a limit. Its text is meant for the sender."""


@dataclass(frozen=True, slots=True)
class Received:
    """A file that is held in memory until its message is known to be taken."""

    file: Attachment
    data: bytes


async def accept(
    bot: Bot,
    store: Store,
    chat: Chat,
    message: Message,
    session: str = "",
    *,
    key: str = "",
    fresh: bool = False,
    files: Sequence[Received] = (),
) -> Intake:
    """Accepts a message from someone who has a role. Raises `Refused` when it is too large.

    The bytes of its `files` are stored first, since a worker may read them at once, but none in
    vain. Raises `NoRoom` if they cannot be.
    """
    message, limits = _cleaned(bot, message), bot.limits_for(message.person)
    if files and not fresh:
        refusal = await store.inbox.refusal(chat, message, limits, key, session)
        if refusal:
            return refusal
    try:
        for one in files:
            await store.blobs.put(one.file.blob, one.data, (bot.name, message.person.id))
        intake = await store.inbox.accept(
            chat, message, session=session, fresh=fresh, limits=limits, key=key
        )
    except Exception:
        await _discard(store, files)
        raise
    if intake.outcome != "accepted":
        await _discard(store, files)
    return intake


async def _discard(store: Store, files: Sequence[Received]) -> None:
    for one in files:
        await store.blobs.discard(one.file.blob)


async def refuse(
    bot: Bot, store: Store, message: Incoming, text: str, topic: str = "", quiet_for: float = 0
) -> None:
    """Refuses a message for good: its sender may send it again, so no repeat of it is taken."""
    if message.addressed and not message.from_bot:
        telling = _telling_op(bot, message, text, topic, quiet_for)
        await store.apply([Inbox.decline_op(input_id(message), telling)])


async def tell(
    bot: Bot, store: Store, message: Incoming, text: str, topic: str, quiet_for: float
) -> None:
    """Answers a message and leaves its key free, as for a stranger or a key that may be wrong."""
    if message.addressed and not message.from_bot:
        await store.apply([_telling_op(bot, message, text, topic, quiet_for)])


def _telling_op(bot: Bot, message: Incoming, text: str, topic: str, quiet_for: float) -> Op:
    """Answers a message once, unless its sender has just been told about `topic`."""
    name = derive_id(input_id(message), "refused")
    notice = post_op(Outgoing(new_id(), message.chat, bot.secrets.scrub(text)))
    once = once_op(name, [notice], 86_400)
    recently = derive_id(message.chat.key, message.person.id, topic)
    return once_op(recently, [once], quiet_for) if topic else once


def _cleaned(bot: Bot, message: Message) -> Message:
    limits, scrub = bot.limits_for(message.person), bot.secrets.scrub
    check_length(message.text, limits.message_chars)
    for file in message.attachments:
        check_size(file.name, file.size, limits.attachment_bytes)
    return replace(
        message,
        person=scrubbed(bot, message.person),
        text=without_link_codes(scrub(message.text)),
        quote=_shortened(scrub(message.quote)),
        attachments=tuple(replace(file, name=scrub(file.name)) for file in message.attachments),
    )


async def receive(
    bot: Bot, store: Store, messages: Sequence[Incoming]
) -> list[tuple[Incoming, str]]:
    """Handles a batch: its chats side by side, and each chat's messages in order.

    Returns the plug-in commands among them, each with its sender's role, for the caller to run.
    """
    chats: dict[str, list[Incoming]] = {}
    for message in messages:
        chats.setdefault(message.chat.key, []).append(message)
    batch = _Batch(bot, store)
    await asyncio.gather(*map(batch.handle_in_order, chats.values()))
    return batch.plugin_commands


class _Batch:
    def __init__(self, bot: Bot, store: Store) -> None:
        self._bot, self._store, self._chats = bot, store, store.chats
        self._downloads = asyncio.Semaphore(_DOWNLOADS_AT_ONCE)
        self._received = clock.now()
        self.plugin_commands: list[tuple[Incoming, str]] = []

    async def handle_in_order(self, messages: list[Incoming]) -> None:
        # Files are fetched first, so that the parts of an album reach the inbox together.
        fetches = [self._fetch_all(message) for message in messages if message.files]
        fetched = iter(await asyncio.gather(*fetches, return_exceptions=True))
        for message in messages:
            files = next(fetched) if message.files else ()
            try:
                if isinstance(files, BaseException):
                    raise files
                await self._handle(await screened(self._store, message), files)
            except Refused as refusal:
                await self._refuse(message, str(refusal))
            except NoRoom as lack:
                log.warning("%s: a file was refused: %s", message.chat.key, lack)
                cannot = "cannot keep" if isinstance(lack, FilesDown) else "have no room for"
                text = f"I {cannot} that file: {lack}. I did not take that message."
                await self._refuse(message, text)
            except Exception:  # if raised, the message would be redelivered for ever
                log.exception("%s: a message could not be accepted", message.chat.key)
                text = "Something went wrong, and I could not take that message."
                await self._refuse(message, text)

    async def _handle(self, message: Incoming, files: Sequence[Received]) -> None:
        bot, store, chat = self._bot, self._store, message.chat
        if self._ignores(message):
            return
        role = await store.members.role_of(bot, message.person)
        if role is None:
            await self._offer_pairing(message)
        elif not await self._within_bot_cap(message):
            log.debug("%s: other bots have said enough for now", chat.key)
        elif message.command and message.command in load_commands():
            await self._command(message, role)
        elif message.text.strip() or message.command or message.files or message.quote:
            intake = await self._accept(message, role, files)
            if refusal := _REFUSALS.get(intake.outcome):
                await store.apply([self._chats.loss_op(chat, message.at or self._received)])
                await self._refuse(message, refusal, topic=intake.outcome, quiet_for=60)

    async def _accept(self, incoming: Incoming, role: str, files: Sequence[Received]) -> Intake:
        message = await self._message(incoming, role, tuple(one.file for one in files))
        key = input_id(incoming)
        return await accept(self._bot, self._store, incoming.chat, message, key=key, files=files)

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
            await tell(self._bot, self._store, message, offer, topic="pairing", quiet_for=600)

    async def _command(self, message: Incoming, role: str) -> None:
        if await self._store.inbox.was_declined(input_id(message)):
            return
        most = self._bot.limits_for(message.person).messages_per_minute
        name = f"commands:{self._bot.name}:{message.person.id}"
        if not await self._chats.tally(name, message.key, most=most, seconds=60):
            await self._refuse(message, _REFUSALS["flood"], topic="flood", quiet_for=60)
        elif load_commands()[message.command].from_plugin:
            self.plugin_commands.append((message, role))
        else:
            await answer_in_chat(self._bot, self._store, message, role)

    async def _message(
        self, message: Incoming, role: str, files: tuple[Attachment, ...]
    ) -> Message:
        text = f"/{message.command} {message.text}".rstrip() if message.command else message.text
        if message.edited:
            text = f"(An earlier message of mine, edited to read:)\n{text}"
        if not files:
            text += "".join(f"\n(a file that was not opened: {f.name})" for f in message.files)
        return Message(
            id=new_id(),
            person=message.person,
            text=text,
            mode=await self._mode(message, role),
            at=message.at or self._received,
            received=self._received,
            attachments=files,
            quote=message.quote,
            untrusted=await self._why_untrusted(message, role),
            partial=message.partial,
        )

    async def _mode(self, message: Incoming, role: str) -> Mode:
        chat = message.chat
        if chat.at_desk and await is_between_people(self._bot, self._store, message, role):
            return "inject"
        if not message.addressed or (
            (chat.shared or chat.at_desk) and await self._chats.held_by(chat)
        ):
            return "inject"
        if message.edited:  # mending a typo must not do a finished job again
            session = await self._store.sessions.current(message.chat, live=True)
            at_work = session and session.state == "running" and session.owner == message.person.id
            return "auto" if at_work else "inject"
        return "auto"

    async def _why_untrusted(self, message: Incoming, role: str) -> str:
        if not self._bot.trusts(message.chat.channel):
            return f"a message that came by {message.chat.channel}"
        if not (message.quote and message.quoted):
            return ""
        theirs = await self._store.members.role_of(self._bot, message.quoted)
        if theirs and not has_less_authority(self._bot, theirs, role):
            return ""
        return f"a quoted message from {message.quoted.id}"

    async def _fetch_all(self, message: Incoming) -> Sequence[Received]:
        """Downloads a message's files, unless it is a stranger's, a repeat or not for the bot."""
        wanted = message.addressed and not message.edited and message.command not in load_commands()
        if (
            not wanted
            or self._ignores(message)
            or not await self._store.members.role_of(self._bot, message.person)
            or await self._store.inbox.session_of(input_id(message)) is not None
        ):
            return ()
        most = self._bot.limits_for(message.person).attachment_bytes
        for file in message.files:
            check_size(file.name, file.size or 0, most)
        return [await self._fetch(file, most) for file in message.files]

    async def _fetch(self, file: IncomingFile, most: int) -> Received:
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
            check_size(file.name, len(data), most)
            return Received(Attachment(new_id(), file.name, file.media_type, len(data)), data)

    async def _refuse(
        self, message: Incoming, text: str, *, topic: str = "", quiet_for: float = 0
    ) -> None:
        await refuse(self._bot, self._store, message, text, topic, quiet_for)


async def _download(file: IncomingFile) -> bytes:
    for pause in (0.2, 0.8):
        try:
            return await file.download()
        except Exception:
            await asyncio.sleep(pause)
    return await file.download()


def check_length(text: str, most: int) -> None:
    if len(text) > most:
        raise Refused(f"That message has {len(text):,} characters, and I take up to {most:,}.")


def check_size(name: str, size: int, most: int) -> None:
    if size > most:
        raise Refused(
            f'"{name}" is too large: it has {size:,} bytes, and I take files of up to {most:,}. '
            "I did not take that message."
        )


def _shortened(quote: str) -> str:
    return quote if len(quote) <= _QUOTE_CHARS else f"{quote[:_QUOTE_CHARS]} [cut]"
