"""Reads a mail's text and files, at a cost that no mail can raise far."""

import binascii
import copy
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from email.parser import BytesParser
from itertools import count

from botyard_channels.email.charsets import decode, header_text, one_line
from botyard_channels.email.html_text import DEEPEST_TAG, TooDeep, html_text, ornaments

MAIL_BYTES = 40_000_000
MOST_LINES = 700_000
MOST_PARTS = 200
DEEPEST = 16
TEXT_BYTES = 2_000_000
TEXT_PIECES = 100_000
"""The most lines and tags in a mail's text. Its cost follows their number, and not its size."""
_FIELD_CHARS = 2000
_LOGO_BYTES = 4000
_LOGO_PIXELS = 250
_NOT_BASE64 = re.sub(rb"[A-Za-z0-9+/]", b"", bytes(range(256)))
_WORDS = ("text/plain", "text/html")
_SEALS = ("pkcs7-signature", "pgp-signature", "email-reaction+json")


class TooMuch(Exception):
    """A mail past a limit. The text is meant for its sender."""


@dataclass(frozen=True, slots=True)
class File:
    name: str
    media_type: str
    data: bytes

    async def download(self) -> bytes:
        return self.data


@dataclass(slots=True)
class Body:
    text: str = ""
    files: list[File] = field(default_factory=list)


def check_size(size: int) -> None:
    if size > MAIL_BYTES:
        raise TooMuch(f"That mail has {size:,} bytes, and I take up to {MAIL_BYTES:,}.")


def read_body(raw: bytes) -> Body:
    """Raises `TooMuch`. Whatever else is wrong with the mail, it returns what can be read."""
    check_size(len(raw))
    if _lines(raw) > MOST_LINES:
        raise TooMuch(f"That mail has over {MOST_LINES:,} lines, which is more than I take.")
    mail = _parse(raw)
    try:
        return _Reader(_ornaments(mail)).body(mail)
    except TooDeep:
        deep = f"HTML that is nested over {DEEPEST_TAG:,} deep"
        raise TooMuch(f"That mail has {deep}. Please send it as plain text.") from None


def _lines(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def _ornaments(mail: Message) -> set[str]:
    """Only the HTML says where a picture stands, even when the words are read from plain text."""
    html = next((part for part in mail.walk() if part.get_content_type() == "text/html"), None)
    data = b"" if html is None else _bytes(html)
    if (
        b"cid:" in data
        and len(data) <= TEXT_BYTES
        and _lines(data) + data.count(b"<") <= TEXT_PIECES
    ):
        with suppress(TooDeep):
            return ornaments(data.decode("latin-1"))
    return set()


def _parse(raw: bytes) -> Message:
    """Stops the parser as soon as it meets a part too many. Its time grows with the depth."""
    numbers = count(1)

    class Part(Message):
        depth = 0

        def attach(self, payload: Message | str) -> None:
            assert isinstance(payload, Part)
            payload.depth = self.depth + 1
            if payload.depth > DEEPEST:
                raise TooMuch(
                    f"That mail is nested over {DEEPEST} deep, which is more than I take."
                )
            if next(numbers) > MOST_PARTS:
                raise TooMuch(f"That mail has over {MOST_PARTS} parts, which is more than I take.")
            super().attach(payload)

        def set_raw(self, name: str, value: str) -> None:
            """Keeps each field once, short and as text, which the library can take apart."""
            is_read = re.fullmatch(r"(?i)content-[a-z-]+|from|to|date|subject", name)
            if is_read and len(self) < 20 and name not in self:
                data = value[:_FIELD_CHARS].encode(errors="surrogateescape")
                super().set_raw(name, one_line(decode(data, None)))

    return BytesParser(Part).parsebytes(raw)


class _Reader:
    def __init__(self, ornaments: set[str]) -> None:
        self._ornaments = ornaments
        self._text_bytes = self._text_pieces = 0

    def body(self, mail: Message) -> Body:
        pieces = list(self._pieces(mail))
        text = "\n\n".join(piece for piece in pieces if isinstance(piece, str) and piece.strip())
        return Body(text, [piece for piece in pieces if isinstance(piece, File)])

    def _pieces(self, part: Message) -> Iterator[str | File]:
        kind, name = part.get_content_type(), _name(part)
        is_file = bool(name) or part.get_content_disposition() == "attachment"
        if kind == "multipart/alternative" and part.is_multipart():
            yield from self._best(_children(part))
        elif kind in ("message/rfc822", "message/global") and part.is_multipart():
            for mail in _children(part):
                yield from self._attached(mail, name)
        elif part.is_multipart():
            for child in _children(part):
                yield from self._pieces(child)
        elif kind.startswith("multipart/") or (kind in _WORDS and not is_file):
            yield self._text(part)  # A multipart gets here when its boundary is missing.
        elif kind.endswith(_SEALS) or part.get("content-id", "").strip("<>") in self._ornaments:
            return
        elif file := _file(part, name):
            yield file

    def _best(self, versions: list[Message]) -> Iterator[str | File]:
        """Takes the first version that has words, and the files of all: Apple's are in the last."""
        has_words = False
        for version in versions:
            if has_words and version.get_content_type() in _WORDS:
                continue
            pieces = list(self._pieces(version))
            yield from (one for one in pieces if isinstance(one, File) or not has_words)
            has_words = has_words or any(isinstance(one, str) and one.strip() for one in pieces)

    def _attached(self, mail: Message, name: str) -> Iterator[File]:
        fields = (field for field in ("From", "To", "Date", "Subject") if field in mail)
        body = self.body(mail)
        text = "\n".join([*(f"{one}: {header_text(mail[one])}" for one in fields), "", body.text])
        yield File(
            f"{name.removesuffix('.eml') or 'attached mail'}.txt", "text/plain", text.encode()
        )
        yield from body.files

    def _text(self, part: Message) -> str:
        data = _bytes(part)
        self._text_bytes += len(data)
        if self._text_bytes > TEXT_BYTES:
            raise TooMuch(f"That mail has over {TEXT_BYTES:,} bytes of text, more than I take.")
        is_html, label = part.get_content_type() == "text/html", _parameter(part, "charset")
        if is_html and not label and (meta := re.search(rb"charset=[\"']?([\w-]+)", data[:2000])):
            label = meta[1].decode()
        text = re.sub(r"\r\n?", "\n", decode(data, label))
        self._text_pieces += text.count("\n") + (text.count("<") if is_html else 0)
        if self._text_pieces > TEXT_PIECES:
            many = f"over {TEXT_PIECES:,} lines and tags in its text"
            raise TooMuch(f"That mail has {many}, more than I take. Please attach it as a file.")
        if is_html:
            return html_text(text)
        if _parameter(part, "format").lower() == "flowed":
            return _unwrapped(text, _parameter(part, "delsp").lower() == "yes")
        return text


def _children(part: Message) -> list[Message]:
    return [child for child in part.get_payload() if isinstance(child, Message)]


def _parameter(part: Message, name: str, field: str = "content-type") -> str:
    with suppress(TypeError, ValueError):  # The library trips over some broken continuations.
        value = part.get_param(name, "", field)
        if isinstance(value, tuple):
            return decode(value[2].encode("raw-unicode-escape"), value[0])
        return value
    return ""


def _name(part: Message) -> str:
    written = _parameter(part, "filename", "content-disposition") or _parameter(part, "name")
    return re.split(r"[/\\]", header_text(written))[-1][-200:]


def _bytes(part: Message) -> bytes:
    if part.get("content-transfer-encoding", "").lower() == "base64":
        # The library gives up on a stray last character, as in a mail that was cut short.
        as_sent = copy.copy(part)
        del as_sent["content-transfer-encoding"]
        digits = _bytes(as_sent).translate(None, _NOT_BASE64)
        return binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + b"==")
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def _file(part: Message, name: str) -> File | None:
    kind, data = part.get_content_type(), _bytes(part)
    is_inline = "content-id" in part and part.get_content_disposition() != "attachment"
    if not data or (is_inline and kind.startswith("image/") and _is_logo(data)):
        return None
    if kind == "application/octet-stream":
        kind = mimetypes.guess_type(name)[0] or kind
    if kind.startswith("text/") and (label := _parameter(part, "charset")):
        data = decode(data, label).encode()
    return File(name or f"attachment{mimetypes.guess_extension(kind) or ''}", kind, data)


def _is_logo(picture: bytes) -> bool:
    """A screenshot of one line of text can have as few bytes as a logo, but it is a wider PNG."""
    width = int.from_bytes(picture[16:20]) if picture.startswith(b"\x89PNG") else 0
    return len(picture) < _LOGO_BYTES and width <= _LOGO_PIXELS


def _unwrapped(text: str, drops_space: bool) -> str:
    """Joins the lines that a client broke, which then end in a space (RFC 3676)."""
    pieces, open_at = [], None
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        words = line[depth:].removeprefix(" ")
        if open_at != depth or words == "-- ":
            pieces.append("\n" + (">" * depth + " " if depth else ""))
        open_at = depth if words.endswith(" ") and words != "-- " else None
        pieces.append(words[:-1] if drops_space and open_at is not None else words)
    return "".join(pieces)[1:]
