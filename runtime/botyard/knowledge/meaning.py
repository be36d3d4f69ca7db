"""Keeps vectors for the passages, and ranks passages by their likeness to a query.

Memory holds only the sign of each number in a vector. Comparing signs picks a few hundred
vectors, which are then read and compared exactly. That needs no numerical library.
"""

import asyncio
import heapq
import json
import math
import re
import sqlite3
import time
from array import array
from collections.abc import Collection, Sequence
from threading import Lock

from botyard.knowledge.embedding import Embedder, Vector
from botyard.knowledge.index import Index
from botyard.knowledge.indexing import Progress, locked

_WIDTHS = (150, 3000)
"""How many vectors are picked. The second serves when most of the first may not be shown."""
_ENOUGH = 20
_SLICE_SECONDS = 3
_MARKUP = re.compile(r"\]\([^\s()]*\)|https?://\S+|</?\w+/?>|[-=*#|`[]{2,}|[*#|`[]")
"""Addresses and formatting use up a small model's tokens, and mean nothing to it."""
_WITHOUT_VECTOR = "NOT EXISTS (SELECT 1 FROM vectors v WHERE v.digest = p.digest AND model = ?)"


class Meanings:
    def __init__(self, bot: str, index: Index, embedder: Embedder) -> None:
        self._index, self.embedder = index, embedder
        self._progress = Progress(f"{bot}: meaning is being indexed", "passages")
        self._covered: object = None
        """The state of the sources when every passage last had its vectors."""
        self._lock = Lock()
        self._serials, self._signs = array("q"), list[int]()
        self._sweep_mark: int | None = None

    async def update(self) -> None:
        """Embeds the passages that lack vectors, the newest first. Raises `EmbeddingFailed`."""
        async with locked(self._index.folder / "vectors.lock"):
            while (version := await asyncio.to_thread(self._version)) != self._covered:
                if await self._advance():
                    await asyncio.to_thread(self._sweep)
                    self._covered = version

    def coverage(self) -> tuple[int, int]:
        """Returns how many passages have vectors, and how many there are."""
        with self._index.open() as db:
            query = f"SELECT count(*), total({_WITHOUT_VECTOR}) FROM passages p"
            total, missing = db.execute(query, (self.embedder.name,)).fetchone()
        return total - int(missing), total

    def likeness(
        self, db: sqlite3.Connection, query: Vector, sources: Collection[int], also: Collection[int]
    ) -> dict[int, float]:
        """Returns the cosines of the nearest passages, and of those in `also`, by their serials."""
        serials, signs = self._signs_now(db)
        wanted = int.from_bytes(_signs(query))
        distances = list(map(int.bit_count, map(wanted.__xor__, signs)))
        pairs = (
            "SELECT p.serial, numbers FROM vectors v CROSS JOIN passages p USING (digest)"
            " WHERE v.serial IN (SELECT value FROM json_each(?)) AND model = ?"
            f" AND +source IN ({','.join(map(str, sources))})"
        )
        rows = []
        for width in _WIDTHS:
            nearest = heapq.nsmallest(width, range(len(signs)), key=distances.__getitem__)
            picked = json.dumps([serials[at] for at in nearest])
            rows = db.execute(pairs, (picked, self.embedder.name)).fetchall()
            if len(rows) >= _ENOUGH or width >= len(signs):
                break
        rows += db.execute(
            "SELECT p.serial, numbers FROM passages p CROSS JOIN vectors v USING (digest)"
            " WHERE p.serial IN (SELECT value FROM json_each(?)) AND model = ?",
            (json.dumps(list(also)), self.embedder.name),
        )
        unit, cosines = tuple(_scaled(query, 1 / math.hypot(*query))), dict[int, float]()
        for serial, packed in set(rows):
            if len(numbers := tuple(array("b", packed))) == len(unit):
                # The law of cosines is quicker than a sum of products, as its loops run in C.
                length = math.hypot(*numbers)
                cosine = (1 + length**2 - math.dist(unit, numbers) ** 2) / (2 * length)
                cosines[serial] = max(cosine, cosines.get(serial, -1))
        return cosines

    def _signs_now(self, db: sqlite3.Connection) -> tuple[Sequence[int], Sequence[int]]:
        """Takes in the vectors that are new, or all of them after many were deleted."""
        (mark,) = db.execute("SELECT mark FROM sweeps").fetchone()
        with self._lock:
            if mark != self._sweep_mark:
                self._serials, self._signs, self._sweep_mark = array("q"), [], mark
            for serial, signs in db.execute(
                "SELECT serial, signs FROM vectors WHERE serial > ? AND +model = ? ORDER BY serial",
                (self._serials[-1] if self._serials else 0, self.embedder.name),
            ):
                self._serials.append(serial)
                self._signs.append(int.from_bytes(signs))
            return self._serials, self._signs[:]

    def _version(self) -> object:
        with self._index.open() as db:
            return db.execute("SELECT number, waiting, updated FROM sources").fetchall()

    async def _advance(self) -> bool:
        """Embeds for a while, so that an edit does not wait behind a backlog. True when done."""
        missing, began = await asyncio.to_thread(self._missing), time.monotonic()
        for start in range(0, len(missing), self.embedder.batch):
            if time.monotonic() - began > _SLICE_SECONDS:
                self._progress.report(*await asyncio.to_thread(self.coverage))
                return False
            digests = missing[start : start + self.embedder.batch]
            windows = await asyncio.to_thread(self._windows, digests)
            vectors = await self.embedder.embed([text for _, text in windows]) if windows else ()
            await asyncio.to_thread(self._store, [digest for digest, _ in windows], vectors)
        return True

    def _missing(self) -> list[str]:
        with self._index.open() as db:
            query = f"SELECT digest, serial FROM passages p WHERE {_WITHOUT_VECTOR}"
            newest = dict(db.execute(query, (self.embedder.name,)))
        return sorted(newest, key=newest.__getitem__, reverse=True)

    def _windows(self, digests: Sequence[str]) -> list[tuple[str, str]]:
        """Returns the texts to embed, each with its passage's digest."""
        with self._index.open() as db:
            rows = db.execute(
                "SELECT digest, headings, text FROM passages"
                " WHERE digest IN (SELECT value FROM json_each(?)) GROUP BY digest",
                (json.dumps(digests),),
            ).fetchall()
        return [
            (digest, f"{' > '.join(json.loads(headings))[-120:]}\n{window}".strip() or "-")
            for digest, headings, text in rows
            for window in _even_parts(
                " ".join(_MARKUP.sub(" ", text).split()), self.embedder.window
            )
        ]

    def _store(self, digests: Sequence[str], vectors: Sequence[Vector]) -> None:
        rows = [
            (self.embedder.name, digest, _signs(vector), _packed(vector))
            for digest, vector in zip(digests, vectors, strict=True)
        ]
        with self._index.open(write=True) as db:
            db.executemany("INSERT INTO vectors VALUES (NULL, ?, ?, ?, ?)", rows)

    def _sweep(self) -> None:
        """Deletes the vectors of other models, and of text that is gone."""
        with self._index.open(write=True) as db:
            deleted = db.execute(
                "DELETE FROM vectors WHERE serial IN (SELECT serial FROM vectors v WHERE model != ?"
                " OR NOT EXISTS (SELECT 1 FROM passages p WHERE p.digest = v.digest))"
                " AND NOT EXISTS (SELECT 1 FROM sources WHERE waiting > 0)",
                (self.embedder.name,),
            ).rowcount
            db.execute("UPDATE sweeps SET deleted = deleted + ?", (deleted,))
            db.execute("UPDATE sweeps SET mark = random(), deleted = 0 WHERE deleted > 500")


def _even_parts(text: str, most: int) -> list[str]:
    """Cuts a text into parts of about equal length, at a space if there is one near."""
    parts = []
    for left in range(math.ceil(len(text) / most), 1, -1):
        size = len(text) // left
        end = text.rfind(" ", max(0, size - 30), size) + 1 or size
        parts.append(text[:end])
        text = text[end:]
    return [*parts, text]


def _signs(vector: Vector) -> bytes:
    bits = "".join(["1" if number > 0 else "0" for number in vector])
    return int(bits, 2).to_bytes(len(bits) // 8 + 1)


def _scaled(vector: Vector, factor: float) -> list[float]:
    return [number * factor for number in vector]


def _packed(vector: Vector) -> bytes:
    return array("b", map(round, _scaled(vector, 127 / max(map(abs, vector))))).tobytes()
