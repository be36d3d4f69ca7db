"""Takes a step's calls to the dispatcher: reads side by side, writes one at a time."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from botyard.agent.scene import Scene, Workshop
from botyard.agent.telling import requesting
from botyard.events import Approval, ApprovalAsked, Call, Fact, Heard, RunMoved
from botyard.inputs import Decision, Message
from botyard.store.approvals import Approvals
from botyard.tools.consent import Circumstances
from botyard.tools.dispatch import Dispatch, History
from botyard.tools.tool import CallContext

_READS_AT_ONCE = 32
_PROPOSED = (
    "Not run yet: it needs a person's approval, and stays as a proposal. If approved it runs "
    "later, and the user is told. Do not ask again, and do not say that it is done."
)


async def advance_calls(scene: Scene, workshop: Workshop) -> None:
    """Runs the next write, or the reads that come before it."""
    run = scene.run
    dispatches = (_dispatch(scene, workshop, call) for call in run.open_calls[:_READS_AT_ONCE])
    batch = [next(dispatches)]
    if not batch[0].write:
        batch += takewhile(lambda dispatch: not dispatch.write, dispatches)
    if scene.seconds_left <= 0:
        return await close_calls(scene, workshop, "the run is out of time")
    circumstances = _circumstances(scene)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(one.run(circumstances, scene.seconds_left)) for one in batch]
    for dispatch, task in zip(batch, tasks, strict=True):
        if approval := task.result():
            return await _ask(scene, workshop, dispatch, approval)
    return None


async def propose(scene: Scene, workshop: Workshop) -> None:
    """The run goes on without the decision that it waited for."""
    run, approval = scene.run, scene.run.awaited
    call = next(call for call in run.open_calls if approval and call.id == approval.id)
    outcome = _dispatch(scene, workshop, call).outcome("proposed", _PROPOSED)
    await scene.log.record([RunMoved(run=run.id, state="running"), outcome])


async def close_calls(scene: Scene, workshop: Workshop, why: str) -> None:
    """Gives every open call its one result, and withdraws a request that nobody has decided."""
    run = scene.run
    outcomes = [_dispatch(scene, workshop, call).interrupted(why) for call in run.open_calls]
    withdrawn = [Approvals.deciding(Decision(run.awaited.id, "expired"))] if run.awaited else []
    if outcomes:
        await scene.log.record(outcomes, withdrawn)


async def _ask(scene: Scene, workshop: Workshop, dispatch: Dispatch, approval: Approval) -> None:
    log, run = scene.log, scene.run

    def essence(one: Approval) -> object:
        return one.tool, one.args, one.person.id

    proposed = dispatch.outcome("proposed", _PROPOSED)
    if any(essence(open_one) == essence(approval) for open_one in log.state.standing.proposals):
        return await log.record([proposed])
    approval = replace(approval, lineage=replace(run.lineage, scheduled=run.scheduled))
    facts: Sequence[Fact] = [
        ApprovalAsked(run=run.id, approval=approval),
        RunMoved(run=run.id, state="waiting")
        if run.start.attended and not run.scheduled
        else proposed,
    ]
    role = scene.view.viewer.role
    return await log.record(
        facts, requesting(log, workshop.bots, approval, role, scheduled=run.scheduled)
    )


def _dispatch(scene: Scene, workshop: Workshop, call: Call) -> Dispatch:
    log, run = scene.log, scene.run
    context = CallContext(
        call=call.id,
        run=run.id,
        bot=scene.bot,
        session=log.session,
        person=run.start.person,
        role=scene.view.viewer.role,
        view=scene.view,
        store=log.store,
        home=workshop.home,
        scheduled=run.scheduled,
        untrusted=scene.untrusted,
        lineage=replace(run.lineage, within=(*run.lineage.within, *_narrowings(scene))),
        loaded=log.state.standing.loaded,
    )
    return Dispatch(
        call, run.histories.get(call.id, History()), context, workshop.hooks, log.record
    )


def _narrowings(scene: Scene) -> list[tuple[str, ...]]:
    skills = (scene.view.skills.get(call.skill) for call in scene.run.ended)
    return [skill.tools for skill in skills if skill and skill.narrows]


def _circumstances(scene: Scene) -> Circumstances:
    results = scene.run.steps[-1].results
    return Circumstances(
        waived=scene.log.state.standing.waived,
        unsure={call.tool for call in scene.run.ended if call.status == "unknown"},
        narrowed_to=_narrowings(scene),
        behind_proposal=any(call.status == "proposed" and call.write for call in results.values()),
        step_bytes=lambda: sum(len(call.text) for call in results.values()),
        was_given=lambda address: _was_given(scene, address.strip()),
    )


def _was_given(scene: Scene, address: str) -> bool:
    """Whether the whole address stands in something that the model did not write."""
    bare = re.sub(r"(?i)^https?://", "", address).rstrip("/")
    whole = re.compile(rf"(?<![\w.-]){re.escape(bare)}/?(?![\w/=&%-]|[.?#]\w)")
    skills = (scene.view.skills.get(name) for name in scene.log.state.standing.skills)
    texts = [scene.bot.instructions, *(skill.body for skill in skills if skill)]
    written = ""
    for entry in scene.log.state.entries:
        if isinstance(entry.fact, Heard) and not _is_models(message := entry.fact.message):
            texts += [message.text, message.quote, *(a.text or "" for a in message.attachments)]
        for result in entry.results.values():
            written += str(result.args)
            if result.status == "done" and bare not in written:  # else it may be an echo
                texts.append(result.text)
    return any(whole.search(text) for text in texts)


def _is_models(message: Message) -> bool:
    """A delegated task, or its result."""
    return message.lineage is not None or message.receipt is not None
