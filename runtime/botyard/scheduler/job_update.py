"""The rules by which a job's slots begin and end. Nothing here reads or writes the store."""

from dataclasses import dataclass, field, replace

from botyard.bots.bot import Bot
from botyard.messages import Outgoing, derive_id
from botyard.scheduler import timing
from botyard.scheduler.job import Job
from botyard.store.redis.chats import Chats
from botyard.store.redis.inbox import Inbox
from botyard.store.redis.ops import Op, once_op
from botyard.store.redis.outbox import alert_op, post_op
from botyard.store.redis.schedules import JobState, Note, Outcome, Schedules, Slot

MAX_WAITING = 20
"""How many of a job's slots may be queued, and how many of its reports may await delivery."""
BACK_OFF_AFTER = 3
ALERTS_AN_HOUR = 3
FAILURES = ("failed", "stopped", "undelivered")
SUCCESSES = ("delivered", "silent", "done")
_HOUR = 3600
_MERELY_LATE = 5
"""A scheduler that is up to this many seconds behind was busy, and not away."""
_CLOCKS_DIFFER = 60
"""A schedule may be this far ahead merely because another machine's clock is."""
_NO_REPEAT = 3 * _HOUR
"""A job with over an hour between its slots repeats none after a shorter jump back."""


@dataclass(slots=True)
class JobUpdate:
    """A change to one job that is not yet saved: its new state, and the ops to write with it."""

    bot: Bot
    job: Job | None
    state: JobState
    job_note: Note
    now: float
    room: str = ""
    """The room whose notes, files and history the runs share: that of a task's group."""
    ops: list[Op] = field(default_factory=list)
    succeeded: bool = False
    """Whether a slot ended well in this change, so that the job's heartbeat is due."""
    unread: str = ""
    """Why the run of a slot could not be read, which therefore stays open."""

    def follow_definition(self) -> None:
        """Begins the schedule afresh if the job is new, retimed or removed."""
        state, wanted = self.state, self.job.timing if self.job else None
        if state.timing == wanted:
            return
        self.skip_due("paused" if state.paused else "the schedule was changed")
        state.timing, state.held_until = wanted, 0
        state.next = timing.first(wanted, self.now) if wanted else None
        if wanted and state.next is not None and state.next <= state.last:
            self._move_past(timing.due(wanted, state.next, state.last)[1])

    def rewind(self) -> None:
        """Goes on from now if the clock has gone back, since the job would else be silent."""
        state, when = self.state, self.state.timing
        if when is None or state.next is None or not (when.schedule or when.every):
            return
        wanted, ahead = timing.first(when, self.now), state.last - self.now
        if wanted is None or state.next - wanted <= _CLOCKS_DIFFER:
            return
        frequent = (timing.following(when, wanted) or wanted) - wanted <= _HOUR
        if -_CLOCKS_DIFFER < ahead <= (_CLOCKS_DIFFER if frequent else _NO_REPEAT):
            return
        text = f"its next slot is {self._local(wanted)}, and not {self._local(state.next)}"
        self.note_clock(f"the clock went back, so {text}")
        self.ops.append(
            self._alert_op("clock", f"The clock went back. {self._title}: {text}.", _HOUR)
        )
        state.next, state.last, state.held_until = wanted, min(state.last, self.now), 0
        state.rewinds += 1

    def note_clock(self, what: str) -> None:
        """Adds a line to the job's history that tells of the clock, and stands for no slot."""
        self.close(
            Slot(self.state.name, self.now, "queued", count=0, trigger="clock"), "skipped", what
        )

    def advance(self, why_missed: str = "") -> None:
        """Queues the next due slot if it may run. After downtime, all but the latest are missed."""
        oldest = self.state.next
        up_to = oldest if oldest and 0 <= self.now - oldest <= _MERELY_LATE else self.now
        if self.state.paused or not self.job or not (due := self._pop_due(up_to)):
            return
        earlier, latest = due
        name = self.state.name
        if earlier:
            until = earlier.last if earlier.count > 1 else None
            gap = Slot(name, earlier.first, "queued", count=earlier.count, until=until)
            self.close(gap, "missed", why_missed or "the bot's gateway, store or folder was away")
        slot = Slot(name, latest, "queued")
        if reason := self._reason_not_to_run(self.job, slot) or self._reason_for_no_room(self.job):
            self.close(slot, *reason)
        else:
            self.state.open.append(slot)

    def skip_due(self, why: str) -> None:
        """Records every slot that is due as skipped, in one line of the job's history."""
        if due := self._pop_due(self.now):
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
            elif not slot.trigger and (reason := self._reason_not_to_run(job, slot)):
                self.close(slot, *reason)
            else:
                again = [state.rewinds] if state.rewinds else []
                run = slot.run or derive_id(self.bot.name, job.name, float(slot.at), *again)
                message = job.message(replace(slot, run=run), self.job_note, state)
                if self.room:
                    self.ops.append(Chats.join_room_op(job.chat, self.room))
                self.ops.append(Inbox.accept_op(job.chat, message, fresh=True))
                self.replace_slot(slot, replace(slot, outcome="running", run=run, payload=""))

    def replace_slot(self, slot: Slot, to: Slot) -> None:
        self.state.open[self.state.open.index(slot)] = to

    def close(self, slot: Slot, outcome: Outcome, detail: str = "") -> None:
        """Records a slot's outcome, and alerts the admins or the reminder's person where needed."""
        state = self.state
        if slot in state.open:
            state.open.remove(slot)
        slot = replace(slot, outcome=outcome, detail=self.bot.secrets.scrub(detail)[:500])
        self.ops += Schedules.record_ops(self.bot.name, slot)
        if outcome in SUCCESSES:
            if state.failures >= BACK_OFF_AFTER:
                self.alert("recovered", f"works again, after {state.failures} failures in a row.")
            state.failures, state.held_until, self.succeeded = 0, 0, True
            state.ran = slot.at
        elif outcome in FAILURES:
            self._count_failure(slot)
        elif outcome == "missed":
            slots = "its slot of" if slot.count == 1 else f"{slot.count} slots from"
            text = f"missed {slots} {self._local(slot.at)}: {slot.detail}."
            self._notify_person("missed", text)
            # Downtime hits every job at once, so they share one alert. Reminders share another.
            topic = "missed-reminder" if state.reminder else "missed"
            more = "`botyard cron history` shows whether others did too."
            self.ops.append(self._alert_op(topic, f"{self._title} {text} {more}", _HOUR / 4))

    def alert(self, topic: str, text: str, quiet_for: float = _HOUR) -> None:
        """Alerts the admins with the job's name and `text`, once per topic in `quiet_for` seconds.

        Reminders count as one job. An outage hits every job, so all share an hourly alert limit.
        """
        about = f"{'' if self.state.reminder else self.state.name}:{topic}"
        news = "work again" if topic == "recovered" else "are in trouble"
        own = self._alert_op(about, f"{self._title} {text}", quiet_for)
        rest = self._alert_op(news, f"More jobs {news}; see `botyard cron history`.", 1)
        capped = Schedules.ration_op(self.bot.name, news, ALERTS_AN_HOUR, _HOUR, own, rest)
        self.ops.append(once_op(f"cron-alert:{self.bot.name}:{about}", [capped], quiet_for))

    def _pop_due(self, up_to: float) -> tuple[timing.Span | None, float] | None:
        state = self.state
        if state.timing is None or state.next is None or state.next > up_to:
            return None
        earlier, latest = timing.due(state.timing, state.next, up_to)
        self._move_past(latest)
        return earlier, latest

    def _move_past(self, slot: float) -> None:
        state = self.state
        state.last = max(state.last, slot)
        state.next = timing.following(state.timing, slot) if state.timing else None

    def _reason_not_to_run(self, job: Job, slot: Slot) -> tuple[Outcome, str] | None:
        state = self.state
        if state.paused:
            return "skipped", "paused"
        if self.now - slot.at > job.max_lateness:
            return "missed", f"it was more than {timing.duration(job.max_lateness)} late"
        if self.now < state.held_until:
            return "skipped", f"backing off after {state.failures} failures in a row"
        return None

    def _reason_for_no_room(self, job: Job) -> tuple[Outcome, str] | None:
        """Returns why a new slot cannot be queued, or None. A lasting backlog alerts the admins."""
        state = self.state
        if len(unsent := state.slots("delivering")) >= MAX_WAITING:
            self.alert("jam", f"skips its slots while {len(unsent)} reports wait to be sent.")
            return "skipped", "earlier reports still wait for delivery"
        running = state.slots("running")
        if not running or (job.queues and len(state.slots("queued")) < MAX_WAITING):
            return None
        if self.now - running[0].at > self.bot.limits_for(job.person).seconds:
            since = self._local(running[0].at)
            text = f"skips its slots, as the run of {since} has not ended. Is a worker running?"
            self.alert("jam", text, 6 * _HOUR)
        return "skipped", "the run before it had not ended"

    def _count_failure(self, slot: Slot) -> None:
        state = self.state
        state.failures += 1
        state.last_failure = replace(slot, payload="")
        verb = {"stopped": "was stopped", "undelivered": "was undelivered"}.get(slot.outcome)
        text = f"{verb or 'failed'} ({self._local(slot.at)}): {slot.detail.rstrip('.')}."
        if slot.outcome != "undelivered":
            self._notify_person("failed", text)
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

    def _notify_person(self, topic: str, text: str) -> None:
        reminder = self.state.reminder
        if reminder and self.bot.has_outbox(reminder.chat):
            text = f'Your reminder "{reminder.text[:200]}" {text}'
            notice = Outgoing(derive_id(self.state.name, topic, self.now), reminder.chat, text)
            self.ops.append(
                once_op(f"cron:{self.state.name}:{topic}", [post_op(notice)], 6 * _HOUR)
            )

    def _alert_op(self, topic: str, text: str, quiet_for: float) -> Op:
        return alert_op(self.bot, f"cron:{topic}", text, quiet_for=quiet_for, cause=str(self.now))

    @property
    def _title(self) -> str:
        reminder = self.state.reminder
        return f"A reminder of {reminder.person.id}" if reminder else f'Job "{self.state.name}"'

    def _local(self, at: float) -> str:
        return timing.local(at, self.job.zone if self.job else self.bot.settings.timezone)
