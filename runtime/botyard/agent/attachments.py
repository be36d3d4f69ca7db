"""Gives a model what it needs of a message's files: their text or a preview, and their images."""

import asyncio
import io
import json
import logging
from contextlib import suppress
from dataclasses import replace

from botyard.agent.images import MOST_SHOWN, BadImage, is_image, keep_scaled
from botyard.agent.uploads import Uploads
from botyard.bodies import body_of
from botyard.bots.bot import Bot
from botyard.bots.settings import Transcription
from botyard.documents import Document, Part, UnknownKind, Unreadable, read_document
from botyard.errors import describe
from botyard.messages import Attachment, Message
from botyard.proxies import proxy_for
from botyard.store.disk import NoRoom
from botyard.store.files.objects import FilesDown

log = logging.getLogger(__name__)

TEXT_CHARS = 50_000
"""The most text that a model is shown of all the files of one message together."""
PREVIEW_CHARS = 4000
TRANSCRIPTION_SECONDS = 60
_LEGIBLE_WIDTH = 400
_LONG = 2000
_VOICE_NOTES = ("voice.ogg", "voice-message.ogg")
"""What chats call a recording. It is a way to type, and would only fill the workspace."""
_UNREAD = "[This file could not be read: "
_UNKNOWN_KIND = (
    "I read text, PDFs, office documents, images and voice notes, and it is none of these"
)


async def read_attachments(
    message: Message, role: str, bot: Bot, uploads: Uploads
) -> tuple[Message, list[str]]:
    """Returns the message with `text` set on all files but images, and notices for its sender.

    An upload gets its path in the workspace. An image gets its real media type and a scaled copy.
    """
    reader = _Reader(message, role, bot, uploads)
    files = [await reader.take(file) if file.text is None else file for file in message.attachments]
    return replace(message, attachments=tuple(files)), reader.notices


class _Reader:
    """Reads one message's files, which share the room for text and for images."""

    def __init__(self, message: Message, role: str, bot: Bot, uploads: Uploads) -> None:
        self._message, self._role, self._bot, self._uploads = message, role, bot, uploads
        self._room, self._images = TEXT_CHARS, 0
        self.notices: list[str] = []

    async def take(self, file: Attachment) -> Attachment:
        try:
            data = await self._bytes_of(file)
            file = await self._kept(file, data)
            return await self._read(file, data)
        except (Unreadable, BadImage) as why:
            kept = " It is kept in the workspace." if file.path else ""
            self.notices.append(f'I could not read "{file.name}": {why}.{kept}')
            return replace(file, text=f"{_UNREAD}{why}.]")

    async def _bytes_of(self, file: Attachment) -> bytes:
        try:
            data = await self._uploads.store.blobs.get(file.blob)
        except FilesDown as down:
            raise Unreadable(f"{down}; please send it again later") from None
        if data is None:
            raise Unreadable("it is no longer stored; please send it again")
        return data

    async def _kept(self, file: Attachment, data: bytes) -> Attachment:
        is_upload = not self._message.receipt and file.name not in _VOICE_NOTES
        if file.path or not is_upload:  # A retry brings a file that is kept already.
            return file
        try:
            path = await self._uploads.keep(file, data, self._message, self._role, self._bot)
        except NoRoom as lack:
            self.notices.append(f'I could not keep "{file.name}" for later: {lack}.')
            return replace(file, not_kept=str(lack))
        return replace(file, path=path)

    async def _read(self, file: Attachment, data: bytes) -> Attachment:
        if file.media_type.startswith("audio/"):
            words = await _transcribe(file, data, self._bot.settings.transcription)
            return await self._with_text(file, Document((Part(words),)))
        if data.startswith(b"%PDF-") or not is_image(file):
            with suppress(UnknownKind):
                return await self._with_text(file, await read_document(data, enough=TEXT_CHARS))
        return await self._as_image(file, data)

    async def _with_text(self, file: Attachment, document: Document) -> Attachment:
        """Shows a document whole, or its preview if the model can get the rest, or what fits."""
        document = await asyncio.to_thread(document.changed, self._bot.secrets.scrub)
        shown = whole = document.text
        before, after = _remarks(document), []
        if not whole.strip():
            self.notices.append(f'"{file.name}" is empty.')
            before.append("[It is empty.]")
        elif len(whole) > self._room and self._can_be_read(file):
            shown = document.preview(min(self._room, PREVIEW_CHARS))
            lines = whole.count("\n") + (not whole.endswith("\n"))
            size = f"{len(whole):,} characters in {lines:,} lines"
            before.append(
                f"[Only a preview of {size if document.whole else f'more than {size}'}. Do not "
                "count or total from it. read_file(path) gives the whole text, best in run_code.]"
            )
            after.append("[End of the preview.]")
        elif len(whole) > self._room:
            shown = whole[: self._room]
            self.notices.append(
                f'I read only the first {len(shown):,} characters of "{file.name}".'
            )
            after.append(f"[Cut here: only the first {len(shown):,} characters are shown.]")
        self._room = max(0, self._room - len(shown))
        return replace(file, text="\n".join([*before, shown, *after]))

    def _can_be_read(self, file: Attachment) -> bool:
        is_transcript = file.media_type.startswith("audio/")
        return (
            bool(file.path)
            and not is_transcript
            and self._uploads.can_be_read(self._role, self._bot)
        )

    async def _as_image(self, file: Attachment, data: bytes) -> Attachment:
        try:
            image, size = await keep_scaled(file, data, self._uploads.store)
        except BadImage:
            if is_image(file):
                raise
            raise Unreadable(_UNKNOWN_KIND) from None
        self._images += 1
        if self._images > MOST_SHOWN:
            raise Unreadable(f"I see at most {MOST_SHOWN} images at once")
        if image.data != data and max(size) >= _LONG and min(size) < _LEGIBLE_WIDTH:
            self.notices.append(
                f'"{file.name}" is so long that I see it too small to read fine print. '
                "If that matters, send it in parts."
            )
        return replace(file, media_type=image.media_type)


def transcripts_of(message: Message) -> list[str]:
    """Returns the words that were heard in a message's recordings."""
    texts = (file.text for file in message.attachments if file.media_type.startswith("audio/"))
    return [text for text in texts if text and not text.startswith(_UNREAD)]


def _remarks(document: Document) -> list[str]:
    if guess := document.guessed_encoding:
        doubt = "If letters or signs look wrong, say so and ask for the file in UTF-8."
        return [f"[Read as {guess}, which is a guess. {doubt}]"]
    return [f"[It is {document.kind}.]"] if document.kind else []


async def _transcribe(file: Attachment, data: bytes, settings: Transcription | None) -> str:
    if settings is None:
        raise Unreadable("no transcription is set up for voice notes; please type your message")
    import aiohttp

    form = aiohttp.FormData({"model": settings.name})
    # OpenAI goes by the name's ending, and knows Telegram's .oga as .ogg.
    name = "audio.ogg" if file.media_type.startswith("audio/ogg") else file.name
    form.add_field("file", io.BytesIO(data), filename=name)
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    try:
        async with (
            asyncio.timeout(TRANSCRIPTION_SECONDS),
            aiohttp.ClientSession(
                raise_for_status=True, proxy=proxy_for(settings.base_url)
            ) as http,
            http.post(
                f"{settings.base_url.rstrip('/')}/audio/transcriptions",
                data=form,
                headers={"Authorization": f"Bearer {key}"} if key else {},
            ) as response,
        ):
            text = str(json.loads(await body_of(response))["text"]).strip()
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
        log.warning("[transcription] failed: %s", describe(error))
        raise Unreadable("the transcription failed; please send it again, or type it") from None
    if not text:
        raise Unreadable("no speech was heard in it")
    return text
