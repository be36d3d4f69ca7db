"""A session's state, folded from its facts: the messages in context and the run at work."""

from bisect import bisect_left
from dataclasses import replace
from operator import attrgetter
from typing import assert_never

from botyard.agent.origin import origin_of
from botyard.agent.pile import OVERHEARD_BYTES, REPORT_BYTES, Pile
from botyard.agent.run_state import Entry, Run
from botyard.agent.script_state import Script
from botyard.facts import (
    Applied,
    Approval,
    ApprovalAsked,
    CallEnded,
    CallStarted,
    Charged,
    Compacted,
    Fact,
    QuestionAsked,
    QuestionClosed,
    Replied,
    RunEnded,
    RunMoved,
    RunStarted,
    RuntimeNote,
    SessionContext,
    Undone,
    UserMessageAdded,
)
from botyard.messages import (
    BotMessageAdded,
    Decision,
    Grant,
    ModelChoice,
    Rating,
    RunState,
    ThreadMark,
    derive_id,
)
from botyard.tools.asking import Answered
from botyard.tools.dispatch import CallHistory
from botyard.tools.tool import RUN_CODE

_NEXT_STATES: dict[RunState, tuple[RunState, ...]] = {
    "running": ("waiting", "done", "stopped", "cancelled", "failed"),
    "waiting": ("running", "done", "cancelled", "failed"),
}
_REMEMBERED_TOOLS = 256


class IllegalFact(Exception):
    """A fact that the run's state does not allow. It is never written."""


def result_id(run: str) -> str:
    """Returns the id of the message that carries a delegated run's result."""
    return derive_id(run, "result")


class State:
    def __init__(self) -> None:
        self.length = 0
        self.entries: list[Entry] = []
        self.summary = ""
        self.context = SessionContext()
        self.run: Run | None = None
        self.measured = (0, 0)
        """The last request's size in bytes, and in tokens as the provider counted them."""
        self._start_piles()

    def apply(self, number: int, fact: Fact) -> None:
        self.length = number
        match fact:
            case RunStarted():
                if self.run:
                    raise IllegalFact(f"run {self.run.id} has not ended")
                self.run = Run(fact, origin_of(fact), number)
                self._start_piles()
            case RunMoved() | RunEnded():
                run = self._running(fact)
                if fact.state not in _NEXT_STATES[run.state]:
                    raise IllegalFact(f"a {run.state} run cannot become {fact.state}")
                if isinstance(fact, RunEnded) and run.open_calls:
                    raise IllegalFact("a run cannot end while a call has no result")
                run.state, run.waits_for = fact.state, None
                if isinstance(fact, RunEnded):
                    self.run = None
                elif fact.state == "waiting":  # Format 1 may not say what for.
                    run.waits_for = fact.waits_for or ("approval" if run.awaited else "delegation")
                    run.waiting_since = fact.at
            case UserMessageAdded() if self.run and self.run.asking and fact.message.answers:
                self._add_answer(number, fact, self.run.asking)
            case UserMessageAdded():
                self._add(number, fact)
                self._distrust(fact.message.untrusted)
                self._hear(fact.role)
                awaited = self.run and self.run.delegated.pop(fact.message.id, None)
                if self.run and awaited:
                    self.run.results.append(fact.message)
                elif self.run and fact.run == self.run.id:
                    self.run.asked_at = len(self.run.steps), len(self.run.ended)
            case Applied():
                self._apply_input(number, fact)
            case RuntimeNote():
                run = self._running(fact)
                run.topics.add(fact.topic)
                run.stop = run.stop or fact.stop
                self._add(number, fact)
            case Replied():
                self._reply(number, fact)
            case Charged():
                pass
            case ApprovalAsked(approval=approval):
                self._running(fact).histories[approval.id] = CallHistory(approval)
            case QuestionAsked():
                self._ask(fact)
            case QuestionClosed():
                self._close_question(fact)
            case CallStarted():
                self._start_call(fact)
            case CallEnded():
                self._end_call(fact)
            case Undone():
                self._undo(fact)
            case Compacted():
                self.summary, self.context, self.measured = fact.summary, fact.context, (0, 0)
                self.entries = kept_entries(self.entries, fact.keep_from, fact.run)
                if not fact.run:  # A checkpoint. What was left out before it is forgotten.
                    self._start_piles()
                    for entry in list(self.entries):
                        entry.left_out = 0
                        self._pile_up(entry)
            case _:
                assert_never(fact)

    def proposal(self, approval: str) -> Approval | None:
        return next((one for one in self.context.proposals if one.id == approval), None)

    def _running(self, fact: Fact) -> Run:
        if self.run is None or self.run.id != fact.run:
            raise IllegalFact(f"run {fact.run} is not at work")
        return self.run

    def _add(
        self, number: int, fact: UserMessageAdded | RuntimeNote | Replied | BotMessageAdded
    ) -> Entry:
        entry = Entry(number, self.run.number if self.run else number, fact)
        self.entries.append(entry)
        if self.run is None:
            self._pile_up(entry)
        return entry

    def _start_piles(self) -> None:
        self._reports: Pile[Entry] = Pile(REPORT_BYTES)
        self._overheard: Pile[Entry] = Pile(OVERHEARD_BYTES)

    def _pile_up(self, entry: Entry) -> None:
        if isinstance(entry.fact, UserMessageAdded):
            pile, text = self._overheard, entry.fact.message.text
        else:
            pile, text = self._reports, entry.fact.text
        for old in pile.add(entry, text):
            del self.entries[bisect_left(self.entries, old.number, key=attrgetter("number"))]
            pile.oldest.left_out = old.left_out + 1

    def _reply(self, number: int, fact: Replied) -> None:
        run = self._running(fact)
        if run.state != "running" or run.open_calls:
            raise IllegalFact("a step cannot begin before the last one is over")
        run.steps.append(self._add(number, fact))
        if fact.model:
            self.measured = (fact.request_bytes, fact.usage.input)
        elif (decision := run.start.approved) and (proposal := self.proposal(decision.id)):
            run.histories[fact.calls[0].id] = CallHistory(proposal, decision)
            self._decided(proposal, decision)

    def _ask(self, fact: QuestionAsked) -> None:
        run = self._running(fact)
        run.asking = fact
        if not fact.held:
            run.histories[fact.call] = replace(run.histories[fact.call], paused=True)
        if not fact.question.source:
            run.shown_steps = len(run.steps)

    def _add_answer(self, number: int, fact: UserMessageAdded, asked: QuestionAsked) -> None:
        """The answer goes to the call that asked. Only one that brings more enters the context."""
        run, message = self._running(fact), fact.message
        if message.attachments or (message.quote and asked.question.text not in message.quote):
            self._add(number, fact)
        self._distrust(message.untrusted)
        self._hear(fact.role)
        if not asked.question.source:
            run.asked_at = len(run.steps), len(run.ended)

    def _close_question(self, fact: QuestionClosed) -> None:
        run = self._running(fact)
        asked, run.asking = run.asking, None
        if asked and not asked.held:
            answered = Answered(fact.outcome, fact.answer, asked.progress)
            run.histories[asked.call] = replace(run.histories[asked.call], answered=answered)

    def _start_call(self, fact: CallStarted) -> None:
        run = self._running(fact)
        history = run.histories.get(fact.call, CallHistory())
        run.histories[fact.call] = replace(history, started=fact, paused=False)
        if run.script and fact.approver and not (history.approval or history.started):
            run.script.use_allowance(fact)
        if fact.tool == RUN_CODE and not run.script:
            run.script = Script(fact.call, fact.at)

    def _end_call(self, fact: CallEnded) -> None:
        run = self._running(fact)
        if fact.script:
            if run.script:  # After an erasure, only the results are left.
                run.script.add(fact)
            if run.steps and (fact.write or fact.files or fact.delegated or fact.status != "done"):
                run.steps[-1].scripted += (fact,)
        elif all(call.id != fact.call for call in run.open_calls):
            raise IllegalFact(f"call {fact.call} is not open")
        else:
            run.steps[-1].results[fact.call], run.script = fact, None
        run.ended.append(fact)
        approval = run.histories.pop(fact.call, CallHistory()).approval
        context = self.context
        if fact.status == "proposed" and approval:
            self._update_context(proposals=(*context.proposals, approval))
        if fact.proposal:
            self._update_context(
                proposals=tuple(p for p in context.proposals if p.id != fact.proposal)
            )
        if fact.loaded:
            older = (name for name in context.loaded if name not in fact.loaded)
            self._update_context(loaded=(*older, *fact.loaded)[-_REMEMBERED_TOOLS:])
        if fact.skill:
            self._update_context(skills=_with(context.skills, fact.skill))
        if fact.delegated:
            run.delegated[result_id(fact.call)] = fact.call
        self._distrust(fact.untrusted)

    def _undo(self, undone: Undone) -> None:
        """Keeps the untrusted mark: the exchange may live on in a summary, a note or a file."""

        def stays(entry: Entry) -> bool:
            fact = entry.fact
            if isinstance(fact, UserMessageAdded) and fact.message.id in undone.results:
                return False
            return isinstance(fact, BotMessageAdded) or fact.run not in undone.runs

        before = _skills_in(self.entries)
        self.entries = list(filter(stays, self.entries))
        gone = before - _skills_in(self.entries)
        self._update_context(skills=tuple(s for s in self.context.skills if s not in gone))
        self._start_piles()
        if self.run:
            self.run.retried = undone.writes

    def _apply_input(self, number: int, fact: Applied) -> None:
        match item := fact.input:
            case BotMessageAdded():
                self._add(number, item).at = fact.at
                self._distrust(item.untrusted)
                if item.role:
                    self._hear(item.role)
            case Decision():
                if self.run and (approval := self.run.awaited) and approval.id == item.id:
                    self.run.histories[item.id] = CallHistory(approval, item)
                    self._decided(approval, item)
            case ModelChoice():
                self._update_context(model=item.name)
                self.measured = (0, 0)  # Another model counts tokens in another way.
            case Grant():
                grant = (item.to, item.tool)
                others = tuple(one for one in self.context.grants if one != grant)
                self._update_context(grants=(*others, grant) if item.granted else others)
                if item.granted:
                    self._update_context(loaded=_with(self.context.loaded, item.tool))
            case Rating() | ThreadMark():
                pass  # They are for the report, and the model is not shown them.
            case _:
                assert_never(item)

    def _decided(self, approval: Approval, decision: Decision) -> None:
        if self.run and self.run.script and self.run.script.call == approval.script:
            self.run.script.allow(approval, decision)
        if decision.for_session and decision.verdict == "approved" and approval.waivable:
            self._update_context(waived=_with(self.context.waived, approval.tool))

    def _hear(self, role: str) -> None:
        if role not in self.context.voices:
            self._update_context(voices=(*self.context.voices, role))

    def _distrust(self, reason: str) -> None:
        if reason and not self.context.untrusted:
            self._update_context(untrusted=reason)

    def _update_context(self, **changes: object) -> None:
        self.context = replace(self.context, **changes)  # type: ignore[arg-type]


def kept_entries(entries: list[Entry], keep_from: int, run: str) -> list[Entry]:
    """Returns what stays in context beside a summary: the tail, and the run's own request."""
    return [
        entry
        for entry in entries
        if entry.number >= keep_from
        or (run and isinstance(entry.fact, UserMessageAdded) and entry.fact.run == run)
    ]


def _skills_in(entries: list[Entry]) -> set[str]:
    return {call.skill for entry in entries for call in entry.results.values()}


def _with(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return names if name in names else (*names, name)
