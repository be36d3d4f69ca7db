"""Turns a Discord message into ours."""

import re
from collections.abc import Collection, Sequence

import discord

from botyard.chat import Chat, Person
from botyard.gateway.channel import Incoming, IncomingFile
from botyard_channels.discord.people import named

_MENTION = re.compile(r"<@([!&]?)([0-9]+)>")
_COMMAND = re.compile(r"/(\w+)(?:\s+(.*))?", re.DOTALL)
_FORWARDED = Person("discord:forwarded", "a forwarded message")
_Source = discord.Message | discord.MessageSnapshot


def read(
    message: discord.Message, chat: Chat, person: Person, me: int, commands: Collection[str]
) -> Incoming | None:
    """None for a message with nothing to read, such as a poll."""
    replied = message.reference and message.reference.resolved
    if not isinstance(replied, discord.Message):
        replied = None
    other = replied.author if replied and replied.author.id not in (me, message.author.id) else None
    from_bot = message.author.bot or message.webhook_id is not None

    role = message.guild and message.guild.self_role
    names = {me, role.id} if role else {me}
    # A mention that pings nobody, as a bot's may, is only in the text.
    addressed = (
        not chat.shared
        or (bool(chat.desk) and not from_bot)
        or any(mention.id in names for mention in (*message.mentions, *message.role_mentions))
        or any(int(mention[2]) in names for mention in _MENTION.finditer(message.content))
        or (replied is not None and replied.author.id == me)
    )
    text = _MENTION.sub(lambda m: "" if int(m[2]) in names else m[0], message.content).strip()

    if addressed and (typed := _COMMAND.fullmatch(text)) and typed[1].lower() in commands:
        subject = next((user for user in message.mentions if user.id != me), other)
        return Incoming(
            str(message.id),
            chat,
            person,
            _MENTION.sub("", typed[2] or "").strip(),
            command=typed[1].lower(),
            subject=named(subject) if subject else None,
            from_bot=from_bot,
        )

    # A bare mention is still a call for attention.
    lines = [_title(message), _with_names(text or message.content, message)]
    lines += [f"[sticker: {sticker.name}]" for sticker in message.stickers]
    sources: Sequence[_Source] = [replied] if replied else message.message_snapshots
    quote = "\n".join(_words(source) for source in sources).strip()
    attachments = list(message.attachments)
    if addressed and not (replied and replied.author.id == me):
        attachments += [attachment for source in sources for attachment in source.attachments]
    if not (any(lines) or quote or attachments):
        return None
    return Incoming(
        str(message.id),
        chat,
        person,
        "\n".join(filter(None, lines)),
        files=tuple(map(_file, attachments)),
        quote=quote,
        quoted=_FORWARDED if message.message_snapshots else named(other) if other else None,
        addressed=addressed,
        from_bot=from_bot,
    )


def _title(message: discord.Message) -> str:
    """A forum post's title often holds the question. Its first message has the post's id."""
    post = message.channel
    return post.name if isinstance(post, discord.Thread) and post.id == message.id else ""


def _with_names(text: str, message: discord.Message) -> str:
    names = {user.id: user.display_name for user in message.mentions}
    names |= {role.id: role.name for role in message.role_mentions}
    return _MENTION.sub(lambda m: f"@{names[int(m[2])]}" if int(m[2]) in names else m[0], text)


def _words(source: _Source) -> str:
    lines: list[str | None] = [source.content]
    for embed in source.embeds:
        lines += [embed.title, embed.description, *(f"{f.name}: {f.value}" for f in embed.fields)]
    return "\n".join(filter(None, lines))


def _file(attachment: discord.Attachment) -> IncomingFile:
    media_type = (attachment.content_type or "application/octet-stream").partition(";")[0]
    return IncomingFile(attachment.filename, media_type, attachment.size, attachment.read)
