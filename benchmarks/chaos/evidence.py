"""What the far sides saw: all that the checker may know. Times are `time.monotonic()`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Said:
    """A person's message. Its text holds its tag, such as `m12`."""

    tag: str
    chat: str
    user: int
    at: float


@dataclass(frozen=True)
class Post:
    """A message of the bot's that is still showing."""

    text: str
    at: float
    buttons: tuple[str, ...] = ()
    sender: str = ""
    """On Telegram, the process that sent it."""
    cut: bool = False
    """On Telegram, its connection was gone before the send was acknowledged."""
    acknowledged: float = 0
    """On Telegram, when. The send is in flight until then."""


@dataclass(frozen=True)
class Press:
    """The first press of a button under an approval request."""

    request: str
    """The text above the button."""
    label: str
    at: float


@dataclass(frozen=True)
class Write:
    """A call of a write tool that reached the tool server."""

    tool: str
    tag: str
    at: float


@dataclass
class Evidence:
    said: list[Said] = field(default_factory=list)
    chats: dict[str, list[Post]] = field(default_factory=dict)
    """By a name such as `telegram:1001`, in the order shown."""
    presses: list[Press] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    telegram_calls: list[tuple[float, str]] = field(default_factory=list)
    """The time and the process of each request, in order."""
    report_chats: list[str] = field(default_factory=list)
    """Where scheduled jobs deliver."""
    malformed: list[str] = field(default_factory=list)
    """Why the model refused requests, as a provider would."""
