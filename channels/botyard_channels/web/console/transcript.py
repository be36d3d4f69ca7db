"""A session's facts as the entries of a conversation."""

from dataclasses import dataclass

from botyard.events import (
    Applied,
    ApprovalAsked,
    CallEnded,
    CallStarted,
    Compacted,
    Fact,
    Heard,
    Replied,
    RunEnded,
    RunStarted,
)
from botyard.inputs import Decision, Message, Told
from botyard.store.sessions import Session
from botyard.store.store import Store

PAGE = 300
"""Facts on one page."""


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    """A later entry takes the place of one with the same id, as a call's outcome does."""
    fact: Fact


@dataclass(frozen=True, slots=True)
class Transcript:
    entries: list[Entry]
    queued: list[Entry]
    first: int
    last: int
    """The numbers of the first and the last fact that it covers."""


def entry_of(number: int, fact: Fact) -> Entry | None:
    match fact:
        case Heard(message=message):
            return Entry(f"message-{message.id}", fact)
        case ApprovalAsked(approval=approval):
            return Entry(f"call-{approval.id}", fact)
        case Applied(input=Decision(id=call)) | CallStarted(call=call):
            return Entry(f"call-{call}", fact)
        case RunStarted(approved=Decision() as decision):
            return Entry(f"call-{decision.id}", Applied(input=decision, at=fact.at))
        case CallEnded() if fact.status != "proposed":  # a proposal stays a request, with buttons
            return Entry(f"call-{fact.call}", fact)
        case Replied(text=text) | Applied(input=Told(text=text)) if text.strip():
            return Entry(f"fact-{number}", fact)
        case RunEnded() | Compacted():
            return Entry(f"fact-{number}", fact)
    return None


def queued_entry(message: Message) -> Entry:
    return Entry(f"message-{message.id}", Heard(message=message, role="", at=message.at))


async def read_transcript(store: Store, session: Session, last: int) -> Transcript:
    """One page, which ends with fact number `last`."""
    first, entries = max(1, last - PAGE + 1), {}
    async for number, fact in store.journal.read(session.id, first, PAGE):
        if number > last:
            break
        if entry := entry_of(number, fact):
            entries[entry.id] = entry
    waiting = await store.inbox.waiting(session.id) if last == session.length else {}
    queued = [queued_entry(item) for item in waiting.values() if isinstance(item, Message)]
    return Transcript(list(entries.values()), queued, first, last)
