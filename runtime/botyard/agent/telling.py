"""The outbox entries that go with what a run records."""

import time
from collections.abc import Mapping, Sequence

from botyard.agent.log import Log
from botyard.agent.wording import approval_text
from botyard.bots.bot import Bot
from botyard.chat import Attachment, Button, Chat, Outgoing, OutgoingKind, derive_id
from botyard.events import Approval, Heard
from botyard.store.connection import Op
from botyard.store.post import posting
from botyard.tools.policy import may_approve

_PRESENT_SECONDS = 600
"""Someone who spoke in a chat this recently is taken to be there."""


def telling(
    log: Log,
    bots: Mapping[str, Bot],
    run: str,
    kind: OutgoingKind,
    text: str,
    *,
    buttons: Sequence[Button] = (),
    files: Sequence[Attachment] = (),
    to: Sequence[Chat] | None = None,
) -> list[Op]:
    """Posts to the session's chat, or `to` others. A chat without an outbox follows the journal."""
    return [
        posting(
            Outgoing(
                derive_id(log.session.id, log.lease.length, kind, text, chat.key),
                chat,
                text,
                kind,
                run,
                tuple(buttons),
                tuple(files),
            )
        )
        for chat in ([log.session.chat] if to is None else to)
        if (text or files or kind == "ended")
        and chat.bot in bots
        and bots[chat.bot].has_outbox(chat)
    ]


def receipting(
    log: Log, bots: Mapping[str, Bot], run: str, text: str, to: Sequence[Chat] | None = None
) -> list[Op]:
    details = [Button("Details", f"details:{run}")]
    return telling(log, bots, run, "receipt", text, buttons=details, to=to)


def requesting(
    log: Log, bots: Mapping[str, Bot], approval: Approval, role: str, *, scheduled: bool
) -> list[Op]:
    """Asks where the run began, and asks the admins too unless someone there can decide."""
    bot, here = bots[approval.bot], log.session.chat
    heard = (entry.fact for entry in log.state.entries if isinstance(entry.fact, Heard))
    lately = time.time() - _PRESENT_SECONDS
    present = {role, *(fact.role for fact in heard if fact.message.at > lately)}
    chats = {} if scheduled else {here.key: here}
    if (
        scheduled
        or here.bot != bot.name
        or not any(may_approve(bot, r, approval.tool) for r in present)
    ):
        chats = {chat.key: chat for chat in bot.admin_chats} | chats
    buttons = [Button("Approve", f"approve:{approval.id}"), Button("Deny", f"deny:{approval.id}")]
    if approval.waivable:
        buttons.append(Button("Allow for this session", f"allow:{approval.id}"))
    text = approval_text(approval)
    return telling(log, bots, approval.run, "approval", text, buttons=buttons, to=[*chats.values()])
