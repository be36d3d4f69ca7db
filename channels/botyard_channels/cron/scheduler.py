"""Makes each change to a job one atomic compare-and-set, so any number of processes may try."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from botyard.bots.bot import Bot
from botyard.chat import Outgoing, derive_id
from botyard.store.schedules import JobState, Schedules, Slot
from botyard.store.store import Store
from botyard_channels.cron import reports
from botyard_channels.cron.book import MOST_WAITING, Book
from botyard_channels.cron.job import job_of
from botyard_channels.cron.settings import jobs_of

log = logging.getLogger(__name__)

_BATCH = 100
_LONG_GAP = 3600

Triggered = Literal["accepted", "repeat", "paused", "full"]


class Scheduler:
    """Every method is safe to repeat, and to run in several processes at once."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.time) -> None:
        self._store, self._clock = store, clock
        self._schedules = Schedules(store.connection)
        self._pings: set[asyncio.Task[None]] = set()

    async def adopt(self, bot: Bot) -> None:
        """Brings the stored schedules in line with bot.toml."""
        await asyncio.gather(*(self.settle(bot, name) for name in jobs_of(bot)))

    async def tick(self, bot: Bot) -> float | None:
        """Accounts for every slot that is due. Returns when the next one is."""
        while soonest := await self._schedules.soonest(bot.name, _BATCH):
            now = self._clock()
            due = [name for name, at in soonest if at <= now]
            if not due:
                return soonest[0][1]
            await asyncio.gather(*(self._change(bot, name, Book.advance) for name in due))
        return None

    async def settle(self, bot: Bot, job: str) -> None:
        """Gives the job's running slot its fate, if the run has ended."""
        await self._change(bot, job, lambda book: None)

    async def confirm(self, bot: Bot, entry: Outgoing) -> None:
        """Takes a `delivered` or `undelivered` entry."""

        def step(book: Book) -> None:
            for slot in book.state.slots("delivering"):
                if slot.run == entry.run:
                    reports.confirm(book, slot, entry)

        await self._change(bot, entry.chat.id, step)

    async def trigger(
        self, bot: Bot, job: str, by: str, key: str, payload: str = "", *, force: bool = False
    ) -> tuple[Triggered, str]:
        """Adds a slot outside the schedule, once per `key`. Returns what came of it, and its run.

        The slot waits for its turn whatever `overlap` says. With `force`, a paused job runs too.
        """
        run = derive_id(bot.name, job, by, key)
        refusal: Triggered | None = None

        def step(book: Book) -> None:
            nonlocal refusal
            if book.state.paused and not force:
                refusal = "paused"
            elif len(book.state.open) > MOST_WAITING:
                refusal = "full"
            else:
                refusal = None
                slot = Slot(job, book.now, "queued", run=run, trigger=by, payload=payload)
                book.state.open.append(slot)

        while True:
            book = await self._draft(bot, job, step)
            if refusal and not await self._schedules.has_saved(f"cron:{run}"):
                return refusal, run
            if refusal or book is None:
                return "repeat", run
            if (saved := await self._save(book, key=f"cron:{run}")) != "stale":
                return "accepted" if saved == "saved" else "repeat", run

    async def pause(self, bot: Bot, job: str) -> None:
        def step(book: Book) -> None:
            book.state.paused = True

        await self._change(bot, job, step)

    async def resume(self, bot: Bot, job: str) -> None:
        """Ends a pause, with no catch-up, and any backing off."""

        def step(book: Book) -> None:
            if book.state.paused:
                book.pass_over("paused")
            book.state.paused, book.state.held_until = False, 0
            book.ops.append(Schedules.waking(bot.name))

        await self._change(bot, job, step)

    async def close(self) -> None:
        """Lets the heartbeats that are under way finish."""
        await asyncio.gather(*self._pings)

    async def _change(self, bot: Bot, job: str, step: Callable[[Book], None]) -> None:
        while True:
            book = await self._draft(bot, job, step)
            if book is None or await self._save(book) != "stale":
                return

    async def _draft(self, bot: Bot, job: str, step: Callable[[Book], None]) -> Book | None:
        """None when there is nothing to write, as for a reminder that was cancelled meanwhile."""
        stored, note = await asyncio.gather(
            self._schedules.get(bot.name, job), self._schedules.note(bot.name, job)
        )
        state = stored or JobState(job)
        before = replace(state, open=list(state.open))
        book = Book(bot, job_of(bot, state), state, note, self._clock())
        await self._collect(book)

        def steps() -> None:
            book.follow_definition()
            book.start_next()
            step(book)
            reports.give_up_waiting(book)
            book.start_next()

        if state.next is not None and book.now - state.next > _LONG_GAP:
            await asyncio.to_thread(steps)  # counting months of slots would hold up the gateway
        else:
            steps()
        return book if state != before else None

    async def _collect(self, book: Book) -> None:
        """Asks the journal, since the `ended` entry may still wait in the outbox."""
        for slot in book.state.slots("running"):
            session = await self._store.sessions.get(slot.run)
            record = await self._store.journal.run(slot.run)
            if record and (ended := reports.ending(record)):
                book.note = await self._schedules.note(book.bot.name, slot.job)
                reports.conclude(book, slot, record, ended)
            elif session is None or not (session.busy or session.state == "waiting"):
                book.close(slot, "stopped", "its run was cancelled or erased")

    async def _save(self, book: Book, key: str = "") -> Literal["saved", "stale", "repeat"]:
        saved = await self._schedules.save(book.bot.name, book.state, book.ops, key=key)
        if saved == "saved" and book.succeeded and book.job and book.job.heartbeat:
            ping = asyncio.create_task(_ping(book.job.name, book.job.heartbeat))
            self._pings.add(ping)
            ping.add_done_callback(self._pings.discard)
        return saved


async def _ping(job: str, url: str) -> None:
    import aiohttp

    try:
        timeout = aiohttp.ClientTimeout(10)
        async with aiohttp.request("GET", url, timeout=timeout, raise_for_status=True):
            pass
    except (aiohttp.ClientError, TimeoutError) as error:
        # The error's own text may hold the address, which is a secret.
        cause = getattr(error, "status", type(error).__name__)
        log.warning('the heartbeat of job "%s" was not taken (%s)', job, cause)
