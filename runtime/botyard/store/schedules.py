"""Jobs, reminders and their slots. These are stored: add fields with defaults, remove none."""

import asyncio
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast

from botyard.chat import Chat, Person
from botyard.store.codec import decode, encode
from botyard.store.connection import Connection, Op, encode_ops
from botyard.store.script import CORE

HISTORY = 1000
"""How many ended slots are kept for each job, and for all of a bot's reminders together."""
REMINDER_PREFIX = "reminder."
"""Begins the name of every reminder. A job's name holds no dot."""
_SCRIPT = CORE.plus("schedules")

Outcome = Literal[
    "delivered", "silent", "done", "skipped", "stopped", "failed", "missed", "undelivered"
]
Phase = Literal["queued", "running", "delivering"]


@dataclass(frozen=True, slots=True)
class Timing:
    """A cron expression, an interval, a single time, or an interval that begins at a time."""

    zone: str
    schedule: str = ""
    every: float | None = None
    at: float | None = None


@dataclass(frozen=True, slots=True)
class Slot:
    """One time at which a job was due, or `count` of them in a row that did not run."""

    job: str
    at: float
    outcome: Outcome | Phase
    detail: str = ""
    run: str = ""
    """The id of its run, and of that run's session."""
    count: int = 1
    until: float | None = None
    """The last of several."""
    trigger: str = ""
    """What began it, if not the clock: `manual` or `webhook "deploy"`."""
    payload: str = ""
    """A webhook's body, held while the slot is queued."""
    posted: float = 0
    """When its report entered the outbox."""


@dataclass(frozen=True, slots=True)
class Reminder:
    person: Person
    chat: Chat
    text: str
    task: bool = False
    """The text is work for the model, and not words to send as they are."""
    untrusted: str = ""


@dataclass(frozen=True, slots=True)
class Note:
    """What a job tells its next run."""

    text: str = ""
    untrusted: str = ""


@dataclass(slots=True)
class JobState:
    name: str
    timing: Timing | None = None
    next: float | None = None
    last: float = 0
    """The latest slot accounted for. None up to it is ever due again."""
    paused: bool = False
    failures: int = 0
    """In a row."""
    held_until: float = 0
    """After several failures, slots before this time are skipped."""
    gate_seen: str = ""
    open: list[Slot] = field(default_factory=list)
    """The slots that have not ended, oldest first."""
    reminder: Reminder | None = None
    stamp: str = ""
    """Changes with every write. Empty before the first."""

    def slots(self, phase: Phase) -> list[Slot]:
        return [slot for slot in self.open if slot.outcome == phase]


def wake_topic(bot: str) -> str:
    """Announces that something may be due earlier than the scheduler thinks."""
    return _key(bot, "wake")


class Schedules:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def get(self, bot: str, job: str) -> JobState | None:
        return next(iter(await self._several(bot, [job])), None)

    async def save(
        self, bot: str, state: JobState, ops: Iterable[Op], *, key: str = ""
    ) -> Literal["saved", "stale", "repeat"]:
        """Writes `state` and runs `ops`, all or nothing. Nothing if it changed since it was read.

        A `key` that was saved within the last week makes this a repeat, which also writes nothing.
        """
        new = replace(state, stamp=secrets.token_hex(8))
        spent = state.reminder and state.next is None and not state.open
        own = self.removing(bot, new) if spent else _writing(bot, new)
        change = (_key(bot, "jobs"), state.name, state.stamp, new.stamp, key)
        reply = await self._redis.call(
            "reschedule", *change, encode_ops([*own, *ops]), script=_SCRIPT
        )
        return cast(Literal["saved", "stale", "repeat"], reply)

    async def has_saved(self, key: str) -> bool:
        return bool(await self._redis.execute("EXISTS", f"by:once:{key}"))

    async def soonest(self, bot: str, most: int) -> list[tuple[str, float]]:
        """The jobs and reminders that are due first, with their times."""
        flat = await self._redis.execute("ZRANGE", _key(bot, "due"), 0, most - 1, "WITHSCORES")
        return list(zip(flat[::2], map(float, flat[1::2]), strict=True))

    async def history(self, bot: str, job: str = "", most: int | None = None) -> list[Slot]:
        """The slots that have ended, of one job or of all, newest first."""
        execute = self._redis.execute
        keys = [_history(bot, job)] if job else await execute("SMEMBERS", _key(bot, "histories"))
        size = HISTORY if job.startswith(REMINDER_PREFIX) else most or HISTORY
        pages = await asyncio.gather(*(execute("ZREVRANGE", key, 0, size - 1) for key in keys))
        slots = (decode(Slot, text) for page in pages for text in page)
        wanted = (slot for slot in slots if job in ("", slot.job))
        return sorted(wanted, key=lambda slot: (slot.at, slot.job), reverse=True)[:most]

    async def reminders(self, bot: str) -> list[JobState]:
        names = await self._redis.execute("HKEYS", _key(bot, "jobs"))
        return await self._several(bot, [n for n in names if n.startswith(REMINDER_PREFIX)])

    async def of_person(self, bot: str, person: str) -> list[JobState]:
        """A person's reminders, the soonest first."""
        return await self._several(bot, await self._redis.execute("SMEMBERS", _owned(bot, person)))

    async def reserve(self, bot: str, person: str, name: str, most: int) -> bool:
        """False if the person has `most` reminders, counting those that are being added now."""
        keys = (_owned(bot, person), _reserved(bot, person))
        return bool(await self._redis.call("reserve", *keys, name, most, script=_SCRIPT))

    async def erase_person(self, bot: str, person: str) -> int:
        """Removes a person's reminders, with their notes, and time zone. Returns how many."""
        states = await self.of_person(bot, person)
        removals = [op for state in states for op in self.removing(bot, state)]
        await self._redis.apply([*removals, ("HDEL", _key(bot, "zones"), person)])
        return len(states)

    async def note(self, bot: str, job: str) -> Note:
        text = await self._redis.execute("HGET", _key(bot, "notes"), job)
        return decode(Note, text) if text else Note()

    async def zone(self, bot: str, person: str) -> str | None:
        zone: str | None = await self._redis.execute("HGET", _key(bot, "zones"), person)
        return zone

    @staticmethod
    def adding(bot: str, name: str, reminder: Reminder, timing: Timing, first: float) -> list[Op]:
        state = JobState(name, timing, first, reminder=reminder, stamp=name)
        owning = ("SADD", _owned(bot, reminder.person.id), name)
        settling = ("ZREM", _reserved(bot, reminder.person.id), name)
        return [*_writing(bot, state), owning, settling, Schedules.waking(bot)]

    @staticmethod
    def removing(bot: str, state: JobState) -> list[Op]:
        owner = state.reminder.person.id if state.reminder else ""
        return [
            ("HDEL", _key(bot, "jobs"), state.name),
            ("HDEL", _key(bot, "notes"), state.name),
            ("ZREM", _key(bot, "due"), state.name),
            ("SREM", _owned(bot, owner), state.name),
        ]

    @staticmethod
    def recording(bot: str, slot: Slot) -> list[Op]:
        key = _history(bot, slot.job)
        return [
            ("ZADD", key, slot.at, encode(replace(slot, payload=""))),
            ("ZREMRANGEBYRANK", key, 0, -HISTORY - 1),
            ("SADD", _key(bot, "histories"), key),
        ]

    @staticmethod
    def noting(bot: str, job: str, note: Note) -> Op:
        notes = _key(bot, "notes")
        return ("HSET", notes, job, encode(note)) if note.text else ("HDEL", notes, job)

    @staticmethod
    def zoning(bot: str, person: str, zone: str) -> Op:
        return ("HSET", _key(bot, "zones"), person, zone)

    @staticmethod
    def rationing(bot: str, topic: str, most: int, seconds: int, op: Op, instead: Op) -> Op:
        """Only for `save`. Runs `op` `most` times in `seconds`, and then `instead` once."""
        key = _key(bot, f"ration:{topic}")
        return ("rationed", key, most, seconds, encode_ops([op]), encode_ops([instead]))

    @staticmethod
    def waking(bot: str) -> Op:
        return ("PUBLISH", wake_topic(bot), "")

    async def _several(self, bot: str, names: Sequence[str]) -> list[JobState]:
        texts = await self._redis.execute("HMGET", _key(bot, "jobs"), *names) if names else []
        states = (decode(JobState, text) for text in texts if text)
        return sorted(states, key=lambda state: (state.next or 0, state.name))


def _writing(bot: str, state: JobState) -> list[Op]:
    writing: Op = ("HSET", _key(bot, "jobs"), state.name, encode(state))
    if state.next is None or state.paused:
        return [writing, ("ZREM", _key(bot, "due"), state.name)]
    return [writing, ("ZADD", _key(bot, "due"), state.next, state.name)]


def _key(bot: str, part: str) -> str:
    return f"by:cron:{bot}:{part}"


def _owned(bot: str, person: str) -> str:
    return _key(bot, f"of:{person}")


def _reserved(bot: str, person: str) -> str:
    return _key(bot, f"reserved:{person}")


def _history(bot: str, job: str) -> str:
    return _key(bot, f"history:{REMINDER_PREFIX if job.startswith(REMINDER_PREFIX) else job}")
