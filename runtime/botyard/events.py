"""The facts of a session's journal. These are stored: add fields with defaults, remove none."""

import time
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from botyard.chat import Attachment, Person, RunState
from botyard.inputs import Decision, Grant, Lineage, Message, Task, Told

CallStatus = Literal[
    "done",
    "failed",
    "denied",  # by policy, a hook or a person
    "expired",  # nobody decided in time
    "proposed",  # not run; a later approval runs it
    "cancelled",  # not run, or a read that was cut off
    "unknown",  # a write that may or may not have happened
]


@dataclass(frozen=True, slots=True)
class Usage:
    input: int = 0
    """Every input token, the cached ones included."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output


@dataclass(frozen=True, slots=True)
class Opaque:
    """Fields that one provider needs back untouched, and that no other may be sent."""

    provider: str
    data: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call as it was asked for. The name may be unknown and the JSON may be broken."""

    id: str
    """Ours: unique, and offered to tools as an idempotency key."""
    name: str
    arguments: str
    wire_id: str = ""
    """The provider's id, where it gave one that is fit to send back."""


@dataclass(frozen=True, slots=True)
class Approval:
    """A call that waits for a person. What runs after a yes is exactly `tool` with `args`."""

    id: str
    """The call's id."""
    bot: str
    """The bot whose roles decide."""
    session: str
    run: str
    person: Person
    tool: str
    args: dict[str, Any]
    reason: str
    expires: float
    waivable: bool = False
    """Untrusted input is the only reason, so an admin may allow the tool for the session."""
    lineage: Lineage | None = None


@dataclass(frozen=True, slots=True)
class Standing:
    """What a session has gathered besides its messages. It outlives compaction."""

    loaded: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    grants: tuple[tuple[str, str], ...] = ()
    """(person, tool)"""
    waived: tuple[str, ...] = ()
    untrusted: str = ""
    voices: tuple[str, ...] = ()
    """The roles of those who have spoken."""
    proposals: tuple[Approval, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class _Fact:
    run: str = ""
    at: float = field(default_factory=time.time)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunStarted(_Fact):
    person: Person
    role: str
    version: str
    """Of the bot's definition."""
    attended: bool = True
    task: Task | None = None
    lineage: Lineage | None = None
    approved: Decision | None = None
    """The run exists to carry out this proposal."""
    type: Literal["run_started"] = "run_started"


@dataclass(frozen=True, slots=True, kw_only=True)
class RunMoved(_Fact):
    state: Literal["running", "waiting"]
    type: Literal["run_moved"] = "run_moved"


@dataclass(frozen=True, slots=True, kw_only=True)
class RunEnded(_Fact):
    state: RunState
    reason: str = ""
    """One word for code, such as `failures`, `steps`, `budget`, `model` or `unchanged`."""
    answer: str = ""
    """Set where the answer is not the last reply's text: the results of fixed calls."""
    notice: str = ""
    """What the runtime told the user about the end."""
    receipt: str = ""
    untrusted: str = ""
    """Why what the run produced may hold a stranger's words."""
    type: Literal["run_ended"] = "run_ended"


@dataclass(frozen=True, slots=True, kw_only=True)
class Heard(_Fact):
    """A message entered the context."""

    message: Message
    role: str
    type: Literal["heard"] = "heard"


@dataclass(frozen=True, slots=True, kw_only=True)
class Applied(_Fact):
    """Input other than a message took effect."""

    input: Annotated[Told | Decision | Grant, Field(discriminator="type")]
    type: Literal["applied"] = "applied"


@dataclass(frozen=True, slots=True, kw_only=True)
class Noted(_Fact):
    """The runtime told the model something."""

    text: str
    topic: str = ""
    """A run is told about each topic once."""
    stop: str = ""
    """The reason for which the run must now sum up and stop."""
    type: Literal["noted"] = "noted"


@dataclass(frozen=True, slots=True, kw_only=True)
class Replied(_Fact):
    """One step: the model's words and the calls it asked for. Fixed calls have no `model`."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    usd: float | None = None
    """None when the price is unknown."""
    duration_ms: int = 0
    request_bytes: int = 0
    version: str = ""
    opaque: Opaque | None = None
    final: bool = False
    """The text was given to the user as an answer."""
    type: Literal["replied"] = "replied"


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalAsked(_Fact):
    approval: Approval
    type: Literal["approval_asked"] = "approval_asked"


@dataclass(frozen=True, slots=True, kw_only=True)
class CallStarted(_Fact):
    """The intent, recorded before the effect."""

    call: str
    tool: str
    args: dict[str, Any]
    write: bool
    approver: str | None = None
    type: Literal["call_started"] = "call_started"


@dataclass(frozen=True, slots=True, kw_only=True)
class CallEnded(_Fact):
    """The one result of a call, and its audit line."""

    call: str
    tool: str
    args: dict[str, Any]
    status: CallStatus
    text: str
    user: str
    policy_version: str
    write: bool = False
    result_bytes: int = 0
    duration_ms: int = 0
    approver: str | None = None
    proposal: str = ""
    """The proposed call that this one settles, and whose audit line it replaces."""
    untrusted: str = ""
    files: tuple[Attachment, ...] = ()
    loaded: tuple[str, ...] = ()
    skill: str = ""
    known: bool = True
    """False when no tool had that name."""
    type: Literal["call_ended"] = "call_ended"


@dataclass(frozen=True, slots=True, kw_only=True)
class Compacted(_Fact):
    """A summary stands in for every message before fact number `keep_from`."""

    summary: str
    keep_from: int
    replay_from: int
    """The first fact that must be read to rebuild the session."""
    standing: Standing
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    usd: float | None = None
    type: Literal["compacted"] = "compacted"


Fact = Annotated[
    RunStarted
    | RunMoved
    | RunEnded
    | Heard
    | Applied
    | Noted
    | Replied
    | ApprovalAsked
    | CallStarted
    | CallEnded
    | Compacted,
    Field(discriminator="type"),
]
