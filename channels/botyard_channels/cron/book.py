"""The rules by which a job's slots begin and end. Nothing here reads or writes the store."""

from dataclasses import dataclass, field, replace

from botyard.bots.bot import Bot
from botyard.chat import Outgoing, derive_id
from botyard.store.connection import Op, once
from botyard.store.inbox import Inbox
from botyard.store.post import alerting, posting
from botyard.store.schedules import JobState, Note, Outcome, Schedules, Slot
from botyard_channels.cron import timing
from botyard_channels.cron.job import Job

MOST_WAITING = 20
"""Slots of one job that may wait for their turn, and reports that may wait for delivery."""
BACK_OFF_AFTER = 3
ALERTS_AN_HOUR = 3
FAILURES = ("failed", "stopped", "undelivered")
SUCCESSES = ("delivered", "silent", "done")
_HOUR = 3600


@dataclass(slots=True)
class Book:
    """One change to one job in the making: its new state, and the ops to write with it."""

    bot: Bot
    job: Job | None
    state: JobState
    note: Note
    now: float
    ops: list[Op] = field(default_factory=list)
    succeeded: bool = False
    """A slot has ended well."""

    def follow_definition(self) -> None:
        """Begins the schedule afresh if the job is new, retimed or removed."""
        state, wanted = self.state, self.job.timing if self.job else None
        if state.timing == wanted:
            return
        self.pass_over("paused" if state.paused else "the schedule was changed")
        state.timing, state.held_until = wanted, 0
        state.next = timing.first(wanted, self.now) if wanted else None
        if wanted and state.next is not None and state.next <= state.last:
            self._move_past(timing.due(wanted, state.next, state.last)[1])

    def advance(self) -> None:
        """Accounts for every slot that is due. Only the latest may run."""
        if self.state.paused or not self.job or not (due := self._take_due()):
            return
        earlier, latest = due
        name = self.state.name
        if earlier:
            until = earlier.last if earlier.count > 1 else None
            gap = Slot(name, earlier.first, "queued", count=earlier.count, until=until)
            self.close(gap, "missed", "no scheduler was running")
        slot = Slot(name, latest, "queued")
        if obstacle := self._obstacle(self.job, slot) or self._crowding(self.job):
            self.close(slot, *obstacle)
        else:
            self.state.open.append(slot)

    def pass_over(self, why: str) -> None:
        """Records every slot that is due as skipped, in one line."""
        if due := self._take_due():
            earlier, latest = due
            slot = Slot(self.state.name, latest, "queued")
            if earlier:
                slot = replace(slot, at=earlier.first, until=latest, count=earlier.count + 1)
            self.close(slot, "skipped", why)

    def start_next(self) -> None:
        """Hands the oldest queued slot to the workers, if none is running."""
        state, job = self.state, self.job
        for slot in state.slots("queued"):
            if state.slots("running"):
                return
            if job is None:
                self.close(slot, "skipped", "the job was removed")
            elif not slot.trigger and (obstacle := self._obstacle(job, slot)):
                self.close(slot, *obstacle)
            else:
                run = slot.run or derive_id(self.bot.name, job.name, float(slot.at))
                message = job.message(replace(slot, run=run), self.note, state.gate_seen)
                self.ops.append(Inbox.accepting(job.chat, message, fresh=True))
                self.update(slot, replace(slot, outcome="running", run=run, payload=""))

    def update(self, slot: Slot, to: Slot) -> None:
        self.state.open[self.state.open.index(slot)] = to

    def close(self, slot: Slot, outcome: Outcome, detail: str = "") -> None:
        """Gives a slot its fate, and tells whoever must know."""
        state = self.state
        if slot in state.open:
            state.open.remove(slot)
        slot = replace(slot, outcome=outcome, detail=self.bot.secrets.scrub(detail)[:500])
        self.ops += Schedules.recording(self.bot.name, slot)
        if outcome in SUCCESSES:
            if state.failures >= BACK_OFF_AFTER:
                self.alert("recovered", f"works again, after {state.failures} failures in a row.")
            state.failures, state.held_until, self.succeeded = 0, 0, True
        elif outcome in FAILURES:
            self._count_failure(slot)
        elif outcome == "missed":
            slots = "its slot of" if slot.count == 1 else f"{slot.count} slots from"
            text = f"missed {slots} {self._local(slot.at)}: {slot.detail}."
            self._tell_owner("missed", text)
            # Downtime hits every job at once, so they share one alert.
            more = "`botyard cron history` shows whether others did too."
            self.ops.append(self._alerting("missed", f"{self._title} {text} {more}", _HOUR / 4))

    def alert(self, topic: str, text: str, quiet_for: float = _HOUR) -> None:
        """`text` follows the job's name. All of a bot's reminders share their topics.

        An outage hits every job at once, so the jobs share a ration of alerts.
        """
        about = f"{'' if self.state.reminder else self.state.name}:{topic}"
        news = "work again" if topic == "recovered" else "are in trouble"
        own = self._alerting(about, f"{self._title} {text}", quiet_for)
        rest = self._alerting(news, f"More jobs {news}; see `botyard cron history`.", 1)
        ration = Schedules.rationing(self.bot.name, news, ALERTS_AN_HOUR, _HOUR, own, rest)
        self.ops.append(once(f"cron-alert:{self.bot.name}:{about}", [ration], quiet_for))

    def _take_due(self) -> tuple[timing.Span | None, float] | None:
        state = self.state
        if state.timing is None or state.next is None or state.next > self.now:
            return None
        earlier, latest = timing.due(state.timing, state.next, self.now)
        self._move_past(latest)
        return earlier, latest

    def _move_past(self, slot: float) -> None:
        state = self.state
        state.last = max(state.last, slot)
        state.next = timing.following(state.timing, slot) if state.timing else None

    def _obstacle(self, job: Job, slot: Slot) -> tuple[Outcome, str] | None:
        state = self.state
        if state.paused:
            return "skipped", "paused"
        if self.now - slot.at > job.max_lateness:
            return "missed", f"it was more than {timing.duration(job.max_lateness)} late"
        if self.now < state.held_until:
            return "skipped", f"backing off after {state.failures} failures in a row"
        return None

    def _crowding(self, job: Job) -> tuple[Outcome, str] | None:
        """Why a new slot has no room. A jam that lasts is told to the admins."""
        state = self.state
        if len(unsent := state.slots("delivering")) >= MOST_WAITING:
            self.alert("jam", f"skips its slots while {len(unsent)} reports wait to be sent.")
            return "skipped", "earlier reports still wait for delivery"
        running = state.slots("running")
        if not running or (job.queues and len(state.slots("queued")) < MOST_WAITING):
            return None
        if self.now - running[0].at > self.bot.limits_for(job.person).seconds:
            since = self._local(running[0].at)
            text = f"skips its slots, as the run of {since} has not ended. Is a worker running?"
            self.alert("jam", text, 6 * _HOUR)
        return "skipped", "the run before it had not ended"

    def _count_failure(self, slot: Slot) -> None:
        state = self.state
        state.failures += 1
        fate = {"stopped": "was stopped", "undelivered": "was undelivered"}.get(slot.outcome)
        text = f"{fate or 'failed'} ({self._local(slot.at)}): {slot.detail.rstrip('.')}."
        if slot.outcome != "undelivered":
            self._tell_owner("failed", text)
        text += f" See `botyard trace {slot.run}`."
        if state.failures < BACK_OFF_AFTER or state.timing is None or state.next is None:
            self.alert("failed", text)
            return
        gap = (timing.following(state.timing, state.next) or state.next) - state.next
        doublings = min(state.failures - BACK_OFF_AFTER + 1, 12)
        state.held_until = self.now + min(gap * 2**doublings, _HOUR)
        self.alert(
            "backoff",
            f"{text} That is {state.failures} failures in a row, so it is backing off: no try "
            f"before {self._local(max(state.held_until, state.next))}. It recovers by itself.",
            6 * _HOUR,
        )

    def _tell_owner(self, topic: str, text: str) -> None:
        reminder = self.state.reminder
        if reminder and self.bot.has_outbox(reminder.chat):
            text = f'Your reminder "{reminder.text[:200]}" {text}'
            notice = Outgoing(derive_id(self.state.name, topic, self.now), reminder.chat, text)
            self.ops.append(once(f"cron:{self.state.name}:{topic}", [posting(notice)], 6 * _HOUR))

    def _alerting(self, topic: str, text: str, quiet_for: float) -> Op:
        return alerting(self.bot, f"cron:{topic}", text, quiet_for=quiet_for, cause=str(self.now))

    @property
    def _title(self) -> str:
        reminder = self.state.reminder
        return f"A reminder of {reminder.person.id}" if reminder else f'Job "{self.state.name}"'

    def _local(self, at: float) -> str:
        return timing.local(at, self.job.zone if self.job else self.bot.settings.timezone)
