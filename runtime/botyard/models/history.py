"""A session's messages as one model may be shown them."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from botyard.events import Call
from botyard.models.protocol import AssistantMessage, Image, ModelMessage

Json = dict[str, Any]

FRESH_START = "fresh_start"
"""Marks the opaque data of a reply that was made without the opaque data of earlier ones."""
UNSEEN_IMAGE = "[An image is attached here, but you cannot see it. Say so if it matters.]"
EMPTY = "[empty]"
"""Stands where a provider refuses a message with nothing in it."""


def shown(messages: Sequence[ModelMessage], maker: str | None, images: bool) -> list[ModelMessage]:
    """`messages` with no opaque data but `maker`'s, and with notes for images unless `images`."""
    result = []
    for message in reversed(messages):
        if not isinstance(message, AssistantMessage):
            if message.images and not images:
                lines = [message.text, *[UNSEEN_IMAGE] * len(message.images)]
                message = replace(message, text="\n".join(lines).lstrip(), images=())
        elif message.opaque and message.opaque.provider != maker:
            message = replace(message, opaque=None)
        elif message.opaque and message.opaque.data.get(FRESH_START):
            maker = None
        result.append(message)
    return result[::-1]


def has_images(messages: Sequence[ModelMessage]) -> bool:
    return any(not isinstance(each, AssistantMessage) and each.images for each in messages)


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{b64encode(image.data).decode()}"


def in_order(
    message: AssistantMessage, text_part: Callable[[str], Json], call_part: Callable[[Call], Json]
) -> list[Json]:
    """A reply's text, calls and reasoning, in the order in which the model wrote them.

    The `layout` in its opaque data lists the parts: `{"keep": part}`, `{"call": True}` or
    `{"text": length, "with": more_fields}`. Text and calls come from the message itself, where
    secrets have been removed from them.
    """
    layout: list[Json] = message.opaque.data.get("layout", []) if message.opaque else []
    if not any("text" in slot for slot in layout):
        layout = [*layout, {"text": 0}]
    last_text = [slot for slot in layout if "text" in slot][-1]
    text, calls = message.text, list(message.calls)
    parts = []
    for slot in layout:
        if "keep" in slot:
            parts.append(slot["keep"])
        elif "text" in slot:
            end = len(text) if slot is last_text else slot["text"]
            if text[:end].strip():
                parts.append(text_part(text[:end]) | slot.get("with", {}))
            text = text[end:]
        elif calls:
            parts.append(call_part(calls.pop(0)))
    return [*parts, *map(call_part, calls)]
