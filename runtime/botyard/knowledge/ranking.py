"""Makes one ranking of passages from their scores by words, by meaning and by the conversation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

Scores = Mapping[int, float]
"""A score for each passage, by its serial."""

EARLIER_WEIGHTS = (1, 0.5)
"""What the asker's earlier messages count for, the latest first."""
_MEANING_SHARE = 0.4
_CONVERSATION_WEIGHT = 0.35
"""The most that the conversation adds, where a best match of the query has 1."""
_UNRELATED = 0.25
"""Below this cosine, a passage that shares no word with the query is no match."""
_RANGE = 100


def ranked(by_words: Scores, by_meaning: Scores, by_earlier: Sequence[Scores]) -> list[int]:
    """Returns the serials that match the query, best first. The conversation only orders them."""
    scores = _fused(_scaled(by_words), by_meaning) if by_meaning else _scaled(by_words)
    for serial, score in _scaled(_conversation(by_earlier)).items():
        if serial in scores:
            scores[serial] += _CONVERSATION_WEIGHT * score
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _conversation(by_earlier: Sequence[Scores]) -> Scores:
    total: defaultdict[int, float] = defaultdict(float)
    for weight, scores in zip(EARLIER_WEIGHTS, by_earlier, strict=False):
        for serial, score in scores.items():
            total[serial] += weight * score
    return total


def _scaled(scores: Scores) -> dict[int, float]:
    best = max(scores.values(), default=1)
    return {serial: score / best for serial, score in scores.items()}


def _fused(by_words: Scores, by_meaning: Scores) -> dict[int, float]:
    # Each model has its own range of cosines, so they are measured against each other.
    cosines = sorted(by_meaning.values(), reverse=True)
    floor = cosines[:_RANGE][-1]
    spread = cosines[0] - floor or 1
    alike = {
        serial: (cosine - floor) / spread
        for serial, cosine in by_meaning.items()
        if serial in by_words or cosine >= _UNRELATED
    }
    # A passage that has no vector yet is judged by its words alone.
    return {
        serial: _MEANING_SHARE * likeness + (1 - _MEANING_SHARE) * by_words.get(serial, 0)
        for serial, likeness in {**by_words, **alike}.items()
    }
