"""What the runtime itself says about calls. It is made from the journal, never by a model."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from botyard.events import Approval, CallEnded, CallStatus

_RECEIPT_WORDS: dict[CallStatus, str] = {
    "done": "✓ {}: done",
    "failed": "✗ {}: failed",
    "denied": "✗ {}: denied",
    "expired": "✗ {}: not run, its request expired",
    "cancelled": "✗ {}: not run",
    "proposed": "… {}: waiting for approval",
    "unknown": "? {}: outcome unknown, check before trying again",
}


def exact_arguments(args: dict[str, Any]) -> str:
    """As JSON, with characters that could hide or reorder text spelled out."""
    text = json.dumps(args, indent=2, ensure_ascii=False)
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)


def approval_text(approval: Approval) -> str:
    person = approval.person
    name = "".join(filter(str.isprintable, person.name))[:64]
    expires = datetime.fromtimestamp(approval.expires, UTC)
    return (
        f"Approval needed: {approval.tool}\n"
        f"{exact_arguments(approval.args)}\n"
        f"{approval.reason}\n"
        f"For {person.id}{f' ({name})' if name else ''}. "
        f"Request {approval.id}, open until {expires:%Y-%m-%d %H:%M} UTC."
    )


def receipt_text(calls: Sequence[CallEnded], delegated: Sequence[str]) -> str:
    """Of the writes and proposals among `calls`, and of other receipts. Empty for none."""
    shown = (call for call in calls if call.write or call.proposal or call.status == "proposed")
    counts = Counter(_RECEIPT_WORDS[call.status].format(call.tool) for call in shown)
    lines = [line if count == 1 else f"{line} (×{count})" for line, count in counts.items()]
    lines += (line for receipt in delegated for line in receipt.splitlines()[1:])
    return "\n".join(["Receipt", *lines]) if lines else ""
