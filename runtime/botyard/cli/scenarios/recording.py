"""Turns recorded runs into a scenario that replays them. Personal data is masked as in a trace."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from botyard.errors import BotyardError
from botyard.events import (
    Applied,
    ApprovalAsked,
    Call,
    CallEnded,
    CallStarted,
    Fact,
    Heard,
    Replied,
    RunEnded,
    RunStarted,
)
from botyard.inputs import Decision
from botyard.redaction import mask, mask_args
from botyard.store.journal import RunRecord
from botyard.tools.builtin.delegation import DELEGATE
from botyard.tools.view import DISCOVER

Keys = dict[str, Any]

_UNSTUBBED = (DISCOVER, "load_skill")
"""They show the bot's definition, which is what a replay is meant to test."""
_REPEATED_STOPS = ("failures", "no_progress", "steps")
_HEAD = """\
# Recorded by `botyard trace --as-test`. Save it as bots/<name>/tests/<scenario>.toml.
# For --live, drop the arguments that a model may word otherwise, and add `reply` under `expect`."""


def scenario_text(records: list[RunRecord]) -> str:
    runs = [
        (start, record.facts)
        for record in records
        if isinstance(start := record.facts[0], RunStarted) and not start.approved
    ]
    if not runs:
        raise BotyardError("this run only carried out a proposal; record the run that proposed it")
    first = runs[0][0]
    place = {} if _job(first) else {"channel": first.person.channel, "role": first.role or "member"}
    blocks, stubs, untrusted = [_HEAD, _lines(place)], list[Keys](), False
    for start, part in ((start, part) for start, facts in runs for part in _parts(facts)):
        blocks += _run(start, part, first.role, was_untrusted=untrusted)
        stubs += _stubs(part)
        untrusted = untrusted or any(call.untrusted for call in _ended(part))
        if _delegates(part):
            blocks.append("# It ends here: the rest depends on another bot's run.")
            break
    blocks += (f"[[stub]]\n{_lines(stub)}" for stub in stubs)
    return "\n\n".join(filter(None, blocks))


def _job(start: RunStarted) -> str:
    return start.person.user if start.task and start.person.channel == "cron" else ""


def _parts(facts: Sequence[Fact]) -> Iterator[Sequence[Fact]]:
    """A message that came after an answer is replayed as a run of its own."""
    begin, answered = 0, False
    for number, fact in enumerate(facts):
        if isinstance(fact, Heard) and fact.run and answered:
            yield facts[begin:number]
            begin, answered = number, False
        answered = answered or (isinstance(fact, Replied) and fact.final)
    yield facts[begin:]


def _run(
    start: RunStarted, facts: Sequence[Fact], usual_role: str, *, was_untrusted: bool
) -> Iterator[str]:
    heard = [fact.message for fact in facts if isinstance(fact, Heard) and fact.run]
    said = (text for m in heard for text in (m.text, *(file.text for file in m.attachments)))
    keys: Keys = {
        "job": _job(start),
        "say": "" if _job(start) else mask("\n\n".join(filter(None, said))) or "(a file)",
        "role": "" if start.role == usual_role else start.role,
        "untrusted": not was_untrusted and _began_untrusted(facts),
        "decide": [] if _job(start) else list(_decisions(facts)),
    }
    yield f"[[run]]\n{_lines(keys)}"

    steps = [fact for fact in facts if isinstance(fact, Replied) and fact.model]
    for step in steps:
        calls = [{"tool": call.name, "args": _arguments(call)} for call in step.calls]
        yield f"[[run.model]]\n{_lines({'say': mask(step.text), 'calls': calls})}".rstrip()
    if not (steps and steps[-1].final):
        yield '[[run.model]]\nsay = "(The recorded run gave no answer here.)"'

    end = next((fact for fact in facts if isinstance(fact, RunEnded)), None)
    if end and end.reason in _REPEATED_STOPS:
        ends = "stopped"
    elif end and end.reason in ("call", "output"):
        ends = "failed"
    else:
        ends = "waiting" if _delegates(facts) else "done"
    expected = [_expected(call, start) for call in _ended(facts) if call.tool != DISCOVER]
    yield f"[run.expect]\n{_lines({'calls': expected, 'ends': ends})}"


def _ended(facts: Sequence[Fact]) -> list[CallEnded]:
    """In the order in which they were asked for."""
    ended = {fact.call: fact for fact in facts if isinstance(fact, CallEnded)}
    asked = (call.id for fact in facts if isinstance(fact, Replied) for call in fact.calls)
    return [ended[call] for call in asked if call in ended]


def _delegates(facts: Sequence[Fact]) -> bool:
    return any(call.tool == DELEGATE and call.status == "done" for call in _ended(facts))


def _began_untrusted(facts: Sequence[Fact]) -> bool:
    """Whether a request for approval is owed to something from before these facts."""
    for fact in facts:
        if isinstance(fact, CallEnded) and fact.untrusted:
            return False
        if isinstance(fact, ApprovalAsked) and fact.approval.waivable:
            return True
    return False


def _decisions(facts: Sequence[Fact]) -> Iterator[Keys]:
    """A request that got no answer is denied, so that the replay goes on without the call."""
    applied = (fact.input for fact in facts if isinstance(fact, Applied))
    yes = {d.id: d for d in applied if isinstance(d, Decision) and d.verdict == "approved"}
    for asked in (fact.approval for fact in facts if isinstance(fact, ApprovalAsked)):
        decision = yes.get(asked.id)
        answer = "deny" if not decision else "allow" if decision.for_session else "approve"
        yield {"tool": asked.tool, "answer": answer}


def _expected(call: CallEnded, start: RunStarted) -> Keys:
    cut_short = call.status in ("expired", "cancelled", "proposed")
    repeats = not cut_short or (call.status == "proposed" and _job(start))
    args = {key: value for key, value in mask_args(call.args).items() if _fits_toml(value)}
    tool = re.sub(r"[*?[]", r"[\g<0>]", call.tool)
    return {"tool": tool, "args": args, "status": call.status if repeats else "any"}


def _stubs(facts: Sequence[Fact]) -> Iterator[Keys]:
    ended = {call.call: call for call in _ended(facts)}
    started = {fact.call: fact for fact in facts if isinstance(fact, CallStarted)}
    for call in started.values():
        if call.tool not in _UNSTUBBED:
            end = ended.get(call.call)
            status = end.status if end and end.status in ("done", "unknown") else "failed"
            yield {
                "tool": call.tool,
                "result": mask(end.text) if end and status != "unknown" else "",
                "status": "" if status == "done" else status,
                "untrusted": bool(end and end.untrusted),
                "read_only": not call.write,
            }


def _arguments(call: Call) -> Any:
    try:
        args = mask_args(json.loads(call.arguments))
    except (ValueError, RecursionError):
        return mask(call.arguments)
    return args if isinstance(args, dict) and _fits_toml(args) else json.dumps(args)


def _fits_toml(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_fits_toml, value.values() if isinstance(value, dict) else value))
    return value is not None


def _lines(keys: Keys) -> str:
    """The keys that are set, as TOML."""
    lines = []
    for key, value in keys.items():
        if isinstance(value, list) and len(value) > 1:
            lines += [f"{key} = [", *(f"  {_toml(item)}," for item in value), "]"]
        elif value:
            lines.append(f"{key} = {_toml(value)}")
    return "\n".join(lines)


def _toml(value: Any) -> str:
    match value:
        case dict() if value:
            names = (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key) for key in value)
            pairs = (f"{name} = {_toml(v)}" for name, v in zip(names, value.values(), strict=True))
            return f"{{ {', '.join(pairs)} }}"
        case list():
            return f"[{', '.join(map(_toml, value))}]"
        case float():
            return repr(value)
        case str() if '"' in value and "'" not in value and value.isprintable():
            return f"'{value}'"
        case str():
            text = json.dumps(value.encode(errors="replace").decode(), ensure_ascii=False)
            return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
    return json.dumps(value)
