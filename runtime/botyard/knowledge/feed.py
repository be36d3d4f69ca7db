"""What the indexer needs of a source, whatever its kind, and the documents that it gets."""

import hashlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from botyard.knowledge.passages import Passage
from botyard.terms import FILLER, split_terms

_NAME_CHARS = 500
"""So much of the end of a path is indexed with each passage."""


@dataclass(frozen=True, slots=True)
class Listed:
    """A document that is new, or whose stamp has changed."""

    path: str
    stamp: str
    validator: str = ""
    """What identified its content when it was last read."""


@dataclass(frozen=True, slots=True)
class Row:
    """A passage, ready for the index."""

    passage: Passage
    digest: str
    """A hash of its headings and text."""
    heading_terms: str
    text_terms: str


@dataclass(frozen=True, slots=True)
class Document:
    path: str
    stamp: str
    validator: str = ""
    rows: Sequence[Row] | None = None
    """None leaves the passages that the index has of it."""
    problem: str = ""
    """Why it could not be read."""


class Unreachable(Exception):
    """The source cannot be listed just now. What the index has of it stays."""


class Feed(Protocol):
    """One source of documents: a folder, a site, or the staff's entries."""

    @property
    def personal(self) -> bool:
        """Whether a document that is gone must leave no trace in the index's file."""

    @property
    def origin(self) -> str:
        """What the source is made of. Passages from another origin are never shown as its own."""

    @property
    def every(self) -> float:
        """The seconds between two listings. With 0, it is cheap to list and watched closely."""

    @property
    def untrusted(self) -> bool: ...

    async def listing(self) -> Mapping[str, str]:
        """Returns each document's path and stamp, the most pressing first. Raises `Unreachable`.

        A document is read when its stamp differs from the one in the index.
        """

    def read(self, changed: Sequence[Listed]) -> AsyncIterator[Sequence[Document]]:
        """Yields the documents in batches, each of which becomes one write."""

    def link(self, path: str) -> str:
        """Returns where a person can read a document, or nothing."""


def rows_of(passages: Sequence[Passage], name: str) -> list[Row]:
    """Prepares a document's passages. The words of its `name` find each of them too."""
    rows: dict[str, Row] = {}
    for passage in passages:
        digest = hashlib.blake2b(ascii((passage.headings, passage.text)).encode(), digest_size=8)
        above = " ".join([name[-_NAME_CHARS:], *passage.headings])
        row = Row(passage, digest.hexdigest(), _indexed(above), _indexed(passage.text))
        rows.setdefault(row.digest, row)
    return list(rows.values())


def _indexed(text: str) -> str:
    return " ".join([term for term in split_terms(text) if term not in FILLER])
