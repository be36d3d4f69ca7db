"""What comes of a run that has ended: its slot's fate, and the report to its target."""

from dataclasses import replace

from botyard.chat import Outgoing, derive_id
from botyard.events import CallEnded, Replied, RunEnded
from botyard.inputs import Told
from botyard.store.inbox import Inbox
from botyard.store.journal import RunRecord
from botyard.store.post import posting
from botyard.store.schedules import Note, Schedules, Slot
from botyard_channels.cron.book import Book
from botyard_channels.cron.job import NOTE_CHARS, SILENT, Job
from botyard_channels.cron.timing import local

_NOTICEABLY_LATE = 300
_DAY = 86_400


def ending(record: RunRecord) -> RunEnded | None:
    return last if isinstance(last := record.facts[-1], RunEnded) else None


def answer(record: RunRecord) -> str:
    ended = ending(record)
    said = (f.text for f in reversed(record.facts) if isinstance(f, Replied) and f.final)
    return ended.answer if ended and ended.answer else next(said, "")


def conclude(book: Book, slot: Slot, record: RunRecord, ended: RunEnded) -> None:
    state, job = book.state, book.job
    calls = [fact for fact in record.facts if isinstance(fact, CallEnded)]
    if unknown := [call.tool for call in calls if call.status == "unknown"]:
        book.alert("unknown", f"called {unknown[0]}, outcome unknown: `botyard trace {slot.run}`.")
    if state.reminder and ended.reason == "stranger":
        state.next = None
        book.close(slot, "skipped", "its person is no longer a member, so it is cancelled")
    elif ended.state != "done":
        why = ended.notice or ended.reason or ended.state
        book.close(slot, "failed" if ended.state == "failed" else "stopped", why)
    elif job is None:
        book.close(slot, "done", "the job was removed, so nothing was sent")
    else:
        if job.task.gate and calls and calls[0].status == "done":
            state.gate_seen = derive_id(calls[0].text)
        _report(book, job, slot, record, ended)


def confirm(book: Book, slot: Slot, entry: Outgoing) -> None:
    """Takes the target channel's word on a report."""
    if entry.kind == "delivered":
        book.close(slot, "delivered")
    else:
        _undelivered(book, slot, entry.text or "the platform refused it")


def give_up_waiting(book: Book) -> None:
    """A channel that cannot log in, or was removed, never gives its word on a report."""
    for slot in book.state.slots("delivering"):
        if book.now - slot.posted > _DAY:
            _undelivered(book, slot, "its delivery was not confirmed within a day")


def _report(book: Book, job: Job, slot: Slot, record: RunRecord, ended: RunEnded) -> None:
    text = _reminder_text(book, job, slot) or answer(record).strip()
    files = tuple(f for fact in record.facts if isinstance(fact, CallEnded) for f in fact.files)
    if ended.reason == "unchanged":
        return book.close(slot, "silent", "the gate's result has not changed")
    if ended.reason == "proposed":
        return book.close(slot, "done", "a call was proposed for approval")
    if text.strip("`*.").upper() == SILENT or not (text or files or job.task.model != "none"):
        return book.close(slot, "silent", "nothing to report")
    if job.task.model == "once":
        book.note = Note(text[:NOTE_CHARS], ended.untrusted)
        book.ops.append(Schedules.noting(book.bot.name, job.name, book.note))
    if job.target is None:
        return book.close(slot, "done")
    if not text and not files:
        book.state.gate_seen = ""
        return book.close(slot, "failed", "the model's answer was empty")
    channel = book.bot.channels.get(job.target.channel)
    if channel is None or channel.off:
        why = channel.off if channel else "it is not in bot.toml"
        return _undelivered(book, slot, f"{job.target.channel} is off: {why}")

    told = Told(derive_id(slot.run, "told"), text, ended.untrusted or job.untrusted)
    book.ops.append(Inbox.accepting(job.target, told))
    if not channel.has_outbox:
        return book.close(slot, "done", "added to the chat's history")
    prose = job.task.model != "none" and job.task.output_schema is None
    report = Outgoing(derive_id(slot.run, "report"), job.target, text, run=slot.run, files=files)
    book.ops.append(
        posting(replace(report, kind="reply" if prose else "notice", confirm_to=job.chat))
    )
    if ended.receipt:
        receipt = Outgoing(derive_id(slot.run, "receipt"), job.target, ended.receipt, "receipt")
        book.ops.append(posting(replace(receipt, run=slot.run)))
    return book.update(slot, replace(slot, outcome="delivering", posted=book.now))


def _reminder_text(book: Book, job: Job, slot: Slot) -> str:
    reminder = book.state.reminder
    if reminder is None or reminder.task:
        return ""
    whose = f" for {job.person.name}" if reminder.chat.shared and job.person.name else ""
    late = f" (due {local(slot.at, job.zone)})" if book.now - slot.at > _NOTICEABLY_LATE else ""
    return f"Reminder{whose}{late}: {reminder.text}"


def _undelivered(book: Book, slot: Slot, why: str) -> None:
    book.state.gate_seen = ""  # nobody has heard of the change, so the next run reports it again
    book.close(slot, "undelivered", why)
