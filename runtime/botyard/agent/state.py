"""A session as its facts add up: the messages in context, its standing and the run at work."""

from dataclasses import dataclass, field, replace
from typing import assert_never

from botyard.chat import RunState, derive_id
from botyard.events import (
    Applied,
    Approval,
    ApprovalAsked,
    Call,
    CallEnded,
    CallStarted,
    Compacted,
    Fact,
    Heard,
    Noted,
    Replied,
    RunEnded,
    RunMoved,
    RunStarted,
    Standing,
)
from botyard.inputs import Decision, Grant, Lineage, Told
from botyard.tools.builtin.delegation import DELEGATE
from botyard.tools.dispatch import History

_NEXT_STATES: dict[RunState, tuple[RunState, ...]] = {
    "running": ("waiting", "done", "stopped", "cancelled", "failed"),
    "waiting": ("running", "done", "cancelled", "failed"),
}
_REMEMBERED_TOOLS = 256


class IllegalFact(Exception):
    """A fact that the run's state does not allow. It is never written."""


@dataclass(slots=True)
class Entry:
    """One message of the context. A reply holds its calls' results, so pairs cannot come apart."""

    number: int
    replay_from: int
    """The number of the fact that began its run."""
    fact: Heard | Noted | Replied | Told
    results: dict[str, CallEnded] = field(default_factory=dict)


@dataclass(slots=True)
class Run:
    start: RunStarted
    number: int
    state: RunState = "running"
    steps: list[Entry] = field(default_factory=list)
    ended: list[CallEnded] = field(default_factory=list)
    histories: dict[str, History] = field(default_factory=dict)
    topics: set[str] = field(default_factory=set)
    stop: str = ""
    """Why the run must sum up and stop."""
    delegated: dict[str, str] = field(default_factory=dict)
    """The delegations without a result yet: the id that the result will have, to the call's."""
    receipts: list[str] = field(default_factory=list)
    """Those of the runs that it delegated to."""

    @property
    def id(self) -> str:
        return self.start.run

    @property
    def lineage(self) -> Lineage:
        return self.start.lineage or Lineage(self.id)

    @property
    def scheduled(self) -> bool:
        return self.start.task is not None or self.lineage.scheduled

    @property
    def replies(self) -> list[Replied]:
        """The steps that a model made."""
        return [s.fact for s in self.steps if isinstance(s.fact, Replied) and s.fact.model]

    @property
    def open_calls(self) -> list[Call]:
        if not self.steps or not isinstance(fact := self.steps[-1].fact, Replied):
            return []
        return [call for call in fact.calls if call.id not in self.steps[-1].results]

    @property
    def awaited(self) -> Approval | None:
        """The request that the run waits on."""
        histories = (self.histories.get(call.id) for call in self.open_calls)
        return next((h.approval for h in histories if h and h.approval and not h.decision), None)

    @property
    def active_seconds(self) -> float:
        """Time in the model and in tools. A step's reads overlap, so the longest one counts."""
        total = sum(reply.duration_ms for reply in self.replies)
        for step in self.steps:
            calls = step.results.values()
            total += sum(call.duration_ms for call in calls if call.write)
            total += max((call.duration_ms for call in calls if not call.write), default=0)
        return total / 1000


def result_id(run: str) -> str:
    """The id of the message that carries a delegated run's result."""
    return derive_id(run, "result")


class State:
    def __init__(self) -> None:
        self.length = 0
        self.entries: list[Entry] = []
        self.summary = ""
        self.standing = Standing()
        self.run: Run | None = None
        self.measured = (0, 0)
        """The last request's size in bytes, and in tokens as the provider counted them."""

    def apply(self, number: int, fact: Fact) -> None:
        self.length = number
        match fact:
            case RunStarted():
                if self.run:
                    raise IllegalFact(f"run {self.run.id} has not ended")
                self.run = Run(fact, number)
            case RunMoved() | RunEnded():
                run = self._running(fact)
                if fact.state not in _NEXT_STATES[run.state]:
                    raise IllegalFact(f"a {run.state} run cannot become {fact.state}")
                if isinstance(fact, RunEnded) and run.open_calls:
                    raise IllegalFact("a run cannot end while a call has no result")
                run.state = fact.state
                self.run = run if isinstance(fact, RunMoved) else None
            case Heard():
                self._add(number, fact)
                self._distrust(fact.message.untrusted)
                if fact.role not in self.standing.voices:
                    self._stand(voices=(*self.standing.voices, fact.role))
                awaited = self.run and self.run.delegated.pop(fact.message.id, None)
                if self.run and awaited and fact.message.receipt:
                    self.run.receipts.append(fact.message.receipt.text)
            case Applied():
                self._take(number, fact.input)
            case Noted():
                run = self._running(fact)
                run.topics.add(fact.topic)
                run.stop = run.stop or fact.stop
                self._add(number, fact)
            case Replied():
                self._reply(number, fact)
            case ApprovalAsked(approval=approval):
                self._running(fact).histories[approval.id] = History(approval)
            case CallStarted():
                histories = self._running(fact).histories
                histories[fact.call] = replace(histories.get(fact.call, History()), started=fact)
            case CallEnded():
                self._end_call(fact)
            case Compacted():
                self.summary, self.standing, self.measured = fact.summary, fact.standing, (0, 0)
                self.entries = kept_entries(self.entries, fact.keep_from, fact.run)
            case _:
                assert_never(fact)

    def proposal(self, approval: str) -> Approval | None:
        return next((one for one in self.standing.proposals if one.id == approval), None)

    def _running(self, fact: Fact) -> Run:
        if self.run is None or self.run.id != fact.run:
            raise IllegalFact(f"run {fact.run} is not at work")
        return self.run

    def _add(self, number: int, fact: Heard | Noted | Replied | Told) -> Entry:
        entry = Entry(number, self.run.number if self.run else number, fact)
        self.entries.append(entry)
        return entry

    def _reply(self, number: int, fact: Replied) -> None:
        run = self._running(fact)
        if run.state != "running" or run.open_calls:
            raise IllegalFact("a step cannot begin before the last one is over")
        run.steps.append(self._add(number, fact))
        if fact.model:
            self.measured = (fact.request_bytes, fact.usage.input)
        elif (decision := run.start.approved) and (proposal := self.proposal(decision.id)):
            run.histories[fact.calls[0].id] = History(proposal, decision)
            self._decided(proposal, decision)

    def _end_call(self, fact: CallEnded) -> None:
        run = self._running(fact)
        if all(call.id != fact.call for call in run.open_calls):
            raise IllegalFact(f"call {fact.call} is not open")
        run.steps[-1].results[fact.call] = fact
        run.ended.append(fact)
        approval = run.histories.pop(fact.call, History()).approval
        standing = self.standing
        if fact.status == "proposed" and approval:
            self._stand(proposals=(*standing.proposals, approval))
        if fact.proposal:
            self._stand(proposals=tuple(p for p in standing.proposals if p.id != fact.proposal))
        if fact.loaded:
            older = (name for name in standing.loaded if name not in fact.loaded)
            self._stand(loaded=(*older, *fact.loaded)[-_REMEMBERED_TOOLS:])
        if fact.skill:
            self._stand(skills=_with(standing.skills, fact.skill))
        if fact.tool == DELEGATE and fact.status == "done":
            run.delegated[result_id(fact.call)] = fact.call
        self._distrust(fact.untrusted)

    def _take(self, number: int, item: Told | Decision | Grant) -> None:
        match item:
            case Told():
                self._add(number, item)
                self._distrust(item.untrusted)
            case Decision():
                if self.run and (approval := self.run.awaited) and approval.id == item.id:
                    self.run.histories[item.id] = History(approval, item)
                    self._decided(approval, item)
            case Grant():
                grant = (item.to, item.tool)
                others = tuple(one for one in self.standing.grants if one != grant)
                self._stand(grants=(*others, grant) if item.granted else others)
                if item.granted:
                    self._stand(loaded=_with(self.standing.loaded, item.tool))
            case _:
                assert_never(item)

    def _decided(self, approval: Approval, decision: Decision) -> None:
        if decision.for_session and decision.verdict == "approved" and approval.waivable:
            self._stand(waived=_with(self.standing.waived, approval.tool))

    def _distrust(self, reason: str) -> None:
        if reason and not self.standing.untrusted:
            self._stand(untrusted=reason)

    def _stand(self, **changes: object) -> None:
        self.standing = replace(self.standing, **changes)  # type: ignore[arg-type]


def kept_entries(entries: list[Entry], keep_from: int, run: str) -> list[Entry]:
    """What stays in context beside a summary: the tail, and what the run was asked to do."""
    return [
        entry
        for entry in entries
        if entry.number >= keep_from or (isinstance(entry.fact, Heard) and entry.fact.run == run)
    ]


def _with(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return names if name in names else (*names, name)
