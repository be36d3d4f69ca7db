"""Splits a document into passages: along its headings first, and then by size."""

import asyncio
import codecs
import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from botyard.documents import Unreadable, read_document
from botyard.documents.reading import MEMORY_BYTES, SECONDS
from botyard.knowledge.formats.anchors import Style
from botyard.knowledge.formats.cutting import cut
from botyard.knowledge.formats.sections import Passage, within_limits
from botyard.processes import ChildFunction, TooCostly

__all__ = ["Passage", "Unreadable", "can_read", "is_download", "split", "split_text"]

MOST_BYTES = 50_000_000
_IN_PROCESS_BYTES = 100_000
"""A larger text is split in a child process, since a thread would keep the loop waiting."""
_ENDINGS = {
    "markdown": ".md .markdown .mdown .mkd",
    "mdx": ".mdx",
    "rst": ".rst .rest",
    "text": ".txt .text",
    "rows": ".csv .tsv",
    "html": ".html .htm .xhtml",
    "document": ".pdf .docx .docm .pptx .xlsx .xlsm .xlsb .xls .odt .odp .ods",
}
_KINDS = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings.split()}
_BINARY_STARTS = (b"%PDF-", b"PK\3\4", b"\xd0\xcf\x11\xe0")
_CHARSET = re.compile(r"""charset=["']?([\w-]+)""", re.IGNORECASE)
_NO_TEXT = "it holds no text"


def _child(name: str) -> ChildFunction:
    name = f"botyard.knowledge.{name}"
    return ChildFunction(name, quick=2, most=SECONDS, memory=MEMORY_BYTES, raises=Unreadable)


_text = _child("passages:_read_text")
_parts = _child("formats.office:read_parts")
_bookmarks = _child("formats.bookmarks:read_bookmarks")


def can_read(name: str) -> bool:
    """Returns whether a file's name ends like that of a kind that can be read."""
    return bool(_kind(name))


def is_download(name: str) -> bool:
    """Returns whether a site would offer a file as it is, and not make a page of it."""
    return _kind(name) in ("text", "rows", "document")


def split_text(name: str, data: bytes, anchors: Style = "github") -> list[Passage] | None:
    """Splits a small text in UTF-8 on the spot, and returns None for whatever needs `split`.

    Raises `Unreadable`.
    """
    kind = _kind(name)
    if kind in ("", "html", "document") or len(data) > _IN_PROCESS_BYTES:
        return None
    if b"\0" in data or data.startswith(_BINARY_STARTS):
        return None
    try:
        return _read_text(kind, data.decode("utf-8-sig"), anchors)
    except UnicodeDecodeError:
        return None


async def split(
    name: str, data: bytes, media_type: str = "", anchors: Style = "github"
) -> list[Passage]:
    """Splits a file, or a page that was served as `media_type`. Raises `Unreadable`."""
    if len(data) > MOST_BYTES:
        raise Unreadable(f"it is over the limit of {MOST_BYTES // 10**6} MB")
    kind = _served_kind(name, media_type.lower()) if media_type else _kind(name)
    if not kind:
        raise Unreadable(f"it is {media_type or 'of a kind'}, which cannot be read")
    if not data.strip():
        raise Unreadable(_NO_TEXT)
    head = data[:2000].decode("latin-1") if kind == "html" else ""
    if text := _as_declared(data, f"{media_type} {head}"):
        return await _apart(_text, kind, text, anchors)
    document = await read_document(data, units=True)
    if not document.kind:
        if kind == "document":
            raise Unreadable("it is damaged, or is not what its name says")
        return await _apart(_text, kind, document.text, anchors)
    bookmarks = []
    if document.parts[0].label.startswith("Page"):
        with suppress(TooCostly, ValueError):  # The pages are of use without them.
            bookmarks = await _bookmarks(data)
    return await _apart(_parts, document, bookmarks)


def _kind(name: str) -> str:
    return _KINDS.get(PurePosixPath(name).suffix.lower(), "")


def _served_kind(address: str, media_type: str) -> str:
    """Servers label Markdown as plain text, and documents as anything, so then the name decides."""
    named = _kind(re.split("[?#]", address)[0])
    if "html" in media_type:
        return "html"
    if "markdown" in media_type or media_type.startswith("text/plain"):
        return named if named not in ("", "text") else "markdown"
    is_document = any(word in media_type for word in ("pdf", "document", "excel", "octet-stream"))
    return named or ("document" if is_document else "")


def _as_declared(data: bytes, declarations: str) -> str:
    """Decodes text that names its encoding, unless it is Unicode whatever it says."""
    declared = _CHARSET.search(declarations)
    if not declared or data.startswith((*_BINARY_STARTS, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ""
    # Browsers read these labels as the larger code pages, and pages count on that.
    label = {"iso-8859-1": "cp1252", "gb2312": "gb18030"}.get(declared[1].lower(), declared[1])
    for encoding in ("utf-8-sig", label):
        with suppress(LookupError, UnicodeError):
            return data.decode(encoding)
    return ""


async def _apart(function: ChildFunction, *args: Any) -> list[Passage]:
    try:
        async with asyncio.timeout(3 * SECONDS):
            passages: list[Passage] = await function(*args)
    except (TimeoutError, TooCostly):
        limits = f"{SECONDS} s or {MEMORY_BYTES // 10**6:,} MB of memory"
        raise Unreadable(f"it takes more than {limits} to split") from None
    except ValueError as error:
        raise Unreadable(f"it could not be split: {error}") from None
    if not passages:
        raise Unreadable(_NO_TEXT)
    return passages


def _read_text(kind: str, text: str, anchors: Style) -> list[Passage]:
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    if kind == "html":
        from botyard.knowledge.formats.html import read_html

        passages = read_html(text)
    elif kind == "rows":
        from botyard.knowledge.formats.office import read_rows

        passages = read_rows(text)
    elif kind == "rst":
        from botyard.knowledge.formats.rst import read_rst

        passages = cut(read_rst(text))
    elif kind == "text":
        passages = cut([Passage((), text.strip())]) if text.strip() else []
    else:
        from botyard.knowledge.formats.markdown import read_markdown

        passages = cut(read_markdown(text, mdx=kind == "mdx", style=anchors))
    if not passages:
        raise Unreadable(_NO_TEXT)
    return within_limits(passages)
