"""Decides what becomes of one mail: nothing, a refusal, a rating, or a message for the gateway."""

import asyncio
import logging
import re
from dataclasses import replace

from botyard.extend import Host, Incoming, IncomingFile, Person
from botyard_channels.email import threads
from botyard_channels.email.body import Body, TooMuch, check_size, read_body
from botyard_channels.email.headers import Header
from botyard_channels.email.imap import Listed, Mailbox
from botyard_channels.email.quotes import own_words
from botyard_channels.email.settings import NAME, EmailSettings, settings_of
from botyard_channels.email.vouching import why_unproven

log = logging.getLogger(__name__)

_COMMAND = re.compile(r"/([\w.-]+)(?:\s+|$)")
_THUMB = re.compile(r"([👍👎])[\ufe0f🏻-🏿]?(?:\s+[^\n]{1,80} reacted via Gmail\b.*)?", re.DOTALL)
_CAPPED = (
    "I take up to {} mails an hour from one sender. I did not take this one, nor will I take "
    "others in this hour. Please send them again later."
)
_UNREADABLE = "I could not read that mail. Please send it again as plain text."
_LAST_REFUSED = "last-refused"


def why_ignored(header: Header, settings: EmailSettings) -> str:
    """Says why a mail gets no answer of any kind, which could start a loop or hit a bystander."""
    if header.sender == settings.address:
        return "it is from the bot's own address"
    return header.why_automatic() or why_unproven(header, settings.checkers)


async def take(host: Host, mailbox: Mailbox, mail: Listed) -> None:
    """Returns once whatever follows from the mail is stored. It is safe to repeat."""
    header, settings = mail.header, settings_of(host.bot)
    domain = header.sender.rpartition("@")[2]
    if why := "someone has answered it" if mail.answered else why_ignored(header, settings):
        which = f"mail {mail.uid} from {domain or 'nobody'}"
        log.info("%s:%s: %s is passed over: %s", host.bot.name, NAME, which, why)
        return
    person = Person(f"{NAME}:{header.sender}", header.name, (f"@{domain}",))
    message = Incoming(header.key, threads.chat_of(host, header), person, "", at=mail.stored)
    if not await host.admits(person):
        if await _within_cap(host, mail, "stranger", 1):  # The gateway offers pairing.
            await threads.keep(host, message.chat, header)
            await host.receive([message])
    elif await _may_be_taken(host, mail, settings.mails_per_hour):
        await _accept(host, mailbox, mail, message)
    elif await _within_cap(host, mail, "refused", 1):
        await threads.keep(host, message.chat, header)
        await host.post(message.chat, _CAPPED.format(settings.mails_per_hour), header.key)
    else:
        log.info("%s:%s: mail %d is past its sender's cap", host.bot.name, NAME, mail.uid)


async def _may_be_taken(host: Host, mail: Listed, most: int) -> bool:
    """A crash has the last mail read again, so its refusal must outlast the hour's count."""
    if await host.recall(_LAST_REFUSED) == mail.header.key:
        return False
    if await _within_cap(host, mail, "taken", most):
        return True
    await host.keep(_LAST_REFUSED, mail.header.key)
    return False


async def _within_cap(host: Host, mail: Listed, kind: str, most: int) -> bool:
    """Counts by the hour of arrival, so that what piled up during an outage is no flood."""
    name = f"{kind}:{mail.header.sender}:{int(mail.stored // 3600)}"
    return await host.tally(name, mail.header.key, most=most, seconds=3600)


async def _accept(host: Host, mailbox: Mailbox, mail: Listed, message: Incoming) -> None:
    header, settings = mail.header, settings_of(host.bot)
    thread = await threads.keep(host, message.chat, header)
    is_first = thread.first == header.key and not threads.follows_the_bot(header, settings.domain)
    try:
        check_size(mail.size)
        if (raw := await mailbox.whole(mail.uid)) is None:
            return
        body = await asyncio.to_thread(_read, raw, header, settings.address, is_first)
    except TooMuch as refusal:
        await host.post(message.chat, str(refusal), header.key)
        return
    if message.chat.at_desk and header.parent and (thumb := _THUMB.fullmatch(body.text)):
        await host.react(header.parent, message.person, thumb[1])
        return
    files = (IncomingFile(f.name, f.media_type, len(f.data), f.download) for f in body.files)
    message = replace(message, text=body.text, files=tuple(files))
    subject = header.subject if thread.first == header.key else ""
    await host.receive([_as_command(host, message, subject) or _titled(message, subject)])


def _read(raw: bytes, header: Header, mailbox: str, is_first: bool) -> Body:
    try:
        body = read_body(raw)
        body.text = own_words(
            body.text,
            header.subject,
            is_reply=bool(header.references),
            mailbox=mailbox,
            is_first=is_first,
        )
    except TooMuch:
        raise
    except Exception as error:  # If it were raised, this mail would hold up all later ones.
        log.exception("a mail could not be read")
        raise TooMuch(_UNREADABLE) from error
    return body


def _as_command(host: Host, message: Incoming, subject: str) -> Incoming | None:
    """A command takes its own line, since a sign-off may follow. A skill takes the whole text."""
    text = message.text or subject
    if not (found := _COMMAND.match(text)):
        return None
    if found[1].lower() in dict(host.commands):
        arguments = text.partition("\n")[0][found.end(1) :].strip()
        return replace(message, command=found[1].lower(), text=arguments)
    is_skill = host.bot.skill_called(text)
    return replace(message, command=found[1], text=text[found.end() :]) if is_skill else None


def _titled(message: Incoming, subject: str) -> Incoming:
    text = f"Subject: {subject}\n\n{message.text}".strip()
    return replace(message, text=text) if subject else message
