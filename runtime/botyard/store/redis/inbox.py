"""Inboxes. One atomic write drops a repeated input, or stores it and queues its session."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from botyard.bots.settings import Limits
from botyard.messages import BotMessageAdded, Cancel, Chat, Input, Message, new_id
from botyard.store.codec import decode, decode_input, encode, pairs
from botyard.store.redis import keys, ops
from botyard.store.redis.connection import Connection
from botyard.store.redis.ops import Op

SEEN_SECONDS = 3 * 86_400
_DECLINED = "|declined"
"""Stands where a key that was seen has its session and its input's id."""

Waiting = dict[int, Input]
"""The inputs in an inbox, by number and in order."""


@dataclass(frozen=True, slots=True)
class Intake:
    outcome: Literal["accepted", "repeat", "full", "flood"]
    session: str
    id: str
    """The input's id or, for a repeat, that of the first input with its key."""


def read_inbox(flat: list[str]) -> Waiting:
    """Leaves out what is unreadable. The session's next turn halts over that."""
    waiting = {}
    for number, text in pairs(flat).items():
        with suppress(ValueError):
            waiting[int(number)] = decode_input(text)
    return dict(sorted(waiting.items()))


class Inbox:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def accept(
        self,
        chat: Chat,
        item: Input,
        *,
        session: str = "",
        fresh: bool = False,
        limits: Limits | None = None,
        key: str = "",
    ) -> Intake:
        """Stores an input durably. A `key` that was seen in the last three days is a repeat.

        The key is by default the input's id. The input goes to `session`, else to the chat's
        current one, or with `fresh` to a new one. A session that this opens gets the input's id.
        An input that is refused leaves nothing behind.
        """
        op = self.accept_op(chat, item, session=session, fresh=fresh, limits=limits, key=key)
        return _intake(await self._redis.call(*op), item, key)

    async def refusal(
        self, chat: Chat, item: Input, limits: Limits, key: str, session: str = ""
    ) -> Intake | None:
        """Returns how `accept` would refuse the input now, if it would."""
        _, *arguments = self.accept_op(chat, item, session=session, limits=limits, key=key)
        reply = await self._redis.call("refusal", *arguments)
        return _intake(reply, item, key) if reply else None

    @staticmethod
    def accept_op(
        chat: Chat,
        item: Input,
        *,
        session: str = "",
        fresh: bool = False,
        limits: Limits | None = None,
        key: str = "",
    ) -> Op:
        """Raises ValueError for a chat or an input that could not be read again."""
        person = item.person.id if isinstance(item, Message) else ""
        bounds = (limits.inbox, limits.messages_per_minute) if limits and person else (0, 0)
        decode(Chat, address := encode(chat))
        decode_input(text := encode(item))
        where = (chat.key, address, session, int(fresh))
        return ops.accept_op(item.id, key or item.id, text, *where, chat.bot, person, *bounds)

    @staticmethod
    def decline_op(key: str, telling: Op) -> Op:
        """Makes a refusal final and tells of it, unless `key` was accepted or declined before."""
        return ops.decline_op(key, _DECLINED, [telling])

    async def was_declined(self, key: str) -> bool:
        return bool(await self._redis.execute("GET", keys.seen(key)) == _DECLINED)

    @staticmethod
    def put_op(session: str, item: Input) -> Op:
        """Adds an input with no check for repeats, so it belongs in a write that happens once."""
        decode_input(text := encode(item))
        return ops.put_op(session, text)

    async def waiting(self, session: str) -> Waiting:
        return read_inbox(await self._redis.execute("HGETALL", keys.inbox(session)))

    async def unserved(self) -> list[str]:
        """Returns the sessions in which input may wait: queued, at work, paused or archived."""
        ids: list[str] = await self._redis.execute("ZUNION", 2, keys.DUE, keys.ALARMS)
        return [*ids, *await self._redis.execute("HKEYS", keys.WAKING)]

    async def carry_ops(self, chat: Chat, old: str, new: str) -> list[Op]:
        """Moves the messages that wait in one session to another, with the cancels among them."""
        moves = []
        for number, item in (await self.waiting(old)).items():
            if isinstance(item, Message | BotMessageAdded | Cancel):
                moves += [
                    ops.hdel_op(keys.inbox(old), str(number)),
                    ops.del_op(keys.seen(item.id)),
                    self.accept_op(chat, item, session=new),
                ]
        return moves

    async def session_of(self, input_id: str) -> str | None:
        """Returns the session that a recent input went to, which is empty if it was declined."""
        seen: str | None = await self._redis.execute("GET", keys.seen(input_id))
        return seen and seen.partition("|")[0]

    async def session_for(self, key: str) -> str:
        """Returns an id for a new session, which is the same for one `key` for three days."""
        self._redis.execute("SET", keys.seen(key), new_id(), "NX", "EX", SEEN_SECONDS)
        return str(await self._redis.execute("GET", keys.seen(key)))


def _intake(reply: list[Any], item: Input, key: str) -> Intake:
    outcome, (session, _, first) = reply[0], reply[1].partition("|")
    if outcome != "repeat":
        return Intake(outcome, session, item.id)
    if first == item.id:  # The connection was lost, and this very write was sent again.
        return Intake("accepted", session, first)
    return Intake(outcome, session, first or key or item.id)
