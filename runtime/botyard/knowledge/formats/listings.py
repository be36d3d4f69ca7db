"""Reads a list of a site's pages: a sitemap, or an llms.txt. It runs in a child process."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urldefrag, urljoin

from lxml import etree
from markdown_it import MarkdownIt

from botyard.documents import Unreadable

_UNPACKED_BYTES = 52_428_800
"""The most that the sitemap protocol allows."""
_ADDRESS_CHARS = 8000
"""Servers need not take a longer address, and most do not."""
_DATE_CHARS = 100
_ROOT = rb"<(?:\w+:)?(urlset|sitemapindex)\b"
_NEITHER = "it is neither a sitemap nor an llms.txt; name one, such as /sitemap.xml"


def read_listing(data: bytes, url: str) -> tuple[bool, Iterator[tuple[str, str]]]:
    """Returns whether it lists further sitemaps, and each entry's address and date of change.

    A sitemap is parsed only as far as its entries are taken, so taking them may raise too.
    """
    data = _unpacked(data).removeprefix(b"\xef\xbb\xbf").lstrip()
    if root := re.search(_ROOT, re.sub(rb"(?s)<!--.*?-->", b"", data[:10_000])):
        is_index, entries = root[1] == b"sitemapindex", _sitemap(data)
    elif data.startswith(b"<") and re.search(rb"(?i)<(?:html|!doctype|\?xml)", data[:1000]):
        raise Unreadable(_NEITHER)
    else:
        is_index, entries = False, ((link, "") for link in _links(data.decode(errors="replace")))
    return is_index, _absolute(entries, url)


def _absolute(entries: Iterator[tuple[str, str]], url: str) -> Iterator[tuple[str, str]]:
    for address, modified in entries:
        with suppress(ValueError):  # One malformed address does not spoil the rest.
            if len(address) <= _ADDRESS_CHARS:
                yield urldefrag(urljoin(url, address)).url, modified[:_DATE_CHARS]


def _unpacked(data: bytes) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Unreadable("it is damaged") from None
    if len(data) > _UNPACKED_BYTES:
        raise Unreadable("it expands to more than 50 MB")
    return data


def _sitemap(data: bytes) -> Iterator[tuple[str, str]]:
    """Drops each entry once it is read, since a whole tree takes many times its file's size."""
    names = ("{*}url", "{*}sitemap")
    try:
        for _, entry in etree.iterparse(io.BytesIO(data), tag=names, resolve_entities=False):
            if (root := entry.getparent()) is None or root.getparent() is not None:
                continue
            if address := (entry.findtext("{*}loc") or "").strip():
                yield address, (entry.findtext("{*}lastmod") or "").strip()
            del root[: root.index(entry)]
    except etree.XMLSyntaxError as error:
        if error.code == etree.ErrorTypes.ERR_NO_MEMORY:
            raise MemoryError from None
        raise Unreadable(f"it is not well-formed XML: {error.msg}") from None


def _links(text: str) -> Iterator[str]:
    """Yields the links of Markdown, and lines that are an address, as in a sitemap in text."""
    for block in MarkdownIt("commonmark").parse(text):
        for token in block.children or ():
            if token.type == "link_open" and not str(token.attrs["href"]).startswith("#"):
                yield str(token.attrs["href"])
        if block.type == "inline":
            yield from re.findall(r"(?m)^https?://\S+$", block.content)
