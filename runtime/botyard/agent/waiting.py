"""A run that nobody watches waits out a model's outage or a server's start, holding no worker.

An alarm wakes it to try again. It stays `waiting` until a try succeeds, so the tries of a long
outage add nothing to its journal.
"""

import random
from collections.abc import Iterable
from typing import Literal

from botyard import clock
from botyard.agent.inputs import alarms
from botyard.agent.outbound import post_ops
from botyard.agent.step_context import StepContext
from botyard.facts import RunMoved, RunStarted
from botyard.store.redis.alarms import Alarms
from botyard.store.redis.ops import Op, once_op
from botyard.tools.builtin.discovery import starting
from botyard.tools.spelling import function_name, is_of_server
from botyard.tools.tool import DISCOVER, RUN_CODE

Reason = Literal["model", "server"]
_PAUSE: dict[Reason, float] = {"model": 10, "server": 2}
"""The longest usual pause between two tries. A short wait has shorter ones."""


async def wait_for(
    step: StepContext, reason: Reason, why: str, *, not_before: float = 0, ops: Iterable[Op] = ()
) -> bool:
    """Has the run try again later, in `not_before` seconds at the soonest.

    Returns False if it may not: someone is watching it, or `limits.outage` would be over by then.
    """
    run, writer = step.run, step.writer
    waited = clock.now() - run.waiting_since if run.waits_for else 0
    if waited + not_before >= step.limits.outage:
        return False
    pause = not_before or min(max(1, waited / 4), _PAUSE[reason]) * random.uniform(0.5, 1)
    alarm = Alarms.set_op(step.session.id, min(pause, step.limits.outage - waited))
    if run.waits_for:
        await step.record([], [alarm], alarms(writer.inbox))
        return True
    if (told := await _delay_ops(step, why)) is None:
        return False
    waits = RunMoved(run=run.id, state="waiting", waits_for=reason)
    await step.record([waits], [alarm, *told, *ops])
    return True


async def resume(step: StepContext) -> None:
    """Ends the run's wait, if it has one."""
    if step.run.waits_for:
        moved = RunMoved(run=step.run.id, state="running")
        await step.record([moved], taken=alarms(step.writer.inbox))


async def wait_for_servers(step: StepContext, *, needs_all: bool) -> bool:
    """Returns whether the run waits, because a server that its next move needs is starting."""
    run, called = step.run, [call.name for call in step.run.open_calls]
    if needs_all or DISCOVER in called:
        needed = starting(step.view)
    else:
        code = " ".join(call.arguments for call in run.open_calls if call.name == RUN_CODE)
        needed = [
            server
            for server in starting(step.view)
            if any(is_of_server(name, server) for name in called)
            or f"{function_name(server)}__" in code
        ]
    why = f"the tools of {', '.join(needed)} are still starting"
    if needed and await wait_for(step, "server", why):
        return True
    if run.waits_for == "server":
        await resume(step)
    return False


async def _delay_ops(step: StepContext, why: str) -> list[Op] | None:
    """Returns the ops that tell the person of the delay, once. None means that someone watches.

    Delegated work is judged by the run that began it, and speaks in that run's chat.
    """
    start, chat, delegation = step.run.start, step.session.chat, step.run.origin.delegation
    if delegation.background:  # Nobody expects its result at once.
        return [] if step.loaded_bot.can_wait else None
    if delegation.sessions:
        first = await step.store.journal.run(delegation.budget)
        session = await step.store.sessions.get(delegation.sessions[0])
        if not (first and session and isinstance(first.facts[0], RunStarted)):
            return None
        start, chat = first.facts[0], session.chat
    if not step.loaded_bot.can_wait or (start.plan and start.attended):
        return None
    if delegation.scheduled:
        return []
    text = f"Your answer is delayed: {why}. It will come by itself, and /stop drops the request."
    notice = post_ops(step.writer, step.registry.bots, start.run, "notice", text, to=[chat])
    return [once_op(f"delayed:{start.run}", notice)] if notice else None
