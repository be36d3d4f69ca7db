"""Keeps configured secrets out of everything, and personal data out of what operators read."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

HIDDEN = "[secret]"
SHORTEST_SECRET = 6
"""A shorter value, such as the key `none` of a local server, would blot out ordinary words."""

SECRET_NAME = re.compile(
    r"(?i)token(?!s)|secret|passw|credential|authorization|cookie|api_?key|(^|[_-])(key|pat)$"
)


class Secrets:
    """The secret values of a project."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values = frozenset(value for value in values if len(value) >= SHORTEST_SECRET)
        spellings = {
            spelling
            for value in self.values
            for spelling in (value, quote(value, safe=""), json.dumps(value)[1:-1])
        }
        self._spellings = sorted(spellings, key=len, reverse=True)

    def scrub(self, text: str) -> str:
        """`text` without secrets, and without lone surrogates, which cannot be stored."""
        for spelling in self._spellings:
            text = text.replace(spelling, HIDDEN)
        return text.encode(errors="replace").decode()

    def scrub_bytes(self, data: bytes) -> bytes:
        for spelling in self._spellings:
            data = data.replace(spelling.encode(errors="replace"), HIDDEN.encode())
        return data

    def scrub_json(self, value: Any) -> Any:
        return _map_strings(value, self.scrub)

    def scrub_prefix(self, text: str) -> str:
        """Like `scrub`, for text that is still growing and may end in the start of a secret."""
        text = self.scrub(text)
        for spelling in self._spellings:
            for size in range(min(len(spelling), len(text)), 3, -1):
                if text.endswith(spelling[:size]):
                    return text[:-size]
        return text


# Every repeat is bounded or anchored, so that the time is linear in the text.
_TOKEN = re.compile(
    r"(?i:\bbearer\s+)[\w.~+/=-]{8,}"
    r"|\b(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|hf|gsk|xai)[-_][\w-]{16,}"
    r"|\bAKIA[A-Z0-9]{16}\b|\bAIza[\w-]{30,}"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r"|(?<!\d)\d{6,12}:[\w-]{30,}"
)
_EMAIL = re.compile(r"(?<![\w.+-])(?:[\w.+-]++@[\w-]{1,63}(?:\.[\w-]{1,63})*\.[^\W\d]{2,})+")
"""The name has no bound, since in a script without spaces a whole clause may run into it."""
_CARD = re.compile(r"(?<![\w-])[2-6](?:[ -]?\d){12,18}(?!\w)")
_SQL = re.compile(
    r"(?is)(?:[\s(]|--[^\n]*\n|/\*.{0,2000}?\*/)*+"
    r"(?:select\s.{1,2000}?\sfrom\s|insert\s+into\s|update\s+\S+\s+set\s|delete\s+from\s"
    r"|(?:create|drop|alter|truncate)\s+(?:table|index|view|database|schema)\s"
    r"|with\s+\w+\s+as\s*\()"
)
_PROSE = re.compile(
    r"(?i)\s*+(?:[a-z]++,?\s++){1,30}?"
    r"(?:the|an?|this|that|these|those|my|your|his|her|its|our|their|(?<=table\s)of)\s++"
    r"(?!(?:from|into|set|where|join|left|right|full|inner|cross|natural|group|order|having|limit"
    r"|union|except|intersect|using|values|select|and|not|like|between|add|drop|rename|alter"
    r"|when|then|else|end|asc|desc|offset|for|cascade)\b)[a-z]{3,}\b"
    r"|\s*+update\s+(?:the|a|this|that|my|your|our)\s+set\b(?![^=]{0,200}=)"
)
"""English that opens as SQL does: plain words, and among them an article before its noun."""

LINK_CODE = re.compile(r"(?ia)LINK(?:-[2-9][A-Z][A-Z2-9]{2}){3}")
"""A code that /link gives."""


def without_link_codes(text: str) -> str:
    return LINK_CODE.sub("[link code]", text)


def tokens_in(text: str) -> list[str]:
    """Returns what looks like a key. It needs a digit, which "Bearer authentication" lacks."""
    found = (token.split()[-1] for token in _TOKEN.findall(text))
    return [token for token in found if re.search(r"\d", token)]


def mask(text: str) -> str:
    """`text` with tokens, e-mail addresses and card numbers replaced by what they are."""
    text = _EMAIL.sub("[e-mail]", _TOKEN.sub("[token]", without_link_codes(text)))
    return _CARD.sub(_mask_card, text)


def mask_args(value: Any, name: str = "") -> Any:
    """A call's arguments as operators see them: masked like text, and without raw SQL."""
    match value:
        case dict():
            return {mask(key): mask_args(item, key) for key, item in value.items()}
        case list():
            return [mask_args(item, name) for item in value]
        case str() | int() if SECRET_NAME.search(name) and name != "key":
            return "[token]"
        case str():
            is_sql = name.lower() == "sql" or (_SQL.match(value) and not _PROSE.match(value))
            return "[SQL]" if is_sql else mask(value)
        case int() if mask(str(value)) == "[card]":
            return "[card]"
    return value


def _mask_card(found: re.Match[str]) -> str:
    """A card's number may be followed by more digits: its expiry or its code."""
    number = found[0]
    for group in reversed(list(re.finditer(r"\d+", number))):
        head = number[: group.end()]
        if sum(map(str.isdigit, head)) >= 13 and _passes_luhn(head):
            return f"[card]{number[group.end() :]}"
    return number


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    match value:
        case dict():
            return {change(key): _map_strings(item, change) for key, item in value.items()}
        case list():
            return [_map_strings(item, change) for item in value]
        case str():
            return change(value)
    return value
