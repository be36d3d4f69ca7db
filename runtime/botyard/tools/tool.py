"""A tool, whether built in or from an MCP server, and what it is given and gives back."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from botyard.bots.bot import Bot
from botyard.chat import Person, derive_id
from botyard.inputs import Lineage
from botyard.store.connection import Op
from botyard.store.sessions import Session
from botyard.store.store import Store

if TYPE_CHECKING:
    from botyard.tools.view import View


@dataclass(frozen=True, slots=True)
class File:
    name: str
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Result:
    text: str
    error: bool = False
    files: tuple[File, ...] = ()
    """Sent to the chat with the answer. The model is shown the images among them."""
    untrusted: str = ""
    """Why this one result may hold a stranger's words, though the tool's usually do not."""
    loaded: tuple[str, ...] = ()
    """Tools to show from the next step on."""
    skill: str = ""
    ops: tuple[Op, ...] = ()
    """Changes to the store, made in the same atomic write that records the result."""


class OutcomeUnknown(Exception):
    """The call was sent and no answer came, so it may have run."""


@dataclass(frozen=True, slots=True)
class CallContext:
    """Who is calling, from where."""

    call: str
    """Unique to the call and the same after a crash: an idempotency key."""
    run: str
    bot: Bot
    session: Session
    person: Person
    role: str
    view: "View"
    store: Store
    home: Path
    """The project's data folder."""
    scheduled: bool
    untrusted: str
    """Why the context may hold a stranger's words. Whatever is stored from it keeps this mark."""
    lineage: Lineage
    loaded: tuple[str, ...] = ()
    """The tools that the session has discovered."""

    @property
    def scope(self) -> str:
        """Whose data the call may touch: the person's in a private chat, else the room's."""
        return self.session.scope(self.person)


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    group: str
    run: Callable[[dict[str, Any], CallContext], Awaitable[Result]]
    """Gets arguments that fit `schema`. An expected failure is a `Result` with `error`."""
    read_only: bool = False
    auto: bool = False
    """A built-in write that needs no approval while the context is trusted."""
    base: bool = False
    """Nearly every chat needs it, so it is always shown."""
    internal: bool = False
    """It only reads the runtime's own state, so no role or skill narrows it away."""
    untrusted: bool = False
    url_argument: str = ""
    """The argument that holds an address to fetch."""
    in_schedules: bool = True
    """False hides it from scheduled runs."""
    in_chats: bool = True
    """False hides it from every other run."""

    @cached_property
    def wire_name(self) -> str:
        return wire_name(self.name)

    @cached_property
    def size(self) -> int:
        """About how many bytes the tool adds to a request."""
        shown = {"name": self.wire_name, "description": self.description, "parameters": self.schema}
        return len(json.dumps({"type": "function", "function": shown}, separators=(",", ":")))


def wire_name(name: str) -> str:
    """A stable name that every provider accepts. It is `name` itself wherever that is legal."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    legal = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
    return f"{legal[:55]}_{derive_id(name)[:8]}"
