"""What channels and the runtime say to each other: places, people and outgoing messages."""

import hashlib
from dataclasses import dataclass
from typing import Literal

RunState = Literal["queued", "running", "waiting", "done", "stopped", "cancelled", "failed"]


def derive_id(*cause: object) -> str:
    """The id of whatever `cause` brings about: the same cause always finds the same id."""
    return hashlib.blake2b(repr(cause).encode(), digest_size=8).hexdigest()


@dataclass(frozen=True, slots=True)
class Chat:
    """One place where a bot talks: a private chat, a group, a topic, a thread or a job."""

    bot: str
    channel: str
    id: str
    shared: bool = False
    """More than one person can read it."""
    desk: str = ""
    """Which of the channel's profiles applies: a Discord desk or a scheduled job."""

    @property
    def key(self) -> str:
        return f"{self.bot}:{self.channel}:{self.id}"


@dataclass(frozen=True, slots=True)
class Person:
    """Whoever a run acts for: a user, an API key or a job."""

    id: str
    """`channel:user`, such as `telegram:1001` or `cron:weekly-review`."""
    name: str = ""
    groups: tuple[str, ...] = ()
    """The platform's groups that they are in, such as Discord role ids."""

    @property
    def channel(self) -> str:
        return self.id.partition(":")[0]

    @property
    def user(self) -> str:
        return self.id.partition(":")[2]


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file whose bytes are in the store under `blob`."""

    blob: str
    name: str
    media_type: str
    size: int
    text: str | None = None
    """What the model reads in its place: the content, a transcript, or why there is none."""


@dataclass(frozen=True, slots=True)
class Button:
    label: str
    data: str
    """`action:id`, at most 64 bytes. It is checked against the store when pressed."""


OutgoingKind = Literal[
    "reply",  # the model's words, in Markdown; every other kind is the runtime's, in plain text
    "notice",
    "approval",
    "receipt",
    "ended",  # a scheduled run is over; only the channel that began it sees this
    "delivered",  # these two answer `confirm_to`
    "undelivered",
]


@dataclass(frozen=True, slots=True)
class Outgoing:
    """One entry of the outbox."""

    id: str
    chat: Chat
    text: str
    kind: OutgoingKind = "notice"
    run: str = ""
    buttons: tuple[Button, ...] = ()
    files: tuple[Attachment, ...] = ()
    confirm_to: Chat | None = None
    """Gets a `delivered` or `undelivered` entry with the same `run` once the fate is known."""


@dataclass(frozen=True, slots=True)
class Live:
    """A run at work, with its answer so far. It travels outside the journal and may be dropped."""

    chat: Chat
    session: str
    run: str
    text: str
