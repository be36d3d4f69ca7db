"""The API's operations on approval requests. Their docstrings are the OpenAPI summaries."""

from datetime import UTC, datetime

from starlette.exceptions import HTTPException

from botyard.events import Approval
from botyard.inputs import Decision
from botyard.redaction import mask, mask_args
from botyard.tools.policy import may_approve
from botyard_channels.web.api import shapes
from botyard_channels.web.api.caller import Caller


async def list_approvals(caller: Caller, _: shapes.Nothing) -> shapes.Approvals:
    """List the open requests and proposals that the key may decide, or that its runs made."""
    roles, listed = await caller.roles(), []
    for approval in await caller.store.approvals.pending():
        may_decide = _may_decide(caller, approval, roles.get(approval.bot))
        if may_decide or approval.person.id == caller.key.person.id:
            listed.append(_shown(approval, may_decide))
    return shapes.Approvals(approvals=listed)


async def decide_approval(caller: Caller, choice: shapes.Choice, approval: str) -> shapes.Decided:
    """Decide a request. Only the first decision counts; any later one gets 409."""
    found = await caller.store.approvals.get(approval)
    role = await caller.role(found.bot) if found else None
    if found is None or role is None:
        raise HTTPException(404, "This key reaches no such request.")
    if not _may_decide(caller, found, role):
        raise HTTPException(403, f'The role "{role}" may not decide this request.')
    allow = choice.decision == "allow"
    if allow and not (role == "admin" and found.waivable):
        raise HTTPException(403, "Only an admin can allow a tool, and only in a waivable request.")
    decision = Decision(
        found.id, "denied" if choice.decision == "deny" else "approved", caller.key.person, allow
    )
    verdict, first = await caller.store.approvals.decide(decision)
    if verdict == "expired":
        raise HTTPException(409, "This request has expired. Nothing was run.")
    if not first:
        raise HTTPException(409, f"This request was already {verdict}.")
    return shapes.Decided(id=found.id, verdict=verdict)


def _may_decide(caller: Caller, approval: Approval, role: str | None) -> bool:
    bot = caller.project.bots.get(approval.bot)
    return bot is not None and may_approve(bot, role, approval.tool)


def _shown(approval: Approval, may_decide: bool) -> shapes.Approval:
    return shapes.Approval(
        id=approval.id,
        bot=approval.bot,
        session=approval.session,
        run=approval.run,
        person=approval.person.id,
        tool=approval.tool,
        args=approval.args if may_decide else mask_args(approval.args),
        reason=mask(approval.reason),
        expires=datetime.fromtimestamp(approval.expires, UTC),
        waivable=approval.waivable,
        may_decide=may_decide,
    )
