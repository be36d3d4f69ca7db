"""Bounds the number of things in a server's message, before objects are made of them.

Its size alone does not bound its cost: two bytes of JSON can become an object of sixty.
"""

from typing import Any

MOST_VALUES = 2_000_000
TOO_MANY = f"it sent a message of more than {MOST_VALUES:,} values"
_MOST_BLOCKS = 10_000
_PIECE = 1 << 20


class ValueCount:
    """Counts the commas and opening brackets outside strings, in JSON that comes in pieces."""

    def __init__(self) -> None:
        self._count, self._in_string, self._escape = 0, False, b""

    def overflows(self, piece: bytes) -> bool:
        """Adds the next piece, and returns whether the message now has too many values."""
        piece = (self._escape + piece).replace(b"\\\\", b"")
        self._escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.replace(b'\\"', b"").split(b'"')
        outside = b"".join(parts[self._in_string :: 2])
        self._in_string ^= len(parts) % 2 == 0
        self._count += sum(map(outside.count, (b",", b"[", b"{")))
        return self._count > MOST_VALUES


def has_too_many_values(message: bytes) -> bool:
    if len(message) <= MOST_VALUES:
        return False
    count, starts = ValueCount(), range(0, len(message), _PIECE)
    return any(count.overflows(message[start : start + _PIECE]) for start in starts)


def with_few_blocks(result: dict[str, Any]) -> dict[str, Any]:
    """Joins the texts of a result's blocks past the limit into one block, which costs far less."""
    blocks = result.get("content")
    if not isinstance(blocks, list) or len(blocks) <= _MOST_BLOCKS:
        return result
    rest = blocks[_MOST_BLOCKS:]
    texts = [
        one["text"] for one in rest if isinstance(one, dict) and isinstance(one.get("text"), str)
    ]
    if others := len(rest) - len(texts):
        texts.append(f"[{others:,} files or links past block {_MOST_BLOCKS:,} were left out]")
    joined = {"type": "text", "text": "\n".join(filter(None, texts))}
    return {**result, "content": [*blocks[:_MOST_BLOCKS], joined]}
