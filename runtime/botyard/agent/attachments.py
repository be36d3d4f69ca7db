"""Turns the files of a message into text that a model can read."""

import asyncio
import io
import logging
import time
from dataclasses import replace

from botyard.bots.bot import Bot
from botyard.bots.settings import Transcription
from botyard.chat import Attachment
from botyard.errors import describe
from botyard.inputs import Message
from botyard.store.store import Store

log = logging.getLogger(__name__)

TEXT_CHARS = 50_000
"""Of all the files of one message together."""
PDF_SECONDS = 20
TRANSCRIPTION_SECONDS = 60


class _Unreadable(Exception):
    """The text completes "I could not read the file: "."""


async def read_attachments(message: Message, bot: Bot, store: Store) -> tuple[Message, list[str]]:
    """The message with `text` set on every file but images, and notices for whoever sent it."""
    files, notices, room = [], [], TEXT_CHARS
    for file in message.attachments:
        if file.text is None and not _is_image(file):
            try:
                whole = bot.secrets.scrub(await _read(file, bot, store))
                text, room = whole[:room], max(0, room - len(whole))
                if text != whole:
                    notices.append(
                        f'I read only the first {len(text):,} characters of "{file.name}".'
                    )
                    text += f"\n[Cut here: only the first {len(text):,} characters are shown.]"
            except _Unreadable as why:
                notices.append(f'I could not read "{file.name}": {why}.')
                text = f"[This file could not be read, and the user has been told: {why}.]"
            file = replace(file, text=text)
        files.append(file)
    return replace(message, attachments=tuple(files)), notices


def _is_image(file: Attachment) -> bool:
    return file.media_type.startswith("image/") and "svg" not in file.media_type


async def _read(file: Attachment, bot: Bot, store: Store) -> str:
    data = await store.blobs.get(file.blob)
    if data is None:
        raise _Unreadable("it is no longer stored; please send it again")
    if file.media_type.startswith("audio/"):
        return await _transcribe(file, data, bot.settings.transcription)
    if file.media_type == "application/pdf" or file.name.lower().endswith(".pdf"):
        return await _read_pdf(data)
    if b"\0" in data:
        raise _Unreadable(
            "I read UTF-8 text, PDFs, images and voice notes, and it is none of these"
        )
    return data.decode("utf-8-sig", errors="replace")


async def _read_pdf(data: bytes) -> str:
    try:
        async with asyncio.timeout(PDF_SECONDS):
            text = await asyncio.to_thread(_pdf_text, data, time.monotonic() + PDF_SECONDS)
    except TimeoutError:
        raise _Unreadable(f"the PDF takes more than {PDF_SECONDS} s to read") from None
    except Exception as error:
        log.info("a PDF could not be read: %s", describe(error))
        raise _Unreadable("the PDF is damaged or needs a password") from None
    if not text.strip():
        raise _Unreadable("the PDF holds no text, and may be a scan")
    return text


def _pdf_text(data: bytes, deadline: float) -> str:
    """Stops once there is more than can be shown. A thread cannot be cancelled, so it watches."""
    from pypdf import PdfReader

    def check_time(*_: object) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    text = ""
    for page in PdfReader(io.BytesIO(data)).pages:
        check_time()
        text += page.extract_text(visitor_operand_before=check_time) + "\n\n"
        if len(text.strip()) > TEXT_CHARS:
            break
    return text.strip()


async def _transcribe(file: Attachment, data: bytes, settings: Transcription | None) -> str:
    if settings is None:
        raise _Unreadable("no transcription is set up for voice notes; please type your message")
    import aiohttp

    form = aiohttp.FormData({"model": settings.name})
    # OpenAI goes by the name's ending, and knows Telegram's .oga as .ogg.
    name = "audio.ogg" if file.media_type.startswith("audio/ogg") else file.name
    form.add_field("file", io.BytesIO(data), filename=name)
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    try:
        async with (
            asyncio.timeout(TRANSCRIPTION_SECONDS),
            aiohttp.ClientSession(raise_for_status=True, trust_env=True) as http,
            http.post(
                f"{settings.base_url.rstrip('/')}/audio/transcriptions",
                data=form,
                headers={"Authorization": f"Bearer {key}"} if key else {},
            ) as response,
        ):
            text = str((await response.json())["text"]).strip()
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
        log.warning("[transcription] failed: %s", describe(error))
        raise _Unreadable("the transcription failed; please send it again, or type it") from None
    if not text:
        raise _Unreadable("no speech was heard in it")
    return text
