"""Ranks passages by their words, with BM25."""

import re
import sqlite3
from collections.abc import Collection
from itertools import accumulate

from botyard.knowledge.index import SOURCE_SHIFT
from botyard.terms import FILLER, UNSPACED, split_terms

_MOST_TERMS = 64
_RAREST = 20
"""Of a long query, only so many words count."""
_SCORED = 3000
"""About how many passages a search scores. They are those that hold its rarest words."""
_TELLING = 1000
"""Words that more passages have do not tell what a message is about."""
_HEADING_WEIGHT = 2.0
_STEM_LETTERS = 4
_SOUND = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff]")
"""A letter of these scripts means nothing alone, where a Chinese character does."""
_IS_UNSPACED = re.compile(f"[{UNSPACED}]")


def by_words(
    db: sqlite3.Connection, query: str, sources: Collection[int], limit: int
) -> dict[int, float]:
    """Returns the serials and scores of the best passages. None of `query` is read as syntax."""
    counts = _phrases(db, query, _within(sources))
    rare = 1 + sum(total < _SCORED for total in accumulate(counts.values()))
    return _best(db, list(counts), rare, _within(sources), limit)


def by_subject(
    db: sqlite3.Connection, message: str, sources: Collection[int], limit: int
) -> dict[int, float]:
    """Does as `by_words` at less cost, as it finds no passage by common words alone."""
    counts = _phrases(db, message, _within(sources))
    rare = sum(total < _TELLING for total in accumulate(counts.values()))
    return _best(db, list(counts), rare, _within(sources), limit)


def _within(sources: Collection[int]) -> str:
    return f"rowid >> {SOURCE_SHIFT} IN ({','.join(map(str, sources))})"


def _phrases(db: sqlite3.Connection, text: str, within: str) -> dict[str, int]:
    """Returns the phrases that seek a text's words, the rarest first, with their counts."""
    terms = [term for term in dict.fromkeys(split_terms(text)) if term not in FILLER]
    terms = [term for term in terms if not _SOUND.fullmatch(term)] or terms
    counts = dict(_counted(db, term, within) for term in terms[:_MOST_TERMS])
    phrases = sorted(filter(counts.get, counts), key=counts.__getitem__)[:_RAREST]
    return {phrase: counts[phrase] for phrase in phrases}


def _best(
    db: sqlite3.Connection, phrases: list[str], rare: int, within: str, limit: int
) -> dict[int, float]:
    """Scores, by all the phrases, the passages that hold one of the first `rare`."""
    if not phrases[:rare]:
        return {}
    rows = db.execute(
        f"SELECT rowid, -bm25(words, {_HEADING_WEIGHT}, 1) AS score FROM words WHERE words MATCH ?"
        f" AND +rowid IN (SELECT rowid FROM words WHERE words MATCH ? AND {within})"
        " ORDER BY score DESC, rowid LIMIT ?",
        (" OR ".join(phrases), " OR ".join(phrases[:rare]), limit),
    )
    return dict(rows)


def _counted(db: sqlite3.Connection, term: str, within: str) -> tuple[str, int]:
    """Returns the phrase that seeks a term, and how many passages have it, up to a bound.

    The index stems only English. So a word with other letters, or one that no passage has, is
    sought by its beginning, which finds its other endings.
    """

    def count(phrase: str) -> tuple[str, int]:
        found = f"SELECT 1 FROM words WHERE words MATCH ? AND {within} LIMIT {2 * _SCORED}"
        return phrase, db.execute(f"SELECT count(*) FROM ({found})", (phrase,)).fetchone()[0]

    has_ending = len(term) > _STEM_LETTERS and term.isalpha() and not _IS_UNSPACED.match(term)
    if term.isascii() or not has_ending:
        phrase, passages = count(f'"{term}"')
        if passages or not has_ending:
            return phrase, passages
    return count(f'"{term[: max(_STEM_LETTERS, len(term) - 2)]}"*')
