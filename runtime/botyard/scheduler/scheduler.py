"""Runs the schedule: `Scheduler` changes the stored state of jobs when `CronChannel` asks."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from botyard import clock
from botyard.bots.bot import Bot
from botyard.messages import Outgoing, derive_id, new_id
from botyard.proxies import proxy_for
from botyard.scheduler import reports
from botyard.scheduler.job import job_of
from botyard.scheduler.job_update import MAX_WAITING, JobUpdate
from botyard.scheduler.settings import jobs_of
from botyard.store.history.database import DatabaseDown
from botyard.store.redis.schedules import UNREADABLE, JobState, Schedules, Slot
from botyard.store.store import Store

log = logging.getLogger(__name__)

_BATCH = 100
_LONG_GAP = 3600

Triggered = Literal["accepted", "repeat", "paused", "full"]


class Scheduler:
    """Saves each change by compare-and-set, so any process may make or repeat it at any time."""

    def __init__(self, store: Store, clock: Callable[[], float] = clock.now) -> None:
        self._store, self._clock = store, clock
        self._schedules = store.schedules
        self._pings: set[asyncio.Task[None]] = set()

    async def sync_jobs(self, bot: Bot) -> None:
        """Brings the stored schedules in line with bot.toml, and with a clock that went back."""
        await self._change_each(bot, list(jobs_of(bot)), JobUpdate.rewind)

    async def rewind_reminders(self, bot: Bot) -> None:
        """Brings back the repeating reminders that were last due at a time that lies ahead."""
        for state in await self._schedules.reminders(bot.name):
            if state.last > self._clock():
                await self._change(bot, state.name, JobUpdate.rewind)

    async def record_jump(self, bot: Bot, jump: clock.Jump) -> None:
        """Tells of a jump of the clock in the history of each job that has a schedule."""
        note = partial(JobUpdate.note_clock, what=str(jump))
        await self._change_each(bot, [job.name for job in jobs_of(bot).values() if job.timed], note)

    async def tick(self, bot: Bot, why_missed: str = "") -> float | None:
        """Starts or records every slot that is due. Returns the time of the next one."""
        advance = partial(JobUpdate.advance, why_missed=why_missed)
        while soonest := await self._schedules.soonest(bot.name, _BATCH):
            now = self._clock()
            due = [name for name, at in soonest if at <= now]
            if not due:
                return soonest[0][1]
            await asyncio.gather(*(self._change(bot, name, advance) for name in due))
        return None

    async def refresh(self, bot: Bot, job: str) -> None:
        """Applies the job's definition, and closes its running slot if that run has ended.

        Raises `DatabaseDown` if that cannot be known, so that the caller asks again.
        """

        def edit(change: JobUpdate) -> None:
            if change.unread:
                raise DatabaseDown(change.unread)

        await self._change(bot, job, edit)

    async def confirm(self, bot: Bot, entry: Outgoing) -> None:
        """Records what a `delivered` or `undelivered` outbox entry says about a report."""
        job, state = entry.chat.id, await self._schedules.get(bot.name, entry.chat.id)
        is_open = state and any(slot.run == entry.run for slot in state.open)
        if is_open or entry.kind != "delivered":
            await self._change(bot, job, partial(reports.confirm, entry=entry))
        else:
            ended = await self._schedules.history(bot.name, job)
            await self._change(bot, job, partial(reports.confirm_late, run=entry.run, ended=ended))

    async def trigger(
        self, bot: Bot, job: str, by: str, key: str, payload: str = "", *, force: bool = False
    ) -> tuple[Triggered, str]:
        """Adds a slot outside the schedule, once per `key`. Returns the result and the run's id.

        The slot is queued whatever `overlap` says. With `force`, a paused job runs too.
        """
        key, run = derive_id(bot.name, job, by, key), new_id()
        refusal: Triggered | None = None

        def edit(change: JobUpdate) -> None:
            nonlocal refusal
            if change.state.paused and not force:
                refusal = "paused"
            elif len(change.state.open) > MAX_WAITING:
                refusal = "full"
            else:
                refusal = None
                slot = Slot(job, change.now, "queued", run=run, trigger=by, payload=payload)
                change.state.open.append(slot)

        while True:
            change = await self._draft(bot, job, edit)
            if first := await self._schedules.run_of(key):
                return "accepted" if first == run else "repeat", first
            if refusal or change is None:
                return refusal or "repeat", run
            if await self._save(change, key, run) == "saved":
                return "accepted", run

    async def pause(self, bot: Bot, job: str) -> None:
        def edit(change: JobUpdate) -> None:
            change.state.paused = True

        await self._change(bot, job, edit)

    async def resume(self, bot: Bot, job: str) -> None:
        """Ends a pause and any backing off. The slots of the pause are skipped."""

        def edit(change: JobUpdate) -> None:
            if change.state.paused:
                change.skip_due("paused")
            change.state.paused, change.state.held_until = False, 0
            change.ops.append(Schedules.wake_op(bot.name))

        await self._change(bot, job, edit)

    async def close(self) -> None:
        """Lets the heartbeats that are under way finish."""
        await asyncio.gather(*self._pings)

    async def _change_each(
        self, bot: Bot, jobs: Sequence[str], edit: Callable[[JobUpdate], None]
    ) -> None:
        """Changes the jobs in batches, and starts what has come due between one and the next."""
        for first in range(0, len(jobs), _BATCH):
            if first:
                await self.tick(bot)
            batch = jobs[first : first + _BATCH]
            await asyncio.gather(*(self._change(bot, job, edit) for job in batch))

    async def _change(self, bot: Bot, job: str, edit: Callable[[JobUpdate], None]) -> None:
        while True:
            change = await self._draft(bot, job, edit)
            if change is None or await self._save(change) != "stale":
                return

    async def _draft(
        self, bot: Bot, job: str, edit: Callable[[JobUpdate], None]
    ) -> JobUpdate | None:
        """Returns the unsaved change, or None if nothing changed, as for a cancelled reminder."""
        stored, job_note = await asyncio.gather(
            self._schedules.get(bot.name, job), self._schedules.note(bot.name, job)
        )
        state = stored or JobState(job)
        before = replace(state, open=list(state.open))
        change = JobUpdate(bot, job_of(bot, state), state, job_note, self._clock())
        if (reminder := state.reminder) and reminder.task and reminder.chat.shared:
            chats = self._store.chats
            change.room = await chats.room_of(await chats.current(reminder.chat))
        if state.stamp == UNREADABLE:
            reports.record_lost_state(change)
        try:
            await self._close_ended_runs(change)
        except DatabaseDown as error:  # One job's archived run must not stop the others.
            change.unread = str(error)

        def apply() -> None:
            change.follow_definition()
            change.start_next()
            edit(change)
            reports.expire_unconfirmed(change)
            change.start_next()

        if state.next is not None and change.now - state.next > _LONG_GAP:
            await asyncio.to_thread(apply)  # counting months of slots would hold up the gateway
        else:
            apply()
        return change if state != before or change.ops else None

    async def _close_ended_runs(self, change: JobUpdate) -> None:
        """Reads each run's end from the journal, since its `ended` entry may be in the outbox."""
        for slot in change.state.slots("running"):
            waiting = await self._store.inbox.waiting(slot.run)
            session = await self._store.sessions.get(slot.run)
            record = await self._store.journal.run(slot.run)
            if record and (ended := reports.ending(record)):
                change.job_note = await self._schedules.note(change.bot.name, slot.job)
                reports.record_outcome(change, slot, record, ended)
            elif session and session.halted and not session.busy:
                change.close(slot, "failed", f"its session is halted: {session.halted}")
            elif session is None or not (
                session.busy or session.state in ("waiting", "running") or waiting
            ):
                change.close(slot, "stopped", "its run was cancelled or erased")

    async def _save(
        self, change: JobUpdate, key: str = "", run: str = ""
    ) -> Literal["saved", "stale", "repeat"]:
        saved = await self._schedules.save(
            change.bot.name, change.state, change.ops, key=key, run=run
        )
        if saved == "saved" and change.succeeded and change.job and change.job.heartbeat:
            ping = asyncio.create_task(_ping(change.job.name, change.job.heartbeat))
            self._pings.add(ping)
            ping.add_done_callback(self._pings.discard)
        return saved


async def _ping(job: str, url: str) -> None:
    import aiohttp

    try:
        timeout = aiohttp.ClientTimeout(10)
        proxy = proxy_for(url)
        async with aiohttp.request("GET", url, timeout=timeout, raise_for_status=True, proxy=proxy):
            pass
    except (aiohttp.ClientError, TimeoutError) as error:
        # The error's own text may hold the address, which is a secret.
        cause = getattr(error, "status", type(error).__name__)
        log.warning('the heartbeat of job "%s" failed (%s)', job, cause)
