"""Hands a step's calls to the dispatcher: reads side by side, writes one at a time."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from botyard.agent import questions
from botyard.agent.inputs import holds_up_another_run
from botyard.agent.origin import FromBackground
from botyard.agent.outbound import request_ops
from botyard.agent.said import said_before
from botyard.agent.scripts import run_script, summed_up
from botyard.agent.step_context import StepContext, load_step
from botyard.facts import (
    Approval,
    ApprovalAsked,
    Call,
    CallEnded,
    Fact,
    Replied,
    RunMoved,
    UserMessageAdded,
)
from botyard.store.redis.approvals import Approvals
from botyard.store.redis.ops import Op
from botyard.tools.asking import Ask
from botyard.tools.consent import CallPolicy
from botyard.tools.dispatch import CallHistory, Dispatch, Record
from botyard.tools.repeats import ONCE_ONLY_READS
from botyard.tools.tool import RUN_CODE, CallContext, Result

_READS_AT_ONCE = 32
_IN_TURN = (*ONCE_ONLY_READS, RUN_CODE)
"""Such a read must see how the calls before it ended, to know whether it repeats one."""
_PROPOSED = (
    "Not run yet: it needs a person's approval, and stays as a proposal. If approved it runs "
    "later, and the user is told. The request has been shown, so do not repeat its details. "
    "Do not ask again, and do not say that it is done."
)


async def run_calls(step: StepContext, must_pause: Callable[[], bool]) -> None:
    """Runs the next write or script, or the reads that come before it."""
    first = step.run.open_calls[0]
    if step.run.script_of(first.id):  # It is finished before its script goes on.
        batch = [_dispatch(step, first)]
    elif first.name == RUN_CODE:
        script = partial(run_script, step, partial(_run_for_script, step), must_pause)
        batch = [_dispatch(step, first, script)]
    else:
        batch = _side_by_side(step)
    await _run_batch(step, batch)


def _side_by_side(step: StepContext) -> list[Dispatch]:
    """Returns the first open call and, if it only reads, the reads that follow it."""
    first, *later = step.run.open_calls[:_READS_AT_ONCE]
    batch = [_dispatch(step, first)]
    if not batch[0].write:
        plain = takewhile(lambda call: call.name not in _IN_TURN, later)
        batch += takewhile(lambda one: not one.write, (_dispatch(step, call) for call in plain))
    return batch


async def _run_for_script(step: StepContext, call: Call) -> None:
    """Looks the bot and the role up afresh, so that a change reaches a long script."""
    step = await load_step(step.writer, step.registry)
    await _run_batch(step, [_dispatch(step, call)])


async def _run_batch(step: StepContext, batch: Sequence[Dispatch]) -> None:
    if step.seconds_left <= 0:
        return await close_calls(step, "the run is out of time")
    policy, seconds = _call_policy(step), step.seconds_left
    hold = partial(questions.hold, step, asyncio.Lock()) if step.run.origin.attended else None
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(one.run(policy, seconds, hold)) for one in batch]
    for dispatch, task in zip(batch, tasks, strict=True):
        match task.result():
            case Approval() as approval:
                await questions.withdraw_stale(step)
                return await _request_approval(step, dispatch, approval)
            case Ask() as ask:
                await questions.pause(step, dispatch.id, ask)
                break
    return None


async def propose(step: StepContext) -> None:
    """Lets the run go on without the decision that it waited for. The call stays a proposal."""
    run, approval = step.run, step.run.awaited
    call = next(call for call in run.open_calls if approval and call.id == approval.id)
    outcome = _dispatch(step, call).outcome("proposed", _PROPOSED)
    await step.record([RunMoved(run=run.id, state="running"), outcome])


async def close_calls(step: StepContext, why: str) -> None:
    """Gives every open call its one result, and withdraws an open request or question."""
    run = step.run
    outcomes = [_dispatch(step, call).interrupted(why) for call in run.open_calls]
    withdrawn = [Approvals.withdraw_op(run.awaited.id)] if run.awaited else []
    closed, unasked = questions.withdrawal(run)
    if outcomes or closed:
        await _recorder(step)([*closed, *outcomes], [*withdrawn, *unasked])


async def _request_approval(step: StepContext, dispatch: Dispatch, approval: Approval) -> None:
    """Asks for a decision. The run waits if someone is there to give it, and nobody is behind."""
    run, proposed = step.run, dispatch.outcome("proposed", _PROPOSED)
    same = (approval.tool, approval.args, approval.person.id)
    if any((one.tool, one.args, one.person.id) == same for one in step.state.context.proposals):
        await step.record([proposed])
        return
    waits = RunMoved(run=run.id, state="waiting", waits_for="approval")
    is_patient = run.origin.attended or isinstance(run.origin, FromBackground)
    may_wait = is_patient and not holds_up_another_run(step.state, step.writer.inbox)
    script = run.script.call if run.script and may_wait else ""
    approval = replace(approval, delegation=run.origin.delegation, script=script)
    await step.record(
        [ApprovalAsked(run=run.id, approval=approval), waits if may_wait else proposed],
        request_ops(step.writer, step.registry.bots, approval, step.view.viewer.role),
    )


def _dispatch(
    step: StepContext, call: Call, run_script: Callable[[str], Awaitable[Result]] | None = None
) -> Dispatch:
    run, delegation = step.run, step.run.origin.delegation
    context = CallContext(
        call=call.id,
        run=run.id,
        bot=step.bot,
        session=step.session,
        person=run.start.person,
        role=step.view.viewer.role,
        view=step.view,
        store=step.store,
        home=step.registry.home,
        scheduled=run.origin.scheduled,
        untrusted=step.untrusted,
        delegation=replace(delegation, within=(*delegation.within, *_narrowings(step))),
        loaded=step.state.context.loaded,
        skills=step.state.context.skills,
        said_before=partial(said_before, step.state, run.start.person),
        fixed=isinstance(asked := run.steps[-1].fact, Replied) and not asked.model,
        script=script.call if (script := run.script_of(call.id)) else "",
        run_script=run_script,
    )
    history = run.histories.get(call.id, CallHistory())
    return Dispatch(call, history, context, step.registry.hooks, _recorder(step))


def _recorder(step: StepContext) -> Record:
    """Returns a way to record that has a script's result tell what its calls did."""
    earlier_ms = step.run.script.duration_ms if step.run.script else 0

    async def record(facts: Sequence[Fact], ops: Sequence[Op]) -> None:
        await step.record(summed_up(step.run.script, facts, earlier_ms), ops)

    return record


def _narrowings(step: StepContext) -> list[tuple[str, ...]]:
    skills = (step.view.skills.get(call.skill) for call in step.run.ended)
    return [skill.tools for skill in skills if skill and skill.narrows]


def _call_policy(step: StepContext) -> CallPolicy:
    run, last = step.run, step.run.steps[-1]
    results, by_model = last.results, isinstance(last.fact, Replied) and last.fact.model
    # A delegation's result has left the context, so "already done" would leave the model nothing.
    retried = [call for call in run.retried if not (call.delegated or run.asked_at[0])]
    scripted = run.script.ended if run.script else []
    since = min(run.asked_at[1], len(run.ended) - len(scripted))  # A script may ask a question.
    near = (*results.values(), *last.scripted)
    return CallPolicy(
        waived=step.state.context.waived,
        earlier=[*retried, *run.ended[since:]] if by_model else scripted,
        retried={call.tool for call in run.retried},
        unsure=[call for call in run.ended if call.status == "unknown"],
        narrowed_to=_narrowings(step),
        behind_proposal=any(call.status == "proposed" and call.write for call in near),
        step_bytes=lambda: sum(len(call.text) for call in results.values()),
        was_given=lambda address: _was_given(step, address.strip()),
        allowed=run.script.allowed if run.script else {},
    )


def _was_given(step: StepContext, address: str) -> bool:
    """Tells whether the whole address appears in something that the model did not write."""
    bare = re.sub(r"(?i)^https?://", "", address).rstrip("/")
    whole = re.compile(rf"(?<![\w.-]){re.escape(bare)}/?(?![\w/=&%-]|[.?#]\w)")
    skills = (step.view.skills.get(name) for name in step.state.context.skills)
    texts = [step.bot.instructions, *(skill.body for skill in skills if skill)]
    results: list[CallEnded] = []
    for entry in step.state.entries:
        message = entry.fact.message if isinstance(entry.fact, UserMessageAdded) else None
        # A model wrote both the request of a delegated run and its result.
        if message and not (message.delegation or message.receipt):
            texts += [message.text, message.quote, *(a.text or "" for a in message.attachments)]
        results += (*entry.scripted, *entry.results.values())
    for result in (*results, *(call for call in step.run.ended if call.script)):
        if bare in str(result.args):  # From here on it may be an echo.
            break
        if result.status == "done" and result.tool != RUN_CODE:  # A model wrote what that prints.
            texts.append(result.text)
    return any(whole.search(text) for text in texts)
