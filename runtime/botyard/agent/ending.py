"""How a run ends: one write holds its last facts, its answer, its notice and its receipt."""

from collections.abc import Iterable, Sequence

from botyard.agent.scene import Scene, Workshop
from botyard.agent.state import Run, result_id
from botyard.agent.telling import receipting, telling
from botyard.agent.wording import receipt_text
from botyard.chat import Attachment, RunState, derive_id
from botyard.events import Fact, Replied, RunEnded
from botyard.inputs import Cancel, Message, Receipt
from botyard.store.connection import Op
from botyard.store.inbox import Inbox


async def end_run(
    scene: Scene,
    workshop: Workshop,
    state: RunState,
    reason: str = "",
    *,
    notice: str = "",
    answer: str = "",
    reply: Replied | None = None,
    ops: Iterable[Op] = (),
    taken: Iterable[int] = (),
) -> None:
    """`reply` is the model's last step; `answer` stands in for one where there was no model."""
    log, run, bots = scene.log, scene.run, workshop.bots
    ended = RunEnded(
        run=run.id,
        state=state,
        reason=reason,
        answer=answer,
        notice=scene.bot.secrets.scrub(notice),
        receipt=receipt_text(run.ended, run.receipts),
        untrusted=scene.untrusted,
    )
    text, files = reply.text if reply else answer, unsent_files(run)
    posts = [Inbox.putting(child, _cancel(run, child)) for child in run.delegated.values()]
    if run.lineage.sessions:
        posts.append(Inbox.putting(run.lineage.sessions[-1], _result(scene, text, ended)))
        posts += _receipt_to_admins(scene, workshop, ended)
    elif run.scheduled:
        posts += telling(log, bots, run.id, "ended", text, files=files)
        posts += _receipt_to_admins(scene, workshop, ended)
    else:
        posts += telling(log, bots, run.id, "reply", text, files=files)
        posts += telling(log, bots, run.id, "notice", ended.notice)
        posts += receipting(log, bots, run.id, ended.receipt)
    facts: Sequence[Fact] = [reply, ended] if reply else [ended]
    await log.record(facts, [*ops, *posts], taken)


def unsent_files(run: Run) -> list[Attachment]:
    """What tools have produced since the run last answered."""
    files: list[Attachment] = []
    for step in run.steps:
        if isinstance(step.fact, Replied) and step.fact.final and not run.scheduled:
            files.clear()
        files += (file for result in step.results.values() for file in result.files)
    return files


def _cancel(run: Run, child: str) -> Cancel:
    return Cancel(derive_id(run.id, child, "cancel"), run.start.person)


def _result(scene: Scene, text: str, ended: RunEnded) -> Message:
    run = scene.run
    head = f"[runtime] The work delegated to {scene.bot.name} has ended: {ended.state}."
    return Message(
        result_id(run.id),
        run.start.person,
        "\n\n".join(filter(None, [head, text, ended.notice, ended.receipt])),
        mode="inject",  # it wakes the run that waits for it, and never begins one
        attachments=tuple(unsent_files(run)),
        untrusted=ended.untrusted,
        receipt=Receipt(run.id, ended.receipt),
    )


def _receipt_to_admins(scene: Scene, workshop: Workshop, ended: RunEnded) -> list[Op]:
    """A proposal from where nobody is present was decided by the admins: they see its outcome."""
    admins = scene.payer.admin_chats if scene.run.start.approved else []
    return receipting(scene.log, workshop.bots, ended.run, ended.receipt, admins)
