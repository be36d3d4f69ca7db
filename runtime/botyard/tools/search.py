"""Ranks tools and skills for a query."""

import re
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from importlib.util import find_spec

from botyard.errors import ConfigError

_QUERY_CHARACTERS = 2000
_QUERY_TERMS = 32

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_FILLER = frozenset(
    """a about all also am an and any are as at be been but by can could d did do does for from
    had has have hello hey hi how i if in into is it its just like ll m may me might my of on or
    our please re s should so some such t than that the their them then there these they this
    those to us ve want was we were what when where which while who why will with would you
    your""".split()  # noqa: SIM905
)


class Index:
    """Documents by key. It never changes, and any thread may search it."""

    def __init__(self, documents: Mapping[str, str], *, semantic: bool = False) -> None:
        self._keys = list(documents)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE VIRTUAL TABLE docs USING fts5(name, text, content='', tokenize='porter')"
        )
        self._db.executemany(
            "INSERT INTO docs (rowid, name, text) VALUES (?, ?, ?)",
            (
                (row, " ".join(_terms(key)), " ".join(_terms(text)))
                for row, (key, text) in enumerate(documents.items())
            ),
        )

    def search(self, query: str, limit: int) -> list[str]:
        """Up to `limit` keys, best first. Any text is a valid query."""
        terms = list(dict.fromkeys(_terms(query[:_QUERY_CHARACTERS])))
        terms = [term for term in terms if term not in _FILLER] or terms
        if not terms or limit <= 0:
            return []
        with self._lock:
            rows = self._db.execute(
                "SELECT rowid FROM docs WHERE docs MATCH ? ORDER BY bm25(docs), rowid LIMIT ?",
                (" OR ".join(f'"{term}"' for term in terms[:_QUERY_TERMS]), limit),
            ).fetchall()
        return [self._keys[row] for (row,) in rows]


def require_semantic() -> None:
    if not all(map(find_spec, ("huggingface_hub", "numpy", "onnxruntime", "tokenizers"))):
        raise ConfigError("semantic search needs an extra: pip install 'botyard[semantic]'")


def _terms(text: str) -> Iterator[str]:
    """Words, and the parts of those in camel case. Scripts without spaces give pairs."""
    for unspaced, word in _WORD.findall(text):
        if unspaced:
            yield from unspaced
            yield from (unspaced[at : at + 2] for at in range(len(unspaced) - 1))
        else:
            yield word.lower()
            if len(parts := _CASE_CHANGE.split(word)) > 1:
                yield from map(str.lower, parts)
