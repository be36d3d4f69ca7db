"""Moves input from the inbox into the journal, between steps. Taking and logging are one write."""

import asyncio
import time
from dataclasses import replace

from botyard.agent.attachments import read_attachments
from botyard.agent.log import Log
from botyard.agent.scene import Workshop, role_of
from botyard.agent.state import Run
from botyard.agent.tasks import fixed_step
from botyard.agent.telling import receipting, telling
from botyard.chat import Person, derive_id
from botyard.events import Applied, Fact, Heard, Noted, RunMoved, RunStarted
from botyard.inputs import Cancel, Decision, FixedCall, Input, Message
from botyard.store.connection import Op

_GATHER_SECONDS = 1.0


def begins_run(log: Log, item: Input) -> bool:
    if isinstance(item, Decision):
        return log.state.proposal(item.id) is not None
    return isinstance(item, Message) and item.mode != "inject"


def may_cancel(cancel: Cancel, run: str, person: Person) -> bool:
    return cancel.run in ("", run) and (cancel.admin or cancel.by.id == person.id)


def cancelled_by(log: Log, number: int, cancel: Cancel) -> list[int]:
    """The messages that wait before a cancel, and that it ends."""
    return [
        earlier
        for earlier, item in log.lease.inbox.items()
        if earlier < number
        and isinstance(item, Message)
        and item.mode != "inject"
        and may_cancel(cancel, item.id, item.person)
    ]


def cancels(log: Log) -> dict[int, Cancel]:
    return {n: item for n, item in log.lease.inbox.items() if isinstance(item, Cancel)}


def steering(log: Log, run: Run) -> dict[int, Message]:
    """The waiting messages that join the run. None overtakes an earlier one of its sender's."""
    if run.stop or run.start.approved:
        return {}
    joining, behind = {}, False
    doomed = {n for number, one in cancels(log).items() for n in cancelled_by(log, number, one)}
    for number, item in log.lease.inbox.items():
        if isinstance(item, Message) and item.mode != "inject" and number not in doomed:
            own = item.person.id == run.start.person.id
            by_default = item.mode == "auto" and own and item.received > run.start.at and not behind
            if item.task is None and (item.mode == "steer" or by_default):
                joining[number] = item
            elif own and item.mode == "auto":
                behind = True
    return joining


async def take_context(log: Log, workshop: Workshop) -> None:
    """Takes what begins no run and steers none: injected text, grants and decisions."""
    for number, item in list(log.lease.inbox.items()):
        run = log.state.run
        if begins_run(log, item) and run is None:
            return
        if begins_run(log, item) or isinstance(item, Cancel):
            continue
        if isinstance(item, Message):
            heard, _ = await _hear(log, workshop, item, "")
            late = None if run and item.id in run.delegated else item.receipt
            ops = receipting(log, workshop.bots, late.run, late.text) if late else []
            await log.record([heard], ops, [number])
            continue
        facts: list[Fact] = [Applied(input=item)]
        if isinstance(item, Decision):
            awaited = run and run.awaited and run.awaited.id == item.id
            facts = [*facts, RunMoved(run=run.id, state="running")] if run and awaited else []
        await log.record(facts, taken=[number])


async def take_steering(log: Log, workshop: Workshop, run: Run) -> None:
    if any(message.partial for message in steering(log, run).values()):
        await _gather(log)
    for number, message in steering(log, run).items():
        heard, notices = await _hear(log, workshop, message, run.id)
        await log.record([heard], notices, [number])


async def begin(log: Log, workshop: Workshop, number: int, *, read_files: bool = True) -> None:
    """Starts the run that the input with this number asks for."""
    item = log.lease.inbox[number]
    bot = workshop.bots.get(log.session.chat.bot)
    version = bot.version if bot else ""
    if isinstance(item, Decision):
        await _begin_proposal(log, workshop, number, item, version)
        return
    assert isinstance(item, Message)
    if item.partial:
        await _gather(log)
    parts, heard, ops = _parts(log, number), [], []
    for part in parts.values():
        fact, notices = await _hear(log, workshop, part, item.id, read_files=read_files)
        heard.append(fact)
        ops += notices
    started = RunStarted(
        run=item.id,
        person=item.person,
        role=heard[0].role,
        version=version,
        attended=item.attended,
        task=item.task,
        lineage=item.lineage,
        at=heard[0].at,
    )
    await log.record([started, *heard], ops, parts)


async def _begin_proposal(
    log: Log, workshop: Workshop, number: int, decision: Decision, version: str
) -> None:
    proposal, run = log.state.proposal(decision.id), derive_id(decision.id, "decided")
    assert proposal
    started = RunStarted(
        run=run,
        person=proposal.person,
        role=await role_of(log, workshop, proposal.person, proposal.lineage),
        version=version,
        lineage=proposal.lineage,
        approved=decision,
    )
    noted = Noted(run=run, text=f"The proposal to call {proposal.tool} is {decision.verdict}.")
    step = fixed_step(run, 0, FixedCall(proposal.tool, proposal.args))
    await log.record([started, noted, step], taken=[number])


async def _gather(log: Log) -> None:
    """Waits until the parts of an album or a split paste have stopped coming."""
    deadline, seen = time.monotonic() + 10 * _GATHER_SECONDS, 0
    while seen != (seen := max(log.lease.inbox)) and time.monotonic() < deadline:
        await asyncio.sleep(_GATHER_SECONDS)
        await log.lease.refresh()


def _parts(log: Log, first: int) -> dict[int, Message]:
    """A message and, for as long as each is marked partial, its sender's next."""
    parts: dict[int, Message] = {}
    for number, item in log.lease.inbox.items():
        if parts and isinstance(item, Cancel) and first in cancelled_by(log, number, item):
            break
        if isinstance(item, Message) and number >= first:
            if parts and item.person.id != parts[first].person.id:
                continue
            if parts and item.at - parts[max(parts)].at > 5 * _GATHER_SECONDS:
                break
            parts[number] = item
            if not item.partial:
                break
    return parts


async def _hear(
    log: Log, workshop: Workshop, message: Message, run: str, *, read_files: bool = True
) -> tuple[Heard, list[Op]]:
    bots, notices = workshop.bots, list[str]()
    if bot := bots.get(log.session.chat.bot):
        if message.attachments and read_files:
            message, notices = await read_attachments(message, bot, log.store)
        scrub = bot.secrets.scrub
        files = tuple(replace(a, text=a.text and scrub(a.text)) for a in message.attachments)
        message = replace(message, text=scrub(message.text), attachments=files)
    lineage = log.state.run.lineage if message.receipt and log.state.run else message.lineage
    role = await role_of(log, workshop, message.person, lineage)
    told = telling(log, bots, run, "notice", "\n".join(notices))
    return Heard(run=run, message=message, role=role), told
