"""How a run ends: one write holds its last facts, its answer, its notice and its receipt."""

from collections.abc import Iterable
from typing import assert_never

from botyard.agent import background
from botyard.agent.earlier_words import earlier_words
from botyard.agent.moves import EndRun
from botyard.agent.origin import (
    FromBackground,
    FromChat,
    FromDelegation,
    FromProposal,
    FromSchedule,
    Origin,
)
from botyard.agent.outbound import post_ops, receipt_ops, receipt_text
from botyard.agent.state import result_id
from botyard.agent.step_context import StepContext
from botyard.facts import Replied, RunEnded
from botyard.messages import Button, Cancel, Message, Receipt, derive_id
from botyard.store.redis.inbox import Inbox
from botyard.store.redis.ops import Op
from botyard.tools.builtin.handover import HAND_OVER


async def end_run(
    step: StepContext, end: EndRun, reply: Replied | None = None, ops: Iterable[Op] = ()
) -> None:
    """Ends the run, after the model's last `reply` if any, and cancels what it delegated."""
    run = step.run
    ended = RunEnded(
        run=run.id,
        state=end.state,
        reason=end.reason,
        answer=end.answer,
        notice=step.bot.secrets.scrub(end.notice),
        receipt=receipt_text(run),
        untrusted=step.untrusted,
    )
    cancels = [
        Inbox.put_op(child, Cancel(derive_id(run.id, child, "cancel"), run.start.person))
        for child in run.delegated.values()
    ]
    replies = [reply] if reply else []
    is_cut_short = end.state in ("stopped", "failed") and run.state == "running"
    if is_cut_short and not (reply and reply.final) and (earlier := earlier_words(run, "")):
        replies.append(Replied(run=run.id, earlier=earlier, final=True))
    output = _output_ops(step, run.origin, replies[-1].answer if replies else end.answer, ended)
    await step.record([*replies, ended], [*ops, *cancels, *output])


def _output_ops(step: StepContext, origin: Origin, text: str, ended: RunEnded) -> list[Op]:
    writer, bots, run, files = step.writer, step.registry.bots, ended.run, step.run.unsent_files
    match origin:
        case FromChat():
            return [
                *post_ops(writer, bots, run, "reply", text, buttons=_thumbs(step), files=files),
                *post_ops(writer, bots, run, "notice", ended.notice),
                *receipt_ops(writer, bots, run, ended.receipt),
            ]
        case FromSchedule():
            return post_ops(writer, bots, run, "ended", text, files=files)
        case FromDelegation():
            head = f"[runtime] The work delegated to {step.bot.name} has ended: {ended.state}."
            result = Message(
                result_id(run),
                step.run.start.person,
                "\n\n".join(filter(None, [head, text, ended.notice, ended.receipt])),
                mode="inject",  # It wakes the run that waits for it, and never begins one.
                attachments=tuple(files),
                untrusted=ended.untrusted,
                receipt=Receipt(run, ended.receipt),
            )
            return [Inbox.put_op(origin.delegation.sessions[-1], result)]
        case FromBackground():
            return background.result_ops(step, origin.work, text, ended)
        case FromProposal():
            # Where nobody was present the admins decided, so they are shown the outcome.
            admins = [] if origin.in_chat else step.view.root_bot.admin_chats
            receipts = receipt_ops(writer, bots, run, ended.receipt, admins)
            if origin.decision.verdict == "withdrawn":
                return receipts  # A result would put what was undone before a model again.
            return [*_output_ops(step, origin.source, text, ended), *receipts]
        case _:
            assert_never(origin)


def _thumbs(step: StepContext) -> list[Button]:
    """Returns the buttons that rate an answer at a desk. Calling in the staff is no answer."""
    run = step.run
    handed_over = any(call.tool == HAND_OVER and call.status == "done" for call in run.ended)
    if handed_over or not step.session.chat.at_desk:
        return []
    return [Button("👍", f"rate:up:{run.id}"), Button("👎", f"rate:down:{run.id}")]
