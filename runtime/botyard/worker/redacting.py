"""What remains of a journal without one person. `State` accepts it, so the session can go on."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from botyard.chat import Person
from botyard.events import (
    Applied,
    CallEnded,
    CallStarted,
    Compacted,
    Fact,
    Heard,
    Replied,
    RunEnded,
    RunStarted,
)
from botyard.inputs import Decision, Grant, Message, Told
from botyard.store.rewrite import ERASED, bare, is_bare

Facts = dict[int, Fact]

_QUOTING_TOOLS = (
    *("recall", "search_history", "list_tasks"),
    *("list_files", "read_file", "send_file", "shell", "read_result"),
)
"""Their results in other people's runs may repeat what the person said or stored."""


def runs_of(facts: Facts, person: str) -> set[str]:
    """The runs that the person began or steered."""
    began = {f.run for f in facts.values() if isinstance(f, RunStarted) and f.person.id == person}
    heard = (f for f in facts.values() if isinstance(f, Heard) and f.message.person.id == person)
    return began | {fact.run for fact in heard if fact.run}


def without_quote(message: Message, words: str) -> Message:
    return replace(message, quote="") if message.quote.removesuffix(" [cut]") in words else message


def without_person(
    facts: Facts, length: int, person: str, words: str, told: Collection[str]
) -> Facts:
    """`words` is all that the person said here, and `told` the ids of what their reminders said."""
    runs = runs_of(facts, person)
    steps: dict[str, Facts] = {run: {} for run in runs}
    remaining: Facts = {}
    for number, fact in facts.items():
        match fact:
            case Heard(message=message) if message.person.id == person:
                continue
            case Heard(message=message):
                fact = replace(fact, message=without_quote(message, words))
            case Applied(input=Told(id=name)) if name in told:
                continue
            case Applied(input=Decision(by=by) | Grant(by=by) as item) if by and by.id == person:
                fact = replace(fact, input=replace(item, by=Person(person)))
            case Compacted(standing=standing):
                others = tuple(one for one in standing.proposals if one.run not in runs)
                others = tuple(one for one in others if one.person.id != person)
                fact = replace(fact, summary="", standing=replace(standing, proposals=others))
            case _ if fact.run in runs:
                steps[fact.run][number] = fact
                continue
            case RunStarted(approved=Decision(by=by) as decision) if by and by.id == person:
                fact = replace(fact, approved=replace(decision, by=Person(person)))
            case CallEnded() if fact.tool in _QUOTING_TOOLS and not is_bare(fact):
                fact = replace(fact, text="[withheld after an erasure]", files=())
        remaining[number] = fact
    for run in steps.values():
        remaining.update(_skeleton(run, length + 1))
    return dict(sorted(remaining.items()))


def _skeleton(run: Facts, free: int) -> Iterator[tuple[int, Fact]]:
    """A run's audit lines, in the least that makes them legal. One that is at work is ended."""
    start = next(iter(run.values()), None)
    if not isinstance(start, RunStarted):  # the run went when another person was erased
        return
    lines = {f.call: (number, bare(f)) for number, f in run.items() if isinstance(f, CallEnded)}
    for number, fact in run.items():
        if isinstance(fact, CallStarted) and fact.call not in lines:
            lines[fact.call] = number, _cut_off(fact, start)
    if not lines:
        return
    yield from lines.values()
    for number, fact in run.items():
        match fact:
            case RunStarted():
                nameless = Person(fact.person.id)
                yield number, replace(fact, person=nameless, task=None, approved=None)
            case Replied():
                calls = tuple(replace(c, arguments="{}") for c in fact.calls if c.id in lines)
                yield number, replace(fact, text="", calls=calls, opaque=None, final=False)
            case RunEnded():
                yield number, replace(fact, answer="", notice="", receipt="")
                return
    yield free, RunEnded(run=start.run, state="cancelled", reason="erased")


def _cut_off(call: CallStarted, start: RunStarted) -> CallEnded:
    return CallEnded(
        run=call.run,
        at=call.at,
        call=call.call,
        tool=call.tool,
        args={},
        status="unknown" if call.write else "cancelled",
        text=ERASED,
        user=start.person.id,
        policy_version="",
        write=call.write,
        approver=call.approver,
    )
