"""Runs and calls as operators read them: made from the journal, with personal data masked."""

import json
from datetime import UTC, datetime
from typing import Any

from botyard.agent.cost import cost_of
from botyard.events import (
    Applied,
    ApprovalAsked,
    CallEnded,
    Compacted,
    Fact,
    Heard,
    Noted,
    Replied,
    RunEnded,
    RunMoved,
    RunStarted,
)
from botyard.inputs import Decision, Grant
from botyard.redaction import mask, mask_args
from botyard.store.journal import RunRecord
from botyard.store.sessions import Session
from botyard.text import one_line

Row = dict[str, Any]


def audit_line(session: Session, fact: CallEnded) -> Row:
    return {
        "time": _time(fact),
        "bot": session.chat.bot,
        "session": session.id,
        "run": fact.run,
        "call": fact.call,
        "user": fact.user,
        **_call(fact),
        "policy_version": fact.policy_version,
    }


def trace_lines(record: RunRecord) -> list[Row]:
    """One row for each thing that happened. Each has `time`, `run`, `session` and `type`."""
    head = {"run": record.id, "session": record.session}
    rows = ((fact, fact_row(fact)) for fact in record.facts)
    return [{"time": _time(fact), **head, **row} for fact, row in rows if row]


def fact_row(fact: Fact) -> Row | None:
    match fact:
        case RunStarted():
            return {
                "type": "start",
                "user": fact.person.id,
                "role": fact.role,
                "version": fact.version,
            }
        case Heard(message=message):
            files = [mask(file.name) for file in message.attachments]
            return {
                "type": "message",
                "user": message.person.id,
                "text": mask(message.text),
                "files": files,
            }
        case Replied() if fact.model:
            calls = [mask(call.name) for call in fact.calls]
            return {
                "type": "step",
                "text": mask(fact.text),
                "calls": calls,
                **_cost(fact),
                "duration_ms": fact.duration_ms,
            }
        case CallEnded():
            return {"type": "call", **_call(fact), "text": mask(fact.text)}
        case ApprovalAsked(approval=approval):
            asked = {"id": approval.id, "tool": approval.tool, "args": mask_args(approval.args)}
            return {"type": "approval", **asked, "text": mask(approval.reason)}
        case Applied(input=Decision() as decision):
            by = decision.by.id if decision.by else None
            return {"type": "decision", "id": decision.id, "verdict": decision.verdict, "user": by}
        case Applied(input=Grant() as grant):
            return {
                "type": "grant" if grant.granted else "revoke",
                "user": grant.to,
                "tool": grant.tool,
            }
        case Noted():
            return {"type": "note", "text": mask(fact.text)}
        case Compacted():
            return {"type": "summary", "text": mask(fact.summary), **_cost(fact)}
        case RunMoved():
            return {"type": "state", "state": fact.state}
        case RunEnded():
            text = mask(fact.notice or fact.answer)
            return {"type": "end", "state": fact.state, "reason": fact.reason, "text": text}
    return None


def trace_text(record: RunRecord) -> str:
    rows, began = trace_lines(record), record.facts[0].at
    cost = cost_of(record.facts)
    usd = "price unknown" if cost.usd is None else f"${cost.usd:.4f}"
    head = f"Run {record.id} in session {record.session}"
    lines = [f"{head}: {record.state}, {cost.tokens:,} tokens, {usd}"]
    for row in rows:
        offset = max(0, datetime.fromisoformat(row["time"]).timestamp() - began)
        lines.append(f"{offset:7.2f}s  {row['type']:<8} {_sentence(row)}")
    return "\n".join(lines)


def _sentence(row: Row) -> str:
    text = one_line(row.get("text", ""), 160)
    match row["type"]:
        case "start":
            return f"{row['user']} as {row['role']}, definition {row['version']}"
        case "step":
            asked = f"asks for {', '.join(row['calls'])}" if row["calls"] else ""
            tokens = f"{row['input_tokens']} in, {row['output_tokens']} out"
            return f"{row['model']} ({tokens}): {' '.join(filter(None, [text, asked]))}"
        case "call" | "approval":
            args = one_line(json.dumps(row["args"], ensure_ascii=False), 160)
            if row["type"] == "approval":
                return f"{row['tool']} {args}: {text}"
            size = f"{row['result_bytes']} bytes, {row['duration_ms']} ms"
            return f"{row['tool']} {args}: {row['status']} ({size}) {text}"
    words = (row.get(key) for key in ("state", "reason", "verdict", "tool", "user"))
    return ": ".join(filter(None, [" ".join(filter(None, dict.fromkeys(words))), text]))


def _time(fact: Fact) -> str:
    return datetime.fromtimestamp(fact.at, UTC).isoformat(timespec="milliseconds")


def _call(fact: CallEnded) -> Row:
    return {
        "tool": mask(fact.tool),
        "args": mask_args(fact.args),
        "status": fact.status,
        "result_bytes": fact.result_bytes,
        "duration_ms": fact.duration_ms,
        "approver": fact.approver,
    }


def _cost(fact: Replied | Compacted) -> Row:
    usage = fact.usage
    tokens = {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cached_tokens": usage.cache_read,
    }
    return {"model": fact.model, **tokens, "usd": fact.usd}
