"""What is kept beside the journals so that runs, calls and totals are found without a scan."""

from collections.abc import Iterator, Sequence

from botyard.events import (
    ApprovalAsked,
    CallEnded,
    Compacted,
    Fact,
    Heard,
    RunEnded,
    RunMoved,
    RunStarted,
)
from botyard.store.codec import encode
from botyard.store.connection import Op
from botyard.store.sessions import Session

RUNS = "by:runs"
"""Hash: the id of a run, or of a message that joined one, to `session:number` of that fact."""
CALLS = "by:calls"
"""Sorted set of call ids, by time."""
CALL_PLACES = "by:call-places"
"""Hash: a call's id to `session:number` of its `CallEnded`."""
LARGEST = "by:largest"
"""Sorted set of the ids of the hundred calls with the largest results, by size."""
TOTALS = "by:totals"
"""Hash: `bot|state|reason` to the number of runs that ended so."""
APPROVALS = "by:approvals"
"""Sorted set of undecided approval ids, by expiry."""


def indexing(session: Session, first: int, facts: Sequence[Fact]) -> Iterator[Op]:
    """The ops that go with appending `facts`, of which the first has the number `first`."""
    key = f"by:session:{session.id}"
    for number, fact in enumerate(facts, first):
        place = f"{session.id}:{number}"
        match fact:
            case RunStarted():
                yield ("HSET", key, "run", fact.run, "state", "running", "owner", fact.person.id)
                yield ("HSET", RUNS, fact.run, place)
            case Heard() if fact.run and fact.run != fact.message.id:
                yield ("HSET", RUNS, fact.message.id, place)
            case RunMoved():
                yield ("HSET", key, "state", fact.state)
            case RunEnded():
                yield ("HSET", key, "state", fact.state, "crashes", 0)
                yield ("HINCRBY", TOTALS, f"{session.chat.bot}|{fact.state}|{fact.reason}", 1)
            case CallEnded():
                call = fact.proposal or fact.call
                yield ("HSET", key, "crashes", 0)
                yield ("HSET", CALL_PLACES, call, place)
                yield ("ZADD", CALLS, fact.at, call)
                yield ("ZADD", LARGEST, fact.result_bytes, call)
                yield ("ZREMRANGEBYRANK", LARGEST, 0, -101)
            case ApprovalAsked(approval=approval):
                fields = ("session", session.id, "expires", approval.expires)
                yield ("HSET", f"by:approval:{approval.id}", "request", encode(approval), *fields)
                yield ("ZADD", APPROVALS, approval.expires, approval.id)
            case Compacted():
                yield ("HSET", key, "replay_from", fact.replay_from)
