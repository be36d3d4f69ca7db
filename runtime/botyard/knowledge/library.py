"""A bot's knowledge on this machine: its sources, kept indexed, and the search of them."""

import asyncio
import json
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import quote
from weakref import WeakKeyDictionary

from botyard.bots.bot import Bot
from botyard.bots.knowledge_settings import Knowledge, Source
from botyard.errors import describe
from botyard.facts import Retrieved
from botyard.knowledge.embedding import EmbeddingFailed, Vector, embedder_for
from botyard.knowledge.entry_feed import EntryFeed
from botyard.knowledge.feed import Feed
from botyard.knowledge.folders import FolderFeed
from botyard.knowledge.index import Index, SourceState
from botyard.knowledge.indexing import Indexer
from botyard.knowledge.meaning import Meanings
from botyard.knowledge.passages import is_download
from botyard.knowledge.ranking import EARLIER_WEIGHTS, ranked
from botyard.knowledge.site_feed import SiteFeed
from botyard.knowledge.words import by_subject, by_words
from botyard.messages import derive_id
from botyard.store.redis.entries import Entries
from botyard.tasks import backoff, rest

log = logging.getLogger(__name__)

QUERY_CHARS = 2000
_LEAST_PAUSE, _LONGEST_PAUSE = 1, 2.5
"""The seconds between two looks at a source. One that is slow to list gets more."""
_STARTING_SECONDS = 5
"""How long after a start a search waits for the sources to be indexed."""
_UNKEPT_SECONDS = 30
"""How long a search without a worker, as in a scenario or a command, indexes first."""
_EMBEDDING_SECONDS = 5
_CANDIDATES = 100

_libraries: "WeakKeyDictionary[Bot, Library]" = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Hit:
    place: Retrieved
    text: str
    untrusted: bool

    @property
    def label(self) -> str:
        """Names the passage in one line, with the id by which it is cited."""
        place = self.place
        page = f", page {place.page}" if place.page else ""
        title = "" if place.path.endswith(place.title) else place.title
        under = " > ".join(filter(None, [title, place.heading]))
        return f"[{place.id}] {place.path}{page}{under and ': '}{under}"


@dataclass(frozen=True, slots=True)
class Found:
    hits: list[Hit]
    notices: list[str]
    """What the search could not cover, so that a part never looks like the whole."""


def library_of(bot: Bot, home: Path) -> "Library":
    """Returns the one library that this process has for a definition of a bot."""
    if bot not in _libraries:
        _libraries[bot] = Library(bot.name, bot.settings.knowledge, home)
    return _libraries[bot]


def _feed(source: Source, settings: Knowledge) -> Feed:
    """Each kind of source has its feed."""
    if source.learned:
        return EntryFeed()
    if source.site:
        return SiteFeed(source)
    others = (other for other in settings.sources.values() if other.folder and other is not source)
    return FolderFeed(source, tuple(others))


class Library:
    def __init__(self, bot: str, settings: Knowledge, home: Path) -> None:
        self._bot = bot
        self.index = Index(home / "knowledge-index" / bot)
        self.indexers = {
            name: Indexer(bot, name, _feed(source, settings), self.index)
            for name, source in settings.sources.items()
        }
        self._learned = settings.learned
        self._indexed_entries: frozenset[str] | None = None
        self._documents = [one for name, one in self.indexers.items() if name != self._learned]
        """The indexers that need no store."""
        embedder = embedder_for(settings)
        self.meanings = embedder and Meanings(bot, self.index, embedder)
        self._kept_since: float | None = None
        self._caught_up = asyncio.Event()

    async def keep(self, entries: Entries) -> None:
        """Keeps the index current until it is cancelled. No source waits for another."""
        behind = {indexer.name for indexer in self._documents}
        if not behind:
            self._caught_up.set()

        async def follow(indexer: Indexer) -> None:
            await indexer.update()
            behind.discard(indexer.name)
            if not behind:
                self._caught_up.set()

        self._kept_since = time.monotonic()
        try:
            async with asyncio.TaskGroup() as group:
                for indexer in self._documents:
                    group.create_task(self._repeat(partial(follow, indexer)))
                if self._learned:
                    group.create_task(
                        self._repeat(partial(self.follow_entries, entries, force=True))
                    )
                if self.meanings:
                    group.create_task(self._repeat(self.meanings.update))
                group.create_task(self._drop_other_sources())
        finally:
            self._kept_since = None

    async def update(self, *, force: bool = False) -> None:
        """Brings the whole index up to date, once. Raises `EmbeddingFailed` after the words."""
        await self.update_words(force=force)
        if self.meanings:
            await self.meanings.update()

    async def update_words(self, *, force: bool = False) -> None:
        await asyncio.gather(*(one.update(force=force) for one in self._documents))

    async def follow_entries(self, entries: Entries, *, force: bool = False) -> None:
        """Indexes the staff's entries. A search does this first, and so finds none that is gone.

        Without `force`, it is one read of the store unless they have changed.
        """
        if self._learned and (
            (ids := await entries.approved_ids()) != self._indexed_entries or force
        ):
            feed = EntryFeed(entries)
            await Indexer(self._bot, self._learned, feed, self.index).update()
            self._indexed_entries = ids

    async def ready(self) -> None:
        """Gives the index a little time to catch up, if it has just started or nobody keeps it."""
        if self._kept_since is None:
            with suppress(EmbeddingFailed, TimeoutError):
                await asyncio.wait_for(self.update(), _UNKEPT_SECONDS)
        elif (left := self._kept_since + _STARTING_SECONDS - time.monotonic()) > 0:
            await rest(self._caught_up, left)

    async def search(
        self, query: str, sources: Collection[str], limit: int, earlier: Sequence[str] = ()
    ) -> Found:
        """Returns the best passages of the named sources. Raises sqlite3.Error or OSError.

        `earlier` is what the asker wrote before, the latest first. A follow-up often leaves its
        subject out, so passages that also share words with it rank higher.
        """
        query, vector, notices = query[:QUERY_CHARS].strip(), None, []
        if self.meanings and query and self.meanings.embedder.understands(query):
            try:
                async with asyncio.timeout(_EMBEDDING_SECONDS):
                    (vector,) = await self.meanings.embedder.embed([query])
            except (EmbeddingFailed, TimeoutError):
                notices.append(
                    "Only words were matched, not meaning, so other words may find more."
                )
        before = [text[:QUERY_CHARS] for text in earlier[: len(EARLIER_WEIGHTS)]]
        found = await asyncio.to_thread(self._search, query, vector, before, sources, limit)
        return Found(found.hits, [*found.notices, *notices])

    def _search(
        self,
        query: str,
        vector: Vector | None,
        before: list[str],
        sources: Collection[str],
        limit: int,
    ) -> Found:
        states = {name: self.indexers[name].state() for name in sources}
        names = {state.number: name for name, state in states.items()}
        hits: dict[str, Hit] = {}
        with self.index.open() as db:
            worded, alike = by_words(db, query, names, _CANDIDATES), {}
            if self.meanings and vector:
                alike = self.meanings.likeness(db, vector, names, worded)
            said = [by_subject(db, text, names, _CANDIDATES) for text in before]
            for serial in ranked(worded, alike, said):
                hit = self._hit(db, serial, names)
                hits.setdefault(hit.place.id, hit)
                if len(hits) == limit:
                    break
        notices = [notice for name, state in states.items() if (notice := _notice(name, state))]
        return Found(list(hits.values()), notices)

    def _hit(self, db: sqlite3.Connection, serial: int, names: dict[int, str]) -> Hit:
        source, path, digest, above, anchor, page, text = db.execute(
            "SELECT source, path, digest, headings, anchor, page, text FROM passages"
            " WHERE serial = ?",
            (serial,),
        ).fetchone()
        name, headings = names[source], json.loads(above)
        if not headings or is_download(path):  # Its first heading may be any chapter or sheet.
            headings.insert(0, PurePosixPath(path).name)
        feed = self.indexers[name].feed
        link, fragment = feed.link(path), f"page={page}" if page else quote(anchor)
        place = Retrieved(
            id=derive_id(name, path, digest)[:6],
            source=name,
            path=path,
            title=headings[0],
            heading=" > ".join(headings[1:]),
            anchor=anchor,
            page=page,
            url=f"{link.partition('#')[0]}#{fragment}" if link and fragment else link,
        )
        return Hit(place, text, feed.untrusted)

    async def _drop_other_sources(self) -> None:
        def drop() -> None:
            self.index.keep_only([indexer.state().number for indexer in self.indexers.values()])

        await self._caught_up.wait()
        with suppress(sqlite3.Error, OSError):  # They are never searched, and go at the next start.
            await asyncio.to_thread(drop)

    async def _repeat(self, work: Callable[[], Awaitable[None]]) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            try:
                await work()
                failures = 0
            except Exception as error:  # A full disk, say, must not end the worker.
                failures += 1
                if failures == 1:
                    log.error("%s: indexing its knowledge failed: %s", self._bot, describe(error))
            pause = min(max(_LEAST_PAUSE, 40 * (time.monotonic() - began)), _LONGEST_PAUSE)
            await asyncio.sleep(backoff(failures, 60) if failures else pause)


def _notice(name: str, state: SourceState) -> str:
    if state.complete:
        return ""
    if state.problem:
        return f'The source "{name}" could not be read, so an answer may be missing.'
    done = f" ({state.total - state.waiting:,} of {state.total:,} documents)" if state.total else ""
    return f'The source "{name}" is still being indexed{done}, so an answer may be missing.'
