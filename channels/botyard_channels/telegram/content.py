"""What a Telegram message holds, as words and files."""

from functools import partial

from botyard.gateway.channel import IncomingFile
from botyard_channels.telegram.api import Api, Json
from botyard_channels.telegram.markdown import Entity, with_addresses

_FILES = {
    "document": ("file", "application/octet-stream"),
    "voice": ("voice.ogg", "audio/ogg"),
    "audio": ("audio.mp3", "audio/mpeg"),
}
_UNREADABLE = {
    "animation": "an animation",
    "video": "a video",
    "video_note": "a video message",
    "story": "a story",
    "game": "a game",
    "invoice": "an invoice",
    "paid_media": "paid media",
    "checklist": "a checklist",
    "rich_message": "a rich message",
}


def text_of(message: Json) -> str:
    """The text or caption, as typed."""
    return str(message.get("text") or message.get("caption") or "")


def entities_of(message: Json) -> list[Entity]:
    return message.get("entities") or message.get("caption_entities") or []


def words_of(message: Json) -> str:
    """All that can be said in words. Empty for a bare file, and for a service message."""
    text = with_addresses(text_of(message), entities_of(message))
    described = "" if "text" in message else _describe(message)
    return f"[{described}]\n{text}".strip() if described else text


def has_files(message: Json) -> bool:
    return any(kind in message for kind in ("photo", *_FILES))


def files_of(message: Json, api: Api) -> tuple[IncomingFile, ...]:
    if sizes := message.get("photo"):
        largest = max(sizes, key=lambda size: size["width"] * size["height"])
        return (_file(largest, "photo.jpg", "image/jpeg", api),)
    if "animation" in message:  # which comes as a document too
        return ()
    return tuple(_file(message[kind], *_FILES[kind], api) for kind in _FILES if kind in message)


def name_of(party: Json) -> str:
    """The display name of a user or a chat."""
    full = " ".join(filter(None, (party.get("first_name"), party.get("last_name"))))
    return str(full or party.get("title") or party.get("username") or "")


def _file(file: Json, name: str, media_type: str, api: Api) -> IncomingFile:
    return IncomingFile(
        name=file.get("file_name") or name,
        media_type=file.get("mime_type") or media_type,
        size=file.get("file_size"),
        download=partial(api.download, file["file_id"]),
    )


def _describe(message: Json) -> str:
    match message:
        case {"sticker": sticker}:
            return f"a sticker {sticker.get('emoji', '')}".strip()
        case {"venue": {"title": title, "address": address, "location": at}}:
            return f"a place: {title}, {address}, at {at['latitude']}, {at['longitude']}"
        case {"location": at}:
            return f"a location: {at['latitude']}, {at['longitude']}"
        case {"contact": contact}:
            return f"a contact: {name_of(contact)}, {contact['phone_number']}"
        case {"poll": {"question": question, "options": options}}:
            return f"a poll: {question} ({' / '.join(option['text'] for option in options)})"
        case {"dice": {"emoji": emoji, "value": value}}:
            return f"a throw of {emoji}: {value}"
    kind = next((words for key, words in _UNREADABLE.items() if key in message), "")
    return kind and f"{kind}, which cannot be opened here"
