"""Says why a bot that can be reached gives no answers: its runs fail, or its sends do."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from botyard import clock
from botyard.facts import RunEnded, RunMoved
from botyard.redaction import mask
from botyard.store.history.database import DatabaseDown
from botyard.store.redis.failures import streak_of
from botyard.store.redis.journal import RunRecord
from botyard.store.redis.ledger import today
from botyard.store.redis.retries import Retrying, held_up
from botyard.store.store import Store
from botyard.text import counted, one_line

SENDING_SECONDS = 10
"""Sends that have failed for a shorter time are no trouble, since a rate limit often does that."""
_CAUSE_CHARS = 400
_READING_SECONDS = 1
"""Less than health gives the store, which would otherwise be blamed for a frozen database."""


def in_a_row(count: int, noun: str, cause: str) -> str:
    """Words a streak of failures. Health needs no login, so the cause is masked."""
    latest = f"the latest {noun}" if count == 1 else f"the latest {count:,} {noun}s"
    return f"{latest} failed: {_masked(cause)}" if cause else f"{latest} failed"


async def of_runs(store: Store, bot: str) -> tuple[str, str]:
    """Returns what has gone wrong since the bot's last answer, if anything, and a run to see."""
    streak = await streak_of(store.connection, bot)
    runs = (streak.waiting, streak.over_budget, streak.failed)
    waiting, stopped, failed = await asyncio.gather(*(_read(store, run) for run in runs))
    if waiting and waiting.waits_for == "model":
        since = next(fact.at for fact in reversed(waiting.facts) if isinstance(fact, RunMoved))
        seconds = clock.now() - since
        return f"the model is not available; a run has waited {seconds:.0f} s", waiting.id
    if stopped and datetime.fromtimestamp(stopped.facts[-1].at, UTC).date() == today():
        return "the bot's daily budget stops runs; it starts anew at 00:00 UTC", stopped.id
    cause = end.notice if failed and isinstance(end := failed.facts[-1], RunEnded) else ""
    return (in_a_row(streak.count, "run", cause), streak.failed) if streak.count else ("", "")


async def _read(store: Store, run: str) -> RunRecord | None:
    """Returns a run, unless it is archived in a database that does not answer."""
    with suppress(DatabaseDown, TimeoutError):
        async with asyncio.timeout(_READING_SECONDS):
            return await store.journal.run(run) if run else None
    return None


def of_sends(retrying: Iterable[Retrying]) -> Iterator[tuple[str, str, str]]:
    """Yields the bot, the channel and the trouble, for each route whose sends keep failing."""
    routes: defaultdict[tuple[str, str], list[Retrying]] = defaultdict(list)
    for one in retrying:
        if clock.now() - one.since >= SENDING_SECONDS:
            routes[one.message.chat.bot, one.message.chat.channel].append(one)
    for (bot, channel), chats in routes.items():
        oldest, waiting = chats[0], held_up(chats)
        trouble = (
            f"sends to {counted(len(chats), 'chat')} have failed for "
            f"{clock.now() - oldest.since:.0f} s: {_masked(oldest.reason)}; "
            f"messages that wait: {waiting}"
        )
        yield bot, channel, trouble


def _masked(cause: str) -> str:
    return one_line(mask(cause), _CAUSE_CHARS)
