"""An outbox entry as the sends that Telegram accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from botyard.chat import Attachment, Button, Outgoing
from botyard_channels.splitting import pieces, utf16_len
from botyard_channels.telegram.markdown import Entity, render

TEXT_LIMIT = 4096
ENTITY_LIMIT = 100
UPLOAD_LIMIT = 50 * 2**20


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    entities: Sequence[Entity] = ()
    buttons: Sequence[Button] = ()


Part = Text | Attachment


def parts_of(message: Outgoing) -> list[Part]:
    whole = render(message.text) if message.kind == "reply" else (message.text, [])
    texts = list(fitted(*whole))
    if message.buttons:
        texts[-1:] = [replace(texts[-1] if texts else Text("…"), buttons=message.buttons)]
    return [*texts, *map(_sendable, message.files)]


def fitted(text: str, entities: Sequence[Entity], limit: int = TEXT_LIMIT) -> Iterator[Text]:
    """An entity that is cut, such as a code block, goes on in the next part."""
    end, taken = 0, 0
    inside: list[Entity] = []
    for piece in pieces(text, limit):
        start, end = end, end + utf16_len(piece)
        inside = [entity for entity in inside if entity["offset"] + entity["length"] > start]
        while taken < len(entities) and entities[taken]["offset"] < end:
            inside.append(entities[taken])
            taken += 1
        own = [_clipped(entity, start, end) for entity in inside]
        if len(own) > ENTITY_LIMIT and limit > ENTITY_LIMIT:
            yield from fitted(piece, own, limit // 2)
        elif piece.strip():
            yield Text(piece, own)


def _clipped(entity: Entity, start: int, end: int) -> Entity:
    first, last = max(entity["offset"], start), min(entity["offset"] + entity["length"], end)
    return entity | {"offset": first - start, "length": last - first}


def _sendable(file: Attachment) -> Part:
    if file.size > UPLOAD_LIMIT:
        return Text(f"{file.name[:200]} was not sent: Telegram takes files of up to 50 MB.")
    if not file.size:
        return Text(f"{file.name[:200]} was not sent: it is empty.")
    return file
