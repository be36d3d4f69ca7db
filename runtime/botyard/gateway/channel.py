"""The contract between the gateway and a channel. A channel holds only its platform's ways."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, runtime_checkable

from botyard.bots.bot import Bot
from botyard.bots.channel_settings import ChannelSettings
from botyard.chat import Chat, Outgoing, Person

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import BaseRoute

    from botyard.bots.project import Project
    from botyard.store.store import Store
    from botyard.tools.tool import Tool

Part = TypeVar("Part")


@dataclass(frozen=True, slots=True)
class IncomingFile:
    name: str
    media_type: str
    size: int | None
    download: Callable[[], Awaitable[bytes]]
    """Called only for an allowed person and a size within the limit."""


@dataclass(frozen=True, slots=True)
class Incoming:
    """A message as the platform delivered it."""

    key: str
    """Unique within the bot's channel, and the same when the platform delivers it again."""
    chat: Chat
    person: Person
    text: str
    command: str = ""
    """A chat command's name, without the slash. `text` then holds its arguments."""
    subject: Person | None = None
    """Whom a command is about: the person it mentions or replies to."""
    files: tuple[IncomingFile, ...] = ()
    quote: str = ""
    quoted: Person | None = None
    """Who wrote `quote`, when it was neither the bot nor the sender."""
    addressed: bool = True
    """False for talk in a shared room that is not meant for the bot: context, but no run."""
    partial: bool = False
    """More of the same input may follow: an album, or a paste that the client split."""
    edited: bool = False
    from_bot: bool = False
    at: float | None = None


@dataclass(frozen=True, slots=True)
class Answer:
    """What to show the person who pressed a button or used a slash command."""

    text: str
    settled: bool = False
    """The buttons have served: remove them, and put `text` under the message for all to see."""


class TryLater(Exception):
    """A send that may work later. Any exception but `Undeliverable` is retried, with backoff."""

    def __init__(self, reason: str, seconds: float | None = None) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Undeliverable(Exception):
    """A send that the platform refuses for good."""


class Misconfigured(Exception):
    """A fault that reconnecting cannot mend, such as a bad token. The text names the mend."""


@dataclass(frozen=True, slots=True)
class Pace:
    """A platform's limits on sends and edits. Zero is no limit."""

    per_second: float = 0
    """For the whole bot."""
    private_gap: float = 0
    """Seconds between two in one chat, after a short burst."""
    shared_gap: float = 0


class Host(Protocol):
    """What the gateway does for one channel of one bot."""

    @property
    def bot(self) -> Bot:
        """The current definition."""

    @property
    def store(self) -> "Store": ...

    @property
    def commands(self) -> Sequence[tuple[str, str]]:
        """Names and descriptions, to register with the platform."""

    async def receive(self, messages: Sequence[Incoming]) -> None:
        """Takes messages in, in order within each chat. Tell the platform only after it returns.

        It drops repeats, and answers commands, strangers and input past a limit by itself.
        """

    async def admits(self, person: Person) -> bool:
        """Whether the person has a role. For work that must come before `receive`."""

    async def command(self, message: Incoming) -> Answer:
        """Runs a command and returns its answer, for a platform that wants one at once."""

    async def press(self, chat: Chat, person: Person, data: str) -> Answer: ...

    async def move(self, old: Chat, new: Chat) -> None:
        """The platform gave a chat a new id. Its session and its memory follow."""

    async def recall(self, key: str) -> str | None:
        """A note that the channel stored with `keep`, such as an offset."""

    async def keep(self, key: str, value: str) -> None: ...

    async def healthy(self, valid_for: float) -> None:
        """A login, poll or heartbeat worked, and the next is due within `valid_for` seconds."""

    async def unhealthy(self, problem: str) -> None: ...


class Channel(Protocol[Part]):
    """One platform for one bot. Only the gateway that holds the bot's lease runs it."""

    @property
    def pace(self) -> Pace: ...

    async def run(self, ready: Callable[[], None]) -> None:
        """Connects, calls `ready` once it can send, and receives until cancelled.

        When it raises, the gateway reports that and starts a new channel, with backoff.
        """

    def split(self, message: Outgoing) -> Sequence[Part]:
        """The sends that make up a message. The same message always gives the same parts."""

    async def send(self, chat: Chat, part: Part, key: str, replacing: str | None) -> None:
        """Sends one part. `key` is at most 25 characters and the same on every repeat.

        With `replacing`, the part takes the place of that preview, or is sent anew if it is gone.
        """


@runtime_checkable
class Previews(Protocol):
    """A channel that can show a run at work."""

    async def typing(self, chat: Chat) -> None: ...

    async def preview(self, chat: Chat, text: str, key: str, shown: str | None) -> str | None:
        """Shows the answer so far, as an edit of `shown` if there is one.

        Returns the id of a message that the answer must replace, or None if nothing will remain.
        """

    async def retract(self, chat: Chat, shown: str) -> None:
        """Removes a preview whose run has ended without a message."""


@runtime_checkable
class NamedPreviews(Protocol):
    """A channel that can find a preview again although its id never came back."""

    def name_preview(self, key: str) -> str:
        """Stored before the first preview is sent, and used as its id until that is known."""


@dataclass(frozen=True, slots=True)
class Check:
    """One line of `botyard doctor`."""

    subject: str
    ok: bool
    detail: str
    """What was found and, for a fault, its mend."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Plugin:
    """What an entry point in the group `botyard.channels` names. Importing it must be cheap.

    The entry point's name is the channel's, and that of its table in bot.toml.
    """

    settings: type[ChannelSettings]
    open: Callable[[Host], Channel[Any]] | None = None
    """None for a channel that neither polls nor has an outbox."""
    webhook: "Callable[[Host, Request, str], Awaitable[Response]] | None" = None
    """Serves POST /hooks/<bot>/<channel>/<rest> on every gateway, lease or not."""
    routes: "Callable[[Project, Store], Sequence[BaseRoute]] | None" = None
    """Pages for the whole project, on BOTYARD_PORT. It is called once, in a thread."""
    tools: "Callable[[Bot], Iterable[Tool]] | None" = None
    """Tools that the channel adds to every bot."""
    check: Callable[[Bot], Awaitable[Sequence[Check]]] | None = None
    live: tuple[str, ...] = ()
    """The table's own keys that the channel reads from `host.bot` each time it needs them.

    A change to any other of its own keys restarts the channel.
    """
    local_groups: bool = False
    """`Person.groups` holds only the group that the person writes in, not all that they are in.

    Each run then keeps the groups that it began with, whatever its person writes elsewhere.
    """
    announce: "Callable[[Project, Store, str], Awaitable[str]] | None" = None
    """Given the gateway's address, a line to print at start."""
