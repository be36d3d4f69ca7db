"""Each write that was asked for arrives once, or its own receipt says why not."""

import re
from collections import Counter

from benchmarks.chaos.verdict import TAG, answered_by, is_receipt, struck

AUTOMATIC, GATED = "slow_write", "refund"
NOT_DONE = re.compile(r"crm__(\w+):`? (?:outcome unknown|failed|not run)[^\n(]*(?:\(×(\d+)\))?")
WAITING = re.compile(r"crm__(\w+):`? waiting for approval[^\n(]*(?:\(×(\d+)\))?")
INTERRUPTIONS = (
    "worker killed",
    "worker frozen",
    "MCP server killed",
    "MCP server started slowly",
    "Redis",
)


def check_writes(verdict, evidence):
    arrived = Counter((write.tool, write.tag) for write in evidence.writes)
    for (tool, tag), count in arrived.items():
        verdict.counts["writes that needed approval" if tool == GATED else "other writes"] += 1
        if count > 1:
            promise = "slot fired twice" if tag[0] == "s" else "write ran twice"
            verdict.broke(promise, f"{tool} ran {count} times for {tag}")
    approved = check_approvals(verdict, evidence)
    answered = {t for posts in evidence.chats.values() for post in posts for t in answered_by(post)}
    owed = {(GATED, tag) for tag in approved}
    writers = (one.tag for one in evidence.said if one.kind in ("write", "script"))
    owed |= {(AUTOMATIC, tag) for tag in writers if tag in answered}
    owed |= {(AUTOMATIC, due.tag) for due in evidence.due if due.tag in answered}
    missing = owed - set(arrived) - set(denied_after_doubt(evidence))
    asked = {one.tag: one.at for one in [*evidence.said, *evidence.due]}
    for chat, posts in evidence.chats.items():
        missing -= set(excused(verdict, chat, posts, missing, asked, evidence.faults, owed))
    for tool, tag in sorted(missing):
        promise = "no outcome" if tool == GATED else "write lost"
        verdict.broke(promise, f"{tool} for {tag} neither arrived nor has a receipt that says so")


def denied_after_doubt(evidence):
    """Yields the automatic writes that were denied, which a receipt of doubt must explain.

    After an unknown outcome, a run's further calls of that tool need approval.
    """
    doubt = f"{AUTOMATIC}: outcome unknown"
    chats = {one.tag: one.chat for one in evidence.said}
    for press in evidence.presses:
        if press.label == "Deny" and AUTOMATIC in press.request:
            tag = TAG.search(press.request)[0]
            posts = evidence.chats.get(chats.get(tag), [])
            if any(is_receipt(post) and doubt in post.text.replace("`", "") for post in posts):
                yield AUTOMATIC, tag


def check_approvals(verdict, evidence):
    """No write comes before its approval. Returns the tags that were approved."""
    approved = {}
    for press in evidence.presses:
        verdict.counts[f"presses of {press.label}"] += 1
        if press.label == "Approve" and GATED in press.request:
            approved.setdefault(TAG.search(press.request)[0], press.at)
    written = {write.tag: write.at for write in reversed(evidence.writes) if write.tool == GATED}
    for tag, at in written.items():
        if approved.get(tag, at) >= at:
            verdict.broke("write without approval", f"{GATED} for {tag}")
    return approved


def excused(verdict, chat, posts, missing, asked, faults, owed=()):
    """Yields the missing writes that a chat's receipts own up to, one for each that they count.

    A receipt follows its run's last answer. It speaks for that, and for any answer before it that
    has had no receipt, since a run may answer, take another message and go on. An approved proposal
    is a later run with no answer, so its receipt speaks for a write that was left waiting. That of
    a run which `owed` such a write itself does not.
    """
    run, seen, proposed, missing = [], set(), {AUTOMATIC: [], GATED: []}, set(missing)
    for post in posts:
        run += (tag for tag in answered_by(post) if tag not in seen)
        seen.update(run)
        if not is_receipt(post):
            continue
        for tool, count in NOT_DONE.findall(post.text):
            count = int(count or 1)
            own = [tag for tag in run if (tool, tag) in missing][-count:]
            if not own and proposed.get(tool) and not any((tool, tag) in owed for tag in run):
                own = [proposed[tool].pop(0)]
            if own or run:
                verdict.counts["writes with a receipt of failure or doubt"] += count
            since = min((asked[tag] for tag in own or run if tag in asked), default=None)
            if since is not None and not struck(faults, INTERRUPTIONS, since, post.at):
                verdict.broke("unexplained failure", f"{post.text!r} for {own or run} in {chat}")
            missing -= (writes := {(tool, tag) for tag in own})
            yield from writes
        for tool, count in WAITING.findall(post.text):
            proposed[tool] += [tag for tag in run if (tool, tag) in missing][: int(count or 1)]
        run = []
