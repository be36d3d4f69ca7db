"""Judges the evidence. It imports nothing of Botyard's, and never sees the store or a log."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field

TAG = re.compile(r"\b[ms]\d+\b")
"""Names a person's message (m) or a job's slot (s)."""
ANSWER = re.compile(r"Answer \d+:.* Over\.")
REQUEST = re.compile(r"Approval needed: .*Request (\w+),", re.DOTALL)
FAILURES = ("I could not reach the model", "This request kept crashing", "Stopped")
REFUSAL = "so I did not take your latest"
REFUSAL_SECONDS = 60
"""One refusal stands for all of this time."""
GATED = "refund"
NOT_DONE = re.compile(rf"{GATED}\W+(outcome unknown|failed|not run)")
LAST_WORDS_SECONDS = 6
"""A gateway that has lost the store falls silent within its lease, which is shorter."""


@dataclass(frozen=True)
class Violation:
    promise: str
    detail: str


@dataclass
class Verdict:
    violations: list[Violation] = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)

    def broke(self, promise, detail):
        self.violations.append(Violation(promise, detail))

    @property
    def broken(self):
        return {violation.promise for violation in self.violations}


def check(evidence):
    verdict = Verdict(counts=Counter({"Telegram repeats of a send cut off in flight": 0}))
    said_in = defaultdict(list)
    for said in evidence.said:
        said_in[said.chat].append(said)
    for chat in sorted({*said_in, *evidence.chats}):
        posts = evidence.chats.get(chat, [])
        check_outcomes(verdict, chat, said_in[chat], posts)
        check_order(verdict, chat, said_in[chat], posts)
        check_repeats(verdict, chat, posts, evidence.telegram_calls)
    check_writes(verdict, evidence.writes)
    check_approvals(verdict, evidence)
    for chat in evidence.report_chats:
        slots = {tag for post in evidence.chats.get(chat, []) for tag in answered_by(post)}
        verdict.counts["slots reported"] += len(slots)
        if not slots:
            verdict.broke("no outcome", f"no job has reported to {chat}")
    for reason in evidence.malformed:
        verdict.broke("malformed request", reason)
    return verdict


def answered_by(post):
    return TAG.findall(post.text) if ANSWER.fullmatch(post.text) else []


def check_outcomes(verdict, chat, said, posts):
    """An answer names all that the model has heard, so a failure excuses no gap before one."""
    answered = {tag for post in posts for tag in answered_by(post)}
    last_answered = {one.user: one.at for one in said if one.tag in answered}
    failures = [post.at for post in posts if post.text.startswith(FAILURES)]
    refusals = [post.at for post in posts if REFUSAL in post.text]
    verdict.counts["failures stated"] += len(failures)
    for one in said:
        verdict.counts[f"messages on {chat.partition(':')[0]}"] += 1
        if one.tag in answered:
            verdict.counts["messages answered"] += 1
        elif failures and last_answered.get(one.user, 0) < one.at < failures[-1]:
            verdict.counts["messages left with a stated failure"] += 1
        elif any(abs(at - one.at) < REFUSAL_SECONDS for at in refusals):
            verdict.counts["messages refused"] += 1
        else:
            verdict.broke("no outcome", f"{one.tag} in {chat}")


def check_order(verdict, chat, said, posts):
    """For each person: in a group, a message may join its sender's run ahead of another's."""
    by_tag, latest = {one.tag: one for one in said}, {}
    tags = dict.fromkeys(tag for post in posts for tag in answered_by(post) if tag[0] == "m")
    for tag in tags:
        if (one := by_tag.get(tag)) is None:
            verdict.broke("wrong chat", f"{tag} is answered in {chat}")
        elif one.user in latest and one.at < latest[one.user].at:
            verdict.broke("out of order", f"{tag} is answered after {latest[one.user].tag}")
        else:
            latest[one.user] = one


def check_repeats(verdict, chat, posts, calls):
    """Each answer, request and receipt shows once, and no preview of an answer stays behind."""
    telegram, shown = chat.startswith("telegram:"), {}
    has_previews = chat.startswith("telegram:-")  # a private chat gets drafts, which vanish

    def count_or_break(excused, promise, detail):
        if excused:
            verdict.counts["Telegram repeats of a send cut off in flight"] += 1
        else:
            verdict.broke(promise, f"{detail} in {chat}")

    for post in posts:
        tags = answered_by(post)
        if (post.text.startswith("Answer") and not ANSWER.fullmatch(post.text)) or post.text == "…":
            cut = has_previews and (post.cut or is_last_word(post, calls))
            count_or_break(cut, "duplicate", f"the fragment {post.text!r}")
        if len(set(tags)) < len(tags):
            verdict.broke("answered twice", f"{post.text!r} in {chat}")
        receipts = [data for data in post.buttons if data.startswith("details:")]
        subjects = [*tags, *REQUEST.findall(post.text), *receipts]
        if subject := next((one for one in subjects if one in shown), None):
            first = shown[subject]
            same = first.text == post.text or not tags
            handed_over = first.sender != post.sender and (
                is_last_word(first, calls) or is_last_word(post, calls)
            )
            cut = telegram and (same or has_previews) and (first.cut or handed_over)
            twice = "slot fired twice" if subject[0] == "s" else "answered twice"
            count_or_break(cut, "duplicate" if same else twice, f"{post.text[:80]!r}")
        shown |= dict.fromkeys(subjects, post)


def is_last_word(post, calls):
    """Whether its sender died or froze around this send: soon after it, only another is heard."""
    for at, sender in calls[bisect_left(calls, (post.at, "")) :]:
        if sender != post.sender:
            return True
        if at > max(post.at, post.acknowledged) + LAST_WORDS_SECONDS:
            break
    return False


def check_writes(verdict, writes):
    for (tool, tag), count in Counter((write.tool, write.tag) for write in writes).items():
        verdict.counts["writes that needed approval" if tool == GATED else "other writes"] += 1
        if count > 1:
            promise = "slot fired twice" if tag[0] == "s" else "write ran twice"
            verdict.broke(promise, f"{tool} ran {count} times for {tag}")


def check_approvals(verdict, evidence):
    """No write comes before its approval, and no approval is left without a write or a reason."""
    approved = {}
    for press in evidence.presses:
        verdict.counts[f"presses of {press.label}"] += 1
        if press.label == "Approve" and GATED in press.request:
            approved.setdefault(TAG.search(press.request)[0], press.at)
    written = {write.tag: write.at for write in reversed(evidence.writes) if write.tool == GATED}
    for tag, at in written.items():
        if approved.get(tag, at) >= at:
            verdict.broke("write without approval", f"{GATED} for {tag}")
    for one in evidence.said:
        if one.tag in approved and one.tag not in written:
            later = (post for post in evidence.chats[one.chat] if post.at > one.at)
            if not any(NOT_DONE.search(post.text) for post in later):
                verdict.broke("no outcome", f"the approval for {one.tag} in {one.chat}")
