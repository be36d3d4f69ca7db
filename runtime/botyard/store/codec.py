"""Stored values to and from JSON."""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

from botyard.events import Fact
from botyard.inputs import Input

T = TypeVar("T")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def encode(value: object) -> str:
    """Every field is written, so that a later change of a default cannot alter stored data."""
    return _adapter(cast(Any, type(value))).dump_json(value).decode()


def decode(kind: type[T], text: str) -> T:
    return cast(T, _adapter(cast(Any, kind)).validate_json(text))


def decode_fact(text: str) -> Fact:
    return decode(cast(type[Fact], Fact), text)


def decode_input(text: str) -> Input:
    return decode(cast(type[Input], Input), text)


def pairs(flat: list[str]) -> dict[str, str]:
    """The reply of HGETALL as a dict."""
    return dict(zip(flat[::2], flat[1::2], strict=True))
