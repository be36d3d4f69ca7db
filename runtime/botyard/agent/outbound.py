"""What a run sends to chats: replies, notices, receipts and approval requests.

Receipts and requests are worded here from the journal, and never by a model.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from botyard import clock
from botyard.agent.origin import FromBackground
from botyard.agent.run_state import Run
from botyard.agent.writer import SessionWriter
from botyard.bots.bot import Bot
from botyard.facts import Approval, CallEnded, CallStatus, UserMessageAdded
from botyard.messages import (
    DELEGATION_CHANNEL,
    Attachment,
    Background,
    BotMessageAdded,
    Button,
    Chat,
    Outgoing,
    OutgoingKind,
    derive_id,
)
from botyard.store.redis.inbox import Inbox
from botyard.store.redis.ops import Op
from botyard.store.redis.outbox import post_op
from botyard.tools.arguments import was_malformed
from botyard.tools.builtin.handover import HAND_OVER
from botyard.tools.policy import may_approve

_ROUTINE = ("remember", HAND_OVER)
_PRESENT_SECONDS = 600
"""Someone who spoke in a chat this recently counts as being there."""


def post_ops(
    writer: SessionWriter,
    bots: Mapping[str, Bot],
    run: str,
    kind: OutgoingKind,
    text: str,
    *,
    buttons: Sequence[Button] = (),
    files: Sequence[Attachment] = (),
    to: Sequence[Chat] | None = None,
) -> list[Op]:
    """Returns the ops that post to the session's chat, or `to` others.

    A chat without an outbox gets none, because it follows the journal.
    """
    return [
        post_op(
            Outgoing(
                derive_id(writer.session.id, writer.lease.length, kind, text, chat.key),
                chat,
                text,
                kind,
                run,
                tuple(buttons),
                tuple(files),
            )
        )
        for chat in ([writer.session.chat] if to is None else to)
        if (text or files or kind == "ended") and _may_have_outbox(bots.get(chat.bot), chat)
    ]


def _may_have_outbox(bot: Bot | None, chat: Chat) -> bool:
    """With the bot or its channel gone, it says yes: gateway/orphans.py sees to what is posted."""
    if bot and chat.channel in bot.channels:
        return bot.has_outbox(chat)
    return chat.channel != DELEGATION_CHANNEL


def receipt_ops(
    writer: SessionWriter,
    bots: Mapping[str, Bot],
    run: str,
    text: str,
    to: Sequence[Chat] | None = None,
) -> list[Op]:
    details = [Button("Details", f"details:{run}")]
    return post_ops(writer, bots, run, "receipt", text, buttons=details, to=to)


def history_op(work: Background, told: BotMessageAdded, cause: str) -> Op:
    """Adds words of background work to the history of the chat where it began, once a `cause`."""
    return Inbox.accept_op(work.chat, told, session=work.session, key=derive_id(work.id, cause))


def request_ops(
    writer: SessionWriter, bots: Mapping[str, Bot], approval: Approval, role: str
) -> list[Op]:
    """Asks in the run's own chat, and asks the admins too unless someone there can decide.

    Background work asks in the chat where it began. A channel that is not trusted decides nothing,
    so a run there asks only the admins.
    """
    bot, origin = bots.get(approval.bot), writer.run.origin
    work = origin.work if isinstance(origin, FromBackground) else None
    here = work.chat if work else writer.session.chat
    added = (e.fact for e in writer.state.entries if isinstance(e.fact, UserMessageAdded))
    lately = clock.now() - _PRESENT_SECONDS
    present = {role, *(fact.role for fact in added if fact.message.at > lately)}
    chats = {here.key: here} if origin.in_chat or (work and _may_have_outbox(bot, here)) else {}
    if bot and not bot.trusts(here.channel):
        chats = {}
    if bot and not (chats and any(may_approve(bot, one, approval.tool) for one in present)):
        chats = {chat.key: chat for chat in bot.admin_chats} | chats
    buttons = [Button("Approve", f"approve:{approval.id}"), Button("Deny", f"deny:{approval.id}")]
    if approval.waivable:
        buttons.append(Button("Allow for this session", f"allow:{approval.id}"))
    if approval.script:
        buttons += (Button(f"Approve {n}", f"approve:{approval.id}:{n}") for n in (10, 100))
    text = approval_text(approval, bot.settings.timezone if bot else "UTC")
    ops = post_ops(
        writer, bots, approval.run, "approval", text, buttons=buttons, to=[*chats.values()]
    )
    if work and not _may_have_outbox(bot, here):  # That chat shows only its own journal.
        text += f"\nDecide it in the console, or with: botyard approvals approve {approval.id}"
        name, untrusted = BotMessageAdded.id_of_report(work.id), writer.state.context.untrusted
        ops.append(history_op(work, BotMessageAdded(name, text, untrusted), approval.id))
    return ops


_RECEIPT_WORDS: dict[CallStatus, str] = {
    "done": "✓ {}: done",
    "failed": "✗ {}: failed",
    "denied": "✗ {}: denied",
    "expired": "✗ {}: not run, its request expired",
    "cancelled": "✗ {}: not run",
    "proposed": "… {}: waiting for approval",
    "unknown": "? {}: outcome unknown, check before trying again",
}
_SCRIPT_WAITS = (
    "A script waits for this, and may call the tool again with other arguments. "
    "To approve a number of its calls, this one included, send /approve {} NUMBER\n"
)
_REPEAT = "↻ {}: a repeat was not run"


def exact_arguments(args: dict[str, Any]) -> str:
    """Returns the arguments as JSON, escaping characters that could hide or reorder text."""
    text = json.dumps(args, indent=2, ensure_ascii=False)
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)


def approval_text(approval: Approval, zone: str) -> str:
    person = approval.person
    name = "".join(filter(str.isprintable, person.name))[:64]
    work = approval.delegation and approval.delegation.background
    until = min(approval.expires, work.deadline) if work else approval.expires
    expires = datetime.fromtimestamp(until, ZoneInfo(zone))
    source = f"Background work {work.short_id} asks for it. " if work else ""
    return (
        f"Approval needed: {approval.tool}\n"
        f"{exact_arguments(approval.args)}\n"
        f"{source}{approval.reason}\n"
        f"{_SCRIPT_WAITS.format(approval.id) if approval.script else ''}"
        f"For {person.id}{f' ({name})' if name else ''}. "
        f"Request {approval.id}, open until {expires:%Y-%m-%d %H:%M} {zone}."
    )


def receipt_text(run: Run) -> str:
    """Lists the writes and proposals of a run and of the work that it delegated, if any.

    A saved note, a hand-over and a write that has told the chat itself get no receipt of their own.
    """
    calls, delegated = run.ended, [one.receipt.text for one in run.results if one.receipt]
    if not (calls or delegated):
        return ""
    mended = _mended(run)
    tried = (call for call in calls if not (call.repeat or call.call in mended))
    listed = [call for call in tried if call.write or call.proposal or call.status == "proposed"]
    if not any(delegated) and all(map(_goes_without_saying, listed)):
        return ""
    counts = Counter(_RECEIPT_WORDS[call.status].format(call.tool) for call in listed)
    tools = {call.tool for call in listed}
    counts.update(_REPEAT.format(call.tool) for call in calls if call.repeat and call.tool in tools)
    lines = [line if count == 1 else f"{line} (×{count})" for line, count in counts.items()]
    lines += (line for receipt in delegated for line in receipt.splitlines()[1:])
    return "\n".join(["Receipt", *lines])


def _mended(run: Run) -> set[str]:
    """Returns the ids of the malformed writes that the model went on to make rightly.

    A call of the same tool in a later step is the next try of one such write. A call of the same
    step is not, since the model had not yet been told of the fault.
    """
    mended: set[str] = set()
    unmended: defaultdict[str, list[list[str]]] = defaultdict(list)  # Each write has its tries.
    for step in run.steps:
        still_wrong = []
        for call in (*step.scripted, *step.results.values()):
            tries = unmended[call.tool].pop() if unmended[call.tool] else []
            if was_malformed(call) and not call.approver:
                still_wrong.append((call.tool, [*tries, call.call]))
            else:
                mended.update(tries)
        for tool, tries in still_wrong:
            unmended[tool].append(tries)
    return mended


def _goes_without_saying(call: CallEnded) -> bool:
    return call.status == "done" and not call.approver and (call.shown or call.tool in _ROUTINE)
