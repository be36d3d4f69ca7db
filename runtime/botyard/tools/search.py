"""Ranks tools and skills for a query: BM25 over stemmed words, and optionally by meaning."""

import logging
import re
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING
from unicodedata import normalize

from botyard.errors import ConfigError, describe

if TYPE_CHECKING:
    from botyard.tools.semantic import Meanings

log = logging.getLogger(__name__)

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
    """Documents by key. It never changes, and any thread may search it.

    With `semantic`, building it may download the model, and takes milliseconds for each new text.
    """

    def __init__(self, documents: Mapping[str, str], *, semantic: bool = False) -> None:
        self._keys = list(documents)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute("CREATE VIRTUAL TABLE docs USING fts5(text, content='', tokenize=porter)")
        self._named: dict[str, list[int]] = {}
        for row, (key, text) in enumerate(documents.items()):
            terms = [*_terms(key), *(term for term in _terms(text) if term not in _FILLER)]
            self._db.execute("INSERT INTO docs (rowid, text) VALUES (?, ?)", (row, " ".join(terms)))
            for name in {_spaced(key).lower(), _spaced(key.rpartition("__")[2]).lower()}:
                self._named.setdefault(name, []).append(row)
        self._meanings = _meanings(documents) if semantic and documents else None

    def search(self, query: str, limit: int) -> list[str]:
        """Up to `limit` keys, best first, led by those that the query names. Any text is safe."""
        query = query[:_QUERY_CHARACTERS]
        terms = list(dict.fromkeys(_terms(query)))
        terms = [term for term in terms if term not in _FILLER] or terms
        if not terms or limit <= 0:
            return []
        with self._lock:
            matches = self._db.execute(
                "SELECT rowid, -bm25(docs) AS score FROM docs WHERE docs MATCH ?"
                " ORDER BY score DESC, rowid LIMIT ?",
                (" OR ".join(f'"{term}"' for term in terms[:_QUERY_TERMS]), max(limit, 200)),
            )
            scores = dict(matches)
        ranked = self._meanings.rank(query, scores, limit) if self._meanings else scores
        rows = dict.fromkeys([*self._named.get(_spaced(query).lower(), ()), *ranked])
        return [self._keys[row] for row in rows][:limit]


def require_semantic() -> None:
    """Raises `ConfigError` unless the extra is installed."""
    if not all(map(find_spec, ("huggingface_hub", "numpy", "onnxruntime", "tokenizers"))):
        raise ConfigError(
            'bot.toml: tools.search = "semantic" needs an extra; install "botyard[semantic]", '
            'or set it to "lexical"'
        )


def _meanings(documents: Mapping[str, str]) -> "Meanings | None":
    require_semantic()
    from botyard.tools.semantic import Meanings

    try:
        return Meanings([f"{_spaced(key)}: {text}" for key, text in documents.items()])
    except Exception as error:  # the hub, its HTTP client and the runtime share no error class
        log.warning("cannot load the search model, so only words are matched: %s", describe(error))
        return None


def _spaced(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", _CASE_CHANGE.sub(" ", name)))


def _terms(text: str) -> Iterator[str]:
    """Words, and the parts of those in camel case. Unspaced scripts give letters and pairs."""
    for unspaced, word in _WORD.findall(normalize("NFKC", text)):
        if unspaced:
            yield from unspaced
            yield from (unspaced[at : at + 2] for at in range(len(unspaced) - 1))
        else:
            yield word.lower()
            if len(parts := _CASE_CHANGE.split(word)) > 1:
                yield from map(str.lower, parts)
