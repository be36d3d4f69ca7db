"""What the loop asks of a model, in terms that belong to no provider."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from botyard.events import Call, Opaque, Usage


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class UserMessage:
    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    text: str
    calls: tuple[Call, ...] = ()
    """Each has a legal name, a legal and unique `wire_id`, and a JSON object as arguments."""
    opaque: Opaque | None = None


@dataclass(frozen=True, slots=True)
class ToolMessage:
    """Always directly after its call's message, one for each call, in the calls' order."""

    wire_id: str
    text: str
    error: bool = False
    images: tuple[Image, ...] = ()
    loaded: tuple[str, ...] = ()
    """The names of the tools that this result made available."""


ModelMessage = UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class ToolSpec:
    """The same object for as long as the tool is unchanged, so its wire form can be cached."""

    name: str
    """Legal for every provider."""
    description: str
    schema: dict[str, Any]
    discovered: bool = False
    """Loaded during the session, and not part of its base set."""


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: Sequence[ModelMessage]
    """Roles need not alternate, and the first one need not be the user's."""
    tools: Sequence[ToolSpec]
    max_tokens: int


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    calls: tuple[Call, ...] = ()
    """As the model wrote them: `id` is empty and `wire_id` is the provider's, if any."""
    usage: Usage | None = None
    opaque: Opaque | None = None
    truncated: bool = False
    """It ran into `max_tokens`."""


class ModelError(Exception):
    """A request that gave no whole reply. The message is fit to show to a user."""

    def __init__(
        self,
        kind: Literal[
            "transient",  # an outage, a rate limit or a cut stream: try again
            "overflow",  # the context is too long
            "unusable",  # no credit, a bad key, no such model, none configured: try another
            "rejected",  # the request itself was refused
        ],
        message: str,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.mid_stream = False
        """The reply had begun, so the request may be billed."""


class Model(Protocol):
    async def prepare(self) -> None:
        """Loads what the model needs. Await it before reading the window or a cost.

        Free after the first time, and safe from many tasks at once. It raises no `ModelError`:
        a model that could not be loaded says so in `complete`.
        """

    async def close(self) -> None:
        """Lets go of connections. Requests that are under way finish first."""

    @property
    def name(self) -> str: ...

    @property
    def context_window(self) -> int: ...

    @property
    def max_tokens(self) -> int:
        """The most that one reply may take."""

    @property
    def max_tools(self) -> int: ...

    def cost(self, usage: Usage) -> float | None:
        """US dollars, or None when the price is unknown."""

    async def complete(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        """One attempt, passing on each piece of text as it comes. Raises `ModelError`."""
