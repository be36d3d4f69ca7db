"""Jobs and slots as operators see them: in the commands, the console and `botyard doctor`."""

import time
from dataclasses import dataclass
from typing import Literal

from botyard.bots.bot import Bot
from botyard.gateway.channel import Check
from botyard.store.schedules import JobState, Schedules, Slot
from botyard.store.store import Store
from botyard_channels.cron import timing
from botyard_channels.cron.job import Job, from_settings, job_of
from botyard_channels.cron.settings import jobs_of

_KINDS = {"none": "calls", "once": "step", "agent": "agent"}
_OVERDUE = 60

Standing = Literal["scheduled", "running", "paused", "backing off", "overdue", "idle"]


@dataclass(frozen=True, slots=True)
class JobView:
    """It holds no prompt, so that a reminder's words stay with its person."""

    bot: str
    name: str
    kind: str
    """`calls`, `step`, `agent` or `reminder`."""
    person: str
    schedule: str
    timezone: str
    deliver: str
    state: Standing
    """`overdue`: no scheduler is running. `idle`: no slot lies ahead."""
    next: float | None
    failures: int
    """In a row."""


async def list_jobs(bot: Bot, store: Store, *, reminders: bool = False) -> list[JobView]:
    """The jobs of bot.toml in its order, then, if asked for, the reminders, soonest first."""
    schedules = Schedules(store.connection)
    states = [await schedules.get(bot.name, name) or JobState(name) for name in jobs_of(bot)]
    states += await schedules.reminders(bot.name) if reminders else []
    return [_view(job, state, time.time()) for state in states if (job := job_of(bot, state))]


async def recent_slots(bot: Bot, store: Store, job: str = "", most: int = 50) -> list[Slot]:
    """The slots that have ended, newest first."""
    return await Schedules(store.connection).history(bot.name, job, most)


def checks(bot: Bot) -> list[Check]:
    found = []
    for settings in jobs_of(bot).values():
        job, now = from_settings(bot, settings), time.time()
        ok, detail = True, timing.spelled(job.timing)
        if job.timing and (settings.schedule or settings.at):
            first = timing.first(job.timing, now) or now
            detail += f", {'next' if first > now else 'was due'} {timing.local(first, job.zone)}"
        if job.target and (off := bot.channels[job.target.channel].off):
            ok, detail = False, f"it cannot deliver to {settings.deliver}: {off}"
        elif not bot.admin_chats:
            detail += "; nobody would hear of a failure: set `alerts`, or a channel's `admins`"
        found.append(Check(f"job {job.name}", ok, detail))
    return found


def _view(job: Job, state: JobState, now: float) -> JobView:
    upcoming = state.next
    if state.timing != job.timing:  # no scheduler has seen this definition yet
        upcoming = timing.first(job.timing, now) if job.timing else None
    standing: Standing = "scheduled"
    if state.paused:
        standing, upcoming = "paused", None
    elif upcoming is not None and upcoming < now - _OVERDUE:
        standing = "overdue"
    elif state.open:
        standing = "running"
    elif upcoming is None:
        standing = "idle"
    elif state.held_until > now:
        standing = "backing off"
    return JobView(
        bot=job.chat.bot,
        name=job.name,
        kind="reminder" if state.reminder else _KINDS[job.task.model],
        person=job.person.id,
        schedule=timing.spelled(job.timing),
        timezone=job.zone,
        deliver=f"{job.target.channel}:{job.target.id}" if job.target else "",
        state=standing,
        next=upcoming,
        failures=state.failures,
    )
