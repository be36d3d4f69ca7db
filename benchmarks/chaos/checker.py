"""Judges the evidence. It imports nothing of Botyard's, and never sees the store or a log."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import groupby

from benchmarks.chaos.background import as_answers, check_background, set_results_apart
from benchmarks.chaos.outcomes import check_outcomes
from benchmarks.chaos.questions import asked_about
from benchmarks.chaos.scripts import check_scripts
from benchmarks.chaos.slots import check_slots
from benchmarks.chaos.verdict import REQUEST, Verdict, answered_by, is_fragment
from benchmarks.chaos.writes import check_writes

LAST_WORDS_SECONDS = 6
"""A gateway that has lost the store falls silent within its lease, which is shorter."""


def check(evidence):
    verdict = Verdict(counts=Counter({"Telegram repeats of a send cut off in flight": 0}))
    evidence, results = set_results_apart(without_second_copies(verdict, evidence))
    check_background(verdict, evidence, results)
    for chat, posts in results.items():
        check_repeats(verdict, chat, as_answers(posts), evidence.telegram_calls, evidence.faults)
    said_in, answers = defaultdict(list), set(evidence.answers)
    for said in evidence.said:
        said_in[said.chat].append(said)
    for chat in sorted({*said_in, *evidence.chats}):
        posts = evidence.chats.get(chat, [])
        if said_in[chat] or chat in evidence.report_chats:  # the others get the admins' alerts
            check_outcomes(verdict, chat, said_in[chat], posts, evidence.faults)
        check_order(verdict, chat, said_in[chat], posts, answers)
        check_repeats(verdict, chat, posts, evidence.telegram_calls, evidence.faults)
    check_writes(verdict, evidence)
    check_scripts(verdict, evidence)
    check_slots(verdict, evidence)
    check_spend(verdict, evidence.billed, evidence.booked)
    for chat in evidence.report_chats:
        slots = {tag for post in evidence.chats.get(chat, []) for tag in answered_by(post)}
        verdict.counts["slots reported"] += len(slots)
        if not slots:
            verdict.broke("no outcome", f"no job has reported to {chat}")
    for reason in evidence.malformed:
        verdict.broke("malformed request", reason)
    return verdict


def check_order(verdict, chat, said, posts, answers):
    """For each person: in a group, a message may join its sender's run ahead of another's.

    The answer to a question goes ahead of the messages that waited when it was asked.
    """
    by_tag, latest = {one.tag: one for one in said}, {}
    tags = dict.fromkeys(tag for post in posts for tag in answered_by(post) if tag[0] == "m")
    for tag in tags:
        if (one := by_tag.get(tag)) is None:
            verdict.broke("wrong chat", f"{tag} is answered in {chat}")
        elif one.user in latest and one.at < latest[one.user].at:
            verdict.broke("out of order", f"{tag} is answered after {latest[one.user].tag}")
        elif tag not in answers:
            latest[one.user] = one


def check_repeats(verdict, chat, posts, calls, faults):
    """Each answer, request, question and receipt shows once, and no preview stays behind."""
    telegram, shown = chat.startswith("telegram:"), {}
    has_previews = chat.startswith("telegram:-")  # a private chat gets drafts, which vanish

    def count_or_break(excused, promise, detail):
        if excused:
            verdict.counts["Telegram repeats of a send cut off in flight"] += 1
        else:
            verdict.broke(promise, f"{detail} in {chat}")

    for post in posts:
        tags = answered_by(post)
        if asked_about(post.text):
            verdict.counts["questions asked"] += 1
        if is_fragment(post):
            cut = post.cut or is_last_word(post, calls) or froze_during(post, faults)
            count_or_break(has_previews and cut, "duplicate", f"the fragment {post.text!r}")
        if len(set(tags)) < len(tags):
            verdict.broke("answered twice", f"{post.text!r} in {chat}")
        pressable = [data for data in post.buttons if data.startswith(("details:", "answer:"))]
        subjects = [*tags, *REQUEST.findall(post.text), *pressable]
        if subject := next((one for one in subjects if one in shown), None):
            first = shown[subject]
            same = first.text == post.text or not tags
            handed_over = was_handed_over(first, post, calls)
            cut = telegram and (same or has_previews) and (first.cut or handed_over)
            twice = "slot fired twice" if subject[0] == "s" else "answered twice"
            count_or_break(cut, "duplicate" if same else twice, f"{post.text[:80]!r}")
        shown |= dict.fromkeys(subjects, post)


def without_second_copies(verdict, evidence):
    """A mail comes again only as a Telegram send may, and with its Message-ID and its words.

    A copy under another id stays in the evidence, for the other checks to find.
    """
    mailed = {chat: posts for chat, posts in evidence.chats.items() if posts and posts[0].mail}
    calls = sorted({(post.at, post.sender) for posts in mailed.values() for post in posts})
    rest = {chat: [] for chat in mailed}
    for chat, posts in mailed.items():
        latest = {}
        for (id, _), group in groupby(posts, lambda post: (post.mail, post.at)):
            mail = list(group)
            before, latest[id] = latest.get(id), mail
            if before is None:
                rest[chat] += mail
            elif [one.text for one in before] != [one.text for one in mail]:
                verdict.broke("answered twice", f"the mail {id} has changed in {chat}")
            elif before[0].cut or was_handed_over(before[0], mail[0], calls):
                verdict.counts["mails repeated after a send cut off in flight"] += 1
            else:
                verdict.broke("duplicate", f"the mail {mail[0].text[:80]!r} in {chat}")
    return replace(evidence, chats=evidence.chats | rest)


def was_handed_over(first, second, calls):
    return first.sender != second.sender and (
        is_last_word(first, calls) or is_last_word(second, calls)
    )


def is_last_word(post, calls):
    """Whether its sender died or froze around this send: soon after it, only another is heard."""
    for at, sender in calls[bisect_left(calls, (post.at, "")) :]:
        if sender != post.sender:
            return True
        if at > max(post.at, post.acknowledged) + LAST_WORDS_SECONDS:
            break
    return False


def froze_during(post, faults):
    """A gateway that wakes with its lease in doubt gives up a preview, and never learns its id."""
    since, until = post.at - 1, max(post.at, post.acknowledged) + 1
    return any(one.kind == "gateway frozen" and since <= one.began <= until for one in faults)


def check_spend(verdict, billed, booked):
    """For each payer apart, so that a high estimate for one hides no gap for another."""
    for payer, tokens in billed.items():
        verdict.counts["tokens billed"] += tokens
        verdict.counts["tokens booked"] += (has := booked.get(payer, 0))
        if has < tokens:
            verdict.broke("spend not booked", f"{payer} was billed {tokens} tokens, booked {has}")
