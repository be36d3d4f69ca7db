"""Takes content out of a journal, with all that belongs to it. See lua/rewrite.lua."""

import json
import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace

from botyard.chat import Attachment
from botyard.events import ApprovalAsked, CallEnded, Fact, Heard, RunEnded, RunStarted
from botyard.inputs import Message
from botyard.store.codec import encode, pairs
from botyard.store.connection import Op, encode_ops
from botyard.store.indexes import APPROVALS, RUNS, indexing
from botyard.store.retention import aging_key
from botyard.store.script import CORE
from botyard.store.sessions import Session, read_session
from botyard.store.store import Store

ERASED = "[erased]"
_REWRITE = CORE.plus("rewrite")


class Rewrite:
    """A session as it was read. Saving changes nothing unless it is still so."""

    def __init__(self, store: Store, session: Session) -> None:
        self._store, self.session = store, session
        self.facts: dict[int, Fact] = {}
        self.inbox: dict[int, Message] = {}
        self.replay_from = 1
        self._epoch = self._seen = ""

    async def read(self) -> bool:
        """Catches up with the store. False when the session is gone."""
        store, name = self._store, self.session.id
        fields = pairs(await store.connection.execute("HGETALL", f"by:session:{name}"))
        if "chat" not in fields:
            return False
        if self._epoch != fields.get("epoch", ""):
            self._epoch, self.facts = fields.get("epoch", ""), {}
        self.session = read_session(name, fields)
        self.replay_from = int(fields.get("replay_from", 1))
        self._seen = f"{self._epoch} {self.session.length} {fields.get('inputs', 0)}"
        waiting = await store.inbox.waiting(name)
        self.inbox = {n: item for n, item in waiting.items() if isinstance(item, Message)}
        async for number, fact in store.journal.read(name, max(self.facts, default=0) + 1):
            self.facts[number] = fact
        return True

    async def save(
        self,
        remaining: dict[int, Fact],
        ops: Iterable[Op] = (),
        *,
        dropped: Iterable[int] = (),
        replay_from: int | None = None,
        close: bool = False,
        evict: bool = False,
    ) -> bool:
        """Makes `remaining` the journal and drops messages from the inbox, in one write with `ops`.

        False when the session has changed, or a worker holds it and `evict` is not set.
        """
        session, key = self.session, f"by:session:{self.session.id}"
        changed = [n for n in self.facts | remaining if self.facts.get(n) != remaining.get(n)]
        every = list(ops)
        for number in changed:
            old, new = self.facts.get(number), remaining.get(number)
            every += self._replacing(number, old, new)
        for number in dropped:
            every.append(("HDEL", f"by:inbox:{session.id}", number))
            every += _deleting(self.inbox[number].attachments)
        if lines := [f.at for f in remaining.values() if isinstance(f, CallEnded) and is_bare(f)]:
            every.append(("ZADD", aging_key("audit", session.chat.bot), min(lines), session.id))
        if replay_from:
            every.append(("HSET", key, "replay_from", replay_from))
        if close:
            every.append(("close_session", session.id, session.chat.bot, session.chat.key))
        changes = {n: encode(remaining[n]) if n in remaining else "" for n in changed}
        check = (session.id, self._seen, secrets.token_hex(8), int(evict))
        length = max([session.length, *remaining])
        change = (json.dumps(changes, ensure_ascii=False), length, encode_ops(every))
        return bool(await self._store.connection.call("rewrite", *check, *change, script=_REWRITE))

    def amending(self, number: int, message: Message) -> Op:
        """Replaces a message that waits in the inbox."""
        return ("HSET", f"by:inbox:{self.session.id}", number, encode(message))

    def cancelling(self) -> Op:
        """For a run at work that is taken out. What waited behind it needs a worker."""
        return ("cancel_run", self.session.id)

    def _replacing(self, number: int, old: Fact | None, new: Fact | None) -> Iterator[Op]:
        session = self.session.id
        match old:
            case RunStarted() if not isinstance(new, RunStarted):
                yield ("HDEL", RUNS, old.run)
            case Heard(message=message) if not isinstance(new, Heard):
                # The index of speakers must outlast their messages: a summary may repeat them.
                yield ("SADD", f"by:speakers:{session}", message.person.id)
                yield from _deleting(message.attachments)
                if message.id != old.run:
                    yield ("HDEL", RUNS, message.id)
            case ApprovalAsked(approval=approval):
                yield ("DEL", f"by:approval:{approval.id}")
                yield ("ZREM", APPROVALS, approval.id)
            case CallEnded():
                yield from _deleting(old.files)
                for handle in re.findall(r'read_result\(id="(\w+)"\)', old.text):
                    yield ("DEL", f"by:blob:result:{session}:{handle}")
                if new is None:
                    yield ("unlist_call", old.proposal or old.call, f"{session}:{number}")
        if isinstance(new, CallEnded | RunEnded) and not isinstance(old, type(new)):
            yield from indexing(self.session, number, [new])


def bare(call: CallEnded) -> CallEnded:
    """The audit line without its arguments and its result."""
    return replace(call, args={}, text=ERASED, files=())


def is_bare(call: CallEnded) -> bool:
    return call.text == ERASED and not call.args


def _deleting(files: Iterable[Attachment]) -> list[Op]:
    return [("DEL", f"by:blob:{file.blob}") for file in files]
