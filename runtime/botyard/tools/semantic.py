"""Ranks texts by meaning, with a small embedding model. Needs the `semantic` extra."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
"""A fixed revision is read from the cache without asking the hub."""

_WORDS_WEIGHT = 0.12
_UNRELATED = 0.1
"""Below this likeness, a text that shares no word with the query is no match."""


class Meanings:
    def __init__(self, texts: Sequence[str]) -> None:
        vectors = np.array([_embed_document(text) for text in texts])
        # What all of them have in common tells none apart. A few say little about what that is.
        vectors -= vectors.sum(axis=0) / (len(vectors) + 10)
        self._vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def rank(self, query: str, by_words: Mapping[int, float], limit: int) -> list[int]:
        """The positions of the best texts. `by_words` holds the lexical score of some of them."""
        # Not `@`, whose threads spin on every core for a product that takes a millisecond.
        scores = np.einsum("ij,j->i", self._vectors, _embed(query))
        best = max(by_words.values(), default=1)
        for row, score in by_words.items():
            scores[row] += _WORDS_WEIGHT * score / best
        rows = np.argsort(-scores, kind="stable")[:limit].tolist()
        return [row for row in rows if row in by_words or scores[row] >= _UNRELATED]


@cache
def _model() -> tuple[Any, Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json", revision=_REVISION))
    tokenizer.padding = None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    weights = hf_hub_download(MODEL, "onnx/model_quantized.onnx", revision=_REVISION)
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    return tokenizer.compile(), session


def _embed(text: str) -> Any:
    """A unit vector for the text's first 128 tokens."""
    tokenizer, session = _model()
    ids = np.array([tokenizer.encode(text.encode(errors="replace").decode()).ids], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    vector = session.run(None, inputs)[0][0].mean(axis=0)
    return vector / np.linalg.norm(vector)


_embed_document = lru_cache(maxsize=16_384)(_embed)
"""A catalog is indexed anew after each change, when nearly all its texts are as before."""
