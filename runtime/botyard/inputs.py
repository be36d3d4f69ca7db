"""What can wait in a session's inbox. These are stored: add fields with defaults, remove none."""

import time
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from botyard.chat import Attachment, Person

Mode = Literal["auto", "steer", "followup", "inject"]
Verdict = Literal["approved", "denied", "expired"]


@dataclass(frozen=True, slots=True)
class FixedCall:
    """A tool call that configuration chose, not a model."""

    tool: str
    args: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Task:
    """What makes a run a scheduled one. Its chat gets an `ended` entry in place of replies."""

    calls: tuple[FixedCall, ...] = ()
    model: Literal["none", "once", "agent"] = "agent"
    """After `calls`: no model, one step without tools, or a whole run."""
    output_schema: dict[str, Any] | None = None
    gate: FixedCall | None = None
    gate_seen: str = ""
    """`derive_id` of the gate's last result. The same result again ends the run as `unchanged`."""


@dataclass(frozen=True, slots=True)
class Lineage:
    """Ties a run to the one that delegated to it."""

    purse: str
    """The run whose budget pays."""
    callers: tuple[str, ...] = ()
    """The bots that delegated, first to last. The run may do nothing that any of them may not."""
    sessions: tuple[str, ...] = ()
    """Their sessions. The last one gets the result."""
    scheduled: bool = False
    within: tuple[tuple[str, ...], ...] = ()
    """The patterns to which their desks and skills had narrowed them."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """What a delegated run did, for the chat where the work began."""

    run: str
    text: str


@dataclass(frozen=True, slots=True)
class Message:
    """Words for the model. A run that a message begins takes the message's id."""

    id: str
    person: Person
    text: str
    mode: Mode = "auto"
    """`auto` steers a run that the same person began before this was received, else follows up."""
    at: float = field(default_factory=time.time)
    received: float = field(default_factory=time.time)
    """When it reached us: the same for all that a platform delivered together."""
    attachments: tuple[Attachment, ...] = ()
    quote: str = ""
    """The message that this one replies to."""
    untrusted: str = ""
    """Why the text may hold a stranger's words, such as `the payload of webhook "deploy"`."""
    attended: bool = True
    """False when nobody waits to decide an approval."""
    partial: bool = False
    """More of the same input may follow in a moment: an album, or a paste that was split."""
    task: Task | None = None
    lineage: Lineage | None = None
    receipt: Receipt | None = None
    """Set on the result of a delegated run."""
    type: Literal["message"] = "message"


@dataclass(frozen=True, slots=True)
class Told:
    """Something that the bot said in this chat from elsewhere, such as a scheduled report."""

    id: str
    text: str
    untrusted: str = ""
    type: Literal["told"] = "told"


@dataclass(frozen=True, slots=True)
class Cancel:
    """Ends the run at work and those queued before this, if `by` began them or is an admin."""

    id: str
    by: Person
    admin: bool = False
    run: str = ""
    """Only this run."""
    type: Literal["cancel"] = "cancel"


@dataclass(frozen=True, slots=True)
class Decision:
    """The fate of an approval request, whose id it has."""

    id: str
    verdict: Verdict
    by: Person | None = None
    for_session: bool = False
    """Stop asking about this tool in this session where only untrusted input was the reason."""
    type: Literal["decision"] = "decision"


@dataclass(frozen=True, slots=True)
class Grant:
    """Shows one private tool to one person in this session, or hides it again."""

    id: str
    by: Person
    to: str
    tool: str
    granted: bool = True
    type: Literal["grant"] = "grant"


Input = Annotated[Message | Told | Cancel | Decision | Grant, Field(discriminator="type")]
