"""Gives a slot its outcome once its run has ended, and sends the report to the job's target."""

from dataclasses import replace

from botyard.facts import CallEnded, EndReason, Replied, RunEnded
from botyard.messages import BotMessageAdded, Outgoing, derive_id
from botyard.scheduler.job import NOTE_CHARS, Job
from botyard.scheduler.job_update import BACK_OFF_AFTER, FAILURES, JobUpdate
from botyard.scheduler.timing import local
from botyard.silence import report_without_marker
from botyard.store.redis.inbox import Inbox
from botyard.store.redis.journal import RunRecord
from botyard.store.redis.outbox import post_op
from botyard.store.redis.schedules import SENT_AGAIN, Note, Outcome, Schedules, Slot

_NOTICEABLY_LATE = 300
_DAY = 86_400
_NO_REPORT: dict[EndReason, tuple[Outcome, str]] = {
    "unchanged": ("silent", "the gate's result has not changed"),
    "proposed": ("done", "a call was proposed for approval"),
}


def ending(record: RunRecord) -> RunEnded | None:
    return last if isinstance(last := record.facts[-1], RunEnded) else None


def answer(record: RunRecord) -> str:
    ended = ending(record)
    replies = (f for f in reversed(record.facts) if isinstance(f, Replied) and f.final)
    said = (reply.text if _is_silent(reply.text) else reply.answer for reply in replies)
    return ended.answer if ended and ended.answer else next(said, "")


def _is_silent(text: str) -> bool:
    return bool(text.strip()) and not report_without_marker(text.strip()).strip("`*.\n ")


def record_outcome(change: JobUpdate, slot: Slot, record: RunRecord, ended: RunEnded) -> None:
    state, job = change.state, change.job
    calls = [fact for fact in record.facts if isinstance(fact, CallEnded)]
    if unknown := [call.tool for call in calls if call.status == "unknown"]:
        change.alert(
            "unknown", f"called {unknown[0]}, outcome unknown: `botyard trace {slot.run}`."
        )
    if state.reminder and ended.reason == "stranger":
        state.next = None
        change.close(slot, "skipped", "its person is no longer a member, so it is cancelled")
    elif ended.state != "done":
        why = ended.notice.removeprefix("Stopped: ") or ended.reason or ended.state
        change.close(slot, "failed" if ended.state == "failed" else "stopped", why)
    elif job is None:
        change.close(slot, "done", "the job was removed, so nothing was sent")
    else:
        gate = next((call for call in calls if not call.script), None)
        if job.plan.gate and gate and gate.status == "done":
            state.gate_seen = derive_id(gate.text)
        _report(change, job, slot, record, ended)


def confirm(change: JobUpdate, entry: Outgoing) -> None:
    """Closes the slot whose report the target's channel has delivered, or failed to deliver."""
    for slot in change.state.slots("delivering"):
        if slot.run == entry.run and entry.kind == "delivered":
            change.close(slot, "delivered")
        elif slot.run == entry.run:
            _undelivered(change, slot, entry.text or "the platform refused it")


def confirm_late(change: JobUpdate, run: str, ended: list[Slot]) -> None:
    """Amends the slot whose report was given up, and has now arrived. It is no failure any more."""
    state = change.state
    lost = next((s for s in ended if s.run == run and s.outcome == "undelivered"), None)
    if lost is None:
        return
    sent = replace(lost, outcome="delivered", detail=SENT_AGAIN)
    change.ops += Schedules.amend_ops(change.bot.name, lost, sent)
    if state.failures and lost.at > state.ran:
        state.failures -= 1
        state.held_until = state.held_until if state.failures >= BACK_OFF_AFTER else 0
    if state.last_failure and state.last_failure.run == run:
        state.last_failure = next((s for s in ended if s.outcome in FAILURES and s != lost), None)


def record_lost_state(change: JobUpdate) -> None:
    """A job begins afresh, but paused, as it may have been. A reminder is only its state."""
    bot, name = change.bot.name, change.state.name
    fate = (
        f"it is paused until `botyard cron resume {bot} {name}`" if change.job else "it is removed"
    )
    slot = Slot(name, change.now, "failed", f"its stored state cannot be read, so {fate}")
    change.ops += Schedules.record_ops(bot, slot)
    change.alert("unreadable", f"has failed: {slot.detail}.")


def expire_unconfirmed(change: JobUpdate) -> None:
    """Gives up on reports after a day: a channel that is removed or logged out never confirms."""
    for slot in change.state.slots("delivering"):
        if change.now - slot.posted > _DAY:
            _undelivered(change, slot, "its delivery was not confirmed within a day")


def _report(change: JobUpdate, job: Job, slot: Slot, record: RunRecord, ended: RunEnded) -> None:
    if ended.reason in _NO_REPORT:
        return change.close(slot, *_NO_REPORT[ended.reason])
    text = _reminder_text(change, job, slot) or answer(record).strip()
    made = (file for fact in record.facts if isinstance(fact, CallEnded) for file in fact.files)
    files = tuple(dict.fromkeys(made))
    if _is_silent(text) or not (text or files or job.plan.model != "none"):
        return change.close(slot, "silent", "nothing to report")
    text = report_without_marker(text)
    if job.plan.model == "once":
        change.job_note = Note(text[:NOTE_CHARS], ended.untrusted)
        change.ops.append(Schedules.set_note_op(change.bot.name, job.name, change.job_note))
    if job.target is None:
        return change.close(slot, "done")
    if not text and not files:
        change.state.gate_seen = ""
        return change.close(slot, "failed", "the model's answer was empty")
    channel = change.bot.channels.get(job.target.channel)
    if channel is None or channel.off:
        why = channel.off if channel else "it is not in bot.toml"
        return _undelivered(change, slot, f"{job.target.channel} is off: {why}")

    untrusted = ended.untrusted or job.untrusted
    added = BotMessageAdded(BotMessageAdded.id_of_report(slot.run), text, untrusted)
    change.ops.append(Inbox.accept_op(job.target, added))
    if not change.state.reminder:
        change.ops.append(Schedules.target_op(job.name, job.target))
    if not channel.has_outbox:
        return change.close(slot, "done", "added to the chat's history")
    prose = job.plan.model != "none" and job.plan.output_schema is None
    report = Outgoing(derive_id(slot.run, "report"), job.target, text, run=slot.run, files=files)
    report = replace(report, title="" if change.state.reminder else job.name)
    change.ops.append(
        post_op(replace(report, kind="reply" if prose else "notice", confirm_to=job.chat))
    )
    if ended.receipt:
        receipt = Outgoing(derive_id(slot.run, "receipt"), job.target, ended.receipt, "receipt")
        change.ops.append(post_op(replace(receipt, run=slot.run)))
    return change.replace_slot(slot, replace(slot, outcome="delivering", posted=change.now))


def _reminder_text(change: JobUpdate, job: Job, slot: Slot) -> str:
    reminder = change.state.reminder
    if reminder is None or reminder.task:
        return ""
    whose = f" for {job.person.name}" if reminder.chat.shared and job.person.name else ""
    late = f" (due {local(slot.at, job.zone)})" if change.now - slot.at > _NOTICEABLY_LATE else ""
    return f"Reminder{whose}{late}: {reminder.text}"


def _undelivered(change: JobUpdate, slot: Slot, why: str) -> None:
    change.state.gate_seen = ""  # the gate's change reached nobody, so the next run reports it
    change.close(slot, "undelivered", why)
