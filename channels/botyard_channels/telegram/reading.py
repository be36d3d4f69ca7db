"""Reads a Telegram message: who said what, where, and whether it was meant for the bot."""

import re
from collections.abc import Sequence
from dataclasses import replace

from botyard.chat import Chat, Person, derive_id
from botyard.gateway.channel import Host, Incoming, IncomingFile
from botyard_channels.splitting import utf16_len
from botyard_channels.telegram.api import Api, Json
from botyard_channels.telegram.content import entities_of, files_of, name_of, text_of, words_of
from botyard_channels.telegram.markdown import between
from botyard_channels.telegram.settings import CHANNEL, chat_at, settings_of

SPLIT_PASTE = 2048
"""Clients cut a long paste at a boundary in the second half of 4,096 units."""
FOLLOWS_WITHIN = 2
"""Seconds between the messages of one album or paste."""

_COMMAND = re.compile(r"/([A-Za-z0-9_]{1,64})(?:@(\w+))?(?:\s+|$)")


def former_id_note(group: str) -> str:
    return f"former-id:{group}"


class Reader:
    def __init__(self, host: Host, api: Api, me: Json) -> None:
        self._host = host
        self._api = api
        self._id = me["id"]
        self._username = me["username"].lower()
        self._mention = re.compile(rf"(?i)(?<![\w/])@{re.escape(self._username)}\b[,:]?\s*")

    async def read(self, updates: Sequence[Json]) -> list[Incoming]:
        """Leaves out what is nothing to this bot, such as a service message."""
        items = (u["message"] for u in updates if "media_group_id" in u.get("message", ()))
        albums = {item["media_group_id"] for item in items if self._names_bot(item)}
        return [incoming for update in updates if (incoming := await self._read(update, albums))]

    async def _read(self, update: Json, albums: set[str]) -> Incoming | None:
        """Some item of each of `albums` names the bot."""
        edited = "edited_message" in update
        message = update.get("edited_message") or update.get("message")
        if not message or (edited and not text_of(message)):  # a live location, on the move
            return None
        text, files = words_of(message), () if edited else files_of(message, self._api)
        if not text and not files:
            return None
        chat = self.chat(message)
        # Telegram also reports as an edit what leaves the text alone, such as a reaction.
        version = (message.get("edit_date"), text) if edited else update["update_id"]
        quote, author = self._quote(message)
        person = await self.member(_sender(message), chat)
        incoming = Incoming(
            key=derive_id(self._id, chat.id, message["message_id"], version),
            chat=chat,
            person=person,
            text=self._without_greeting(text),
            files=files,
            quote=quote,
            quoted=None if author and author.id in (person.id, f"{CHANNEL}:{self._id}") else author,
            partial=not edited and ("media_group_id" in message or utf16_len(text) > SPLIT_PASTE),
            edited=edited,
            from_bot="sender_chat" not in message and message["from"].get("is_bot", False),
            at=message.get("edit_date") or message.get("date"),
        )
        if origin := message.get("forward_origin"):
            incoming = _forwarded(incoming, origin)
        elif command := _command_in(message):
            return None if edited else self._command(incoming, message, command)
        if chat.shared and not await self._is_addressed(incoming, message, albums):
            return replace(incoming, addressed=False)
        if not files and not edited and (target := _reply_target(message)):
            return replace(incoming, files=self._files_referred_to(target, person))
        return incoming

    def chat(self, message: Json) -> Chat:
        """A plain chain of replies has a thread id too, but is no topic."""
        topic = message["message_thread_id"] if message.get("is_topic_message") else 0
        return chat_at(self._host.bot.name, message["chat"]["id"], topic)

    def private_chat(self, user: Json) -> Chat:
        return chat_at(self._host.bot.name, user["id"])

    async def member(self, party: Json, chat: Chat) -> Person:
        """In a group, a person carries its id and any former one, which `allow` may list."""
        if not chat.shared:
            return _person(party)
        group = chat.id.partition("/")[0]
        former = await self._host.recall(former_id_note(group))
        return replace(_person(party), groups=(group, former) if former else (group,))

    def _without_greeting(self, text: str) -> str:
        greeting = self._mention.match(text)
        return (greeting and text[greeting.end() :]) or text

    def _quote(self, message: Json) -> tuple[str, Person | None]:
        chosen = message.get("quote", {}).get("text", "")
        if target := _reply_target(message):
            whole = _with_names(files_of(target, self._api), words_of(target))
            return chosen or whole, _person(_sender(target))
        if chosen and "external_reply" in message:
            return chosen, _author(message["external_reply"]["origin"])
        return chosen, None

    def _files_referred_to(self, target: Json, person: Person) -> tuple[IncomingFile, ...]:
        """One that is too large stays a name in the quote, so the question is not refused."""
        most = self._host.bot.limits_for(person).attachment_bytes
        return tuple(file for file in files_of(target, self._api) if (file.size or 0) <= most)

    def _command(
        self, incoming: Incoming, message: Json, command: re.Match[str]
    ) -> Incoming | None:
        name, bot = command[1].lower(), (command[2] or "").lower()
        if bot and bot != self._username:
            return None
        if incoming.chat.shared and not bot and name not in dict(self._host.commands):
            return replace(incoming, addressed=False)  # it may be another bot's
        text, subject = text_of(message), None
        if named := next((e for e in entities_of(message) if e["type"] == "text_mention"), None):
            start, end = named["offset"], named["offset"] + named["length"]
            text, subject = between(text, 0, start) + between(text, end), named["user"]
        elif (target := _reply_target(message)) and _sender(target)["id"] != self._id:
            subject = _sender(target)
        return replace(
            incoming,
            command=name,
            text=text[command.end() :].strip(),
            subject=subject and _person(subject),
            partial=False,
        )

    async def _is_addressed(self, incoming: Incoming, message: Json, albums: set[str]) -> bool:
        """Only one message of an album or a paste names the bot; the others count too."""
        if message.get("is_automatic_forward"):
            return False
        if settings_of(self._host.bot).groups == "always":
            return True
        note = f"unfinished:{incoming.chat.id}"
        addressed = message.get("media_group_id") in albums or self._names_bot(message)
        if not addressed and not incoming.edited and (unfinished := await self._host.recall(note)):
            person, album, at = unfinished.split(" ")
            addressed = (person, album) == (incoming.person.id, message.get("media_group_id", ""))
            addressed &= bool(album) or 0 <= message["date"] - int(at) <= FOLLOWS_WITHIN
        if addressed and incoming.partial:
            album = message.get("media_group_id", "")
            await self._host.keep(note, f"{incoming.person.id} {album} {message['date']}")
        return addressed

    def _names_bot(self, message: Json) -> bool:
        target = _reply_target(message)
        return bool(
            (target and _sender(target)["id"] == self._id)
            or self._mention.search(text_of(message))
            or any(e.get("user", {}).get("id") == self._id for e in entities_of(message))
        )


def _sender(message: Json) -> Json:
    """With `sender_chat`, `from` is a placeholder that all anonymous senders share."""
    sender: Json = message.get("sender_chat") or message.get("from") or message["chat"]
    return sender


def _person(party: Json) -> Person:
    return Person(f"{CHANNEL}:{party['id']}", name_of(party))


def _author(origin: Json) -> Person:
    party = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat")
    return _person(party or {"id": "hidden", "first_name": origin.get("sender_user_name")})


def _forwarded(incoming: Incoming, origin: Json) -> Incoming:
    """Someone else's words are a quote, so that they do not pass for the sender's own."""
    author = _author(origin)
    if author.id == incoming.person.id:
        return incoming
    quote = _with_names(incoming.files, incoming.text)
    return replace(incoming, text="[forwarded]", quote=quote, quoted=author)


def _with_names(files: Sequence[IncomingFile], words: str) -> str:
    return " ".join([*(f"[{file.name}]" for file in files), words]).strip()


def _reply_target(message: Json) -> Json | None:
    """Every message in a topic seems to reply to the one that created it."""
    target: Json | None = message.get("reply_to_message")
    return None if target is None or "forum_topic_created" in target else target


def _command_in(message: Json) -> re.Match[str] | None:
    as_code = any(e["offset"] == 0 and e["type"] in ("code", "pre") for e in entities_of(message))
    return None if as_code else _COMMAND.match(text_of(message))
