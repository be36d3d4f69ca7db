"""The API's operations on runs. Their docstrings are the OpenAPI summaries."""

from starlette.exceptions import HTTPException

from botyard.agent.cost import cost_of
from botyard.agent.inputs import may_cancel
from botyard.events import ApprovalAsked, CallEnded, Replied, RunEnded
from botyard.inputs import Cancel, Message
from botyard.redaction import mask, mask_args
from botyard.store.journal import RunRecord
from botyard.store.sessions import Session
from botyard_channels.web.api import shapes
from botyard_channels.web.api.caller import Caller
from botyard_channels.web.following import wait_until


async def get_run(caller: Caller, _: shapes.Nothing, run: str) -> shapes.Run:
    """See a run, by its id or that of a message that it took."""
    store = caller.store
    # The inbox is read before the journal, so a message that moves meanwhile is found in one.
    went_to = await store.inbox.session_of(run) or ""
    waiting = await store.inbox.waiting(went_to) if went_to else {}
    record = await store.journal.run(run)
    session = await caller.session(record.session if record else went_to, missing="run")
    if record:
        return await _shown(caller, session, record)
    for number, item in waiting.items():
        if isinstance(item, Message) and item.id == run and item.mode != "inject":
            # The journal learns of a cancel only when the message's turn comes.
            cancels = (c for n, c in waiting.items() if n > number and isinstance(c, Cancel))
            if any(may_cancel(cancel, run, item.person) for cancel in cancels):
                return shapes.Run(id=run, session=session.id, state="cancelled", reason="cancelled")
            return shapes.Run(id=run, session=session.id, state="queued")
    raise HTTPException(404, "That input began no run.")


async def wait_for_run(caller: Caller, patience: shapes.Patience, run: str) -> shapes.Run:
    """Wait until a run has ended or needs an approval. After the timeout it may be at work."""

    async def at_rest(_: Session) -> bool:
        return not _at_work(await get_run(caller, shapes.Nothing(), run))

    found = await get_run(caller, shapes.Nothing(), run)
    if not _at_work(found):
        return found
    await wait_until(caller.store, found.session, patience.timeout, at_rest)
    return await get_run(caller, shapes.Nothing(), run)


def _at_work(run: shapes.Run) -> bool:
    """A run that waits with no open request goes on by itself."""
    return run.state in ("queued", "running") or (run.state == "waiting" and not run.approvals)


async def _shown(caller: Caller, session: Session, record: RunRecord) -> shapes.Run:
    facts = record.facts
    end = next((f for f in facts if isinstance(f, RunEnded)), RunEnded(state=record.state))
    answers = [fact.text for fact in facts if isinstance(fact, Replied) and fact.final]
    said = {
        "answer": end.answer or "\n\n".join(answers),
        "notice": end.notice,
        "receipt": end.receipt,
    }
    if not caller.owns(session):
        said = {name: mask(text) for name, text in said.items()}
    asked = {fact.approval.id for fact in facts if isinstance(fact, ApprovalAsked)}
    pending = await caller.store.approvals.pending() if asked else []
    cost = cost_of(facts)
    return shapes.Run(
        id=record.id,
        session=session.id,
        state=record.state,
        reason=end.reason,
        calls=[
            shapes.Call(id=f.call, tool=mask(f.tool), args=mask_args(f.args), status=f.status)
            for f in facts
            if isinstance(f, CallEnded)
        ],
        approvals=[approval.id for approval in pending if approval.id in asked],
        tokens=cost.tokens,
        usd=cost.usd,
        **said,
    )
