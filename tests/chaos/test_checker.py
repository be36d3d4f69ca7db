"""Each promise, broken in made-up evidence."""

import pytest

from benchmarks.chaos.checker import check
from benchmarks.chaos.evidence import Evidence, Fault, Post, Press, Said, Write

PRIVATE, GROUP, DISCORD = "telegram:1", "telegram:-1", "discord:1"
REPEATS = "Telegram repeats of a send cut off in flight"
BOTH = "Answer 1: m1 m2. Over."
FAILURE = "I could not reach the model, so this was not finished."
REQUEST = 'Approval needed: crm__refund\n{"order": "m1"}\nRequest abc, open until noon.'


def judge(chat, *posts, **more):
    """Of a chat in which one person has sent m1 and m2."""
    said = [Said("m1", chat, 1, at=1), Said("m2", chat, 1, at=2)]
    shown = [Post(post, at=10) if isinstance(post, str) else post for post in posts]
    return check(Evidence(said, {chat: shown}, **more))


@pytest.mark.parametrize(
    ("posts", "broken"),
    [
        ([BOTH], None),
        (["Answer 1: m1. Over.", FAILURE], "unexplained failure"),
        (["Answer 1: m1. Over."], "no outcome"),
        (["Answer 1: m2. Over."], "no outcome"),
        (["Answer 1: m2. Over.", "Answer 2: m1. Over."], "out of order"),
        (["Answer 1: m1 m2 m3. Over."], "wrong chat"),
        ([BOTH, "Answer 2: m2. Over."], "answered twice"),
        (["Answer 1: m1 m1 m2. Over."], "answered twice"),
        ([BOTH, BOTH], "duplicate"),
        (["Answer 1: m1", BOTH], "duplicate"),
        ([REQUEST, REQUEST, BOTH], "duplicate"),
        ([BOTH, *[Post("Receipt", 10, ("details:1",))] * 2], "duplicate"),
        ([BOTH, "Answer 2: s1. Over.", "Answer 3: s1. Over."], "slot fired twice"),
    ],
)
@pytest.mark.parametrize("chat", [PRIVATE, GROUP, DISCORD])
def test_what_a_chat_shows(chat, posts, broken):
    assert judge(chat, *posts).broken == ({broken} if broken else set())


def test_only_telegram_may_repeat_a_send_that_was_cut_off():
    posts = Post(BOTH, 10, cut=True), BOTH
    verdict = judge(PRIVATE, *posts)
    assert (verdict.violations, verdict.counts[REPEATS]) == ([], 1)
    assert judge(DISCORD, *posts).broken == {"duplicate"}
    assert judge(PRIVATE, *posts, BOTH).broken == {"duplicate"}
    assert judge(PRIVATE, posts[0], "Answer 2: m2. Over.").broken == {"answered twice"}


@pytest.mark.parametrize(
    ("acknowledged", "last_heard", "broken"),
    [(10, 11, set()), (10, 19, {"duplicate"}), (19.5, 19, set())],
)
def test_a_new_gateway_may_repeat_only_what_was_in_flight(acknowledged, last_heard, broken):
    posts = Post(BOTH, 10, sender="old", acknowledged=acknowledged), Post(BOTH, 20, sender="new")
    calls = [(10, "old"), (last_heard, "old"), (20, "new")]
    assert judge(PRIVATE, *posts, telegram_calls=calls).broken == broken


@pytest.mark.parametrize(
    ("writes", "press", "broken"),
    [
        ([Write("refund", "m1", 5)], Press(REQUEST, "Approve", 4), None),
        ([Write("refund", "m1", 5)], Press(REQUEST, "Approve", 6), "write without approval"),
        ([Write("refund", "m1", 5)], Press(REQUEST, "Deny", 4), "write without approval"),
        ([Write("refund", "m2", 5)], Press(REQUEST, "Deny", 4), "write without approval"),
        ([], Press(REQUEST, "Approve", 4), "no outcome"),
        ([Write("refund", "m1", 5)] * 2, Press(REQUEST, "Approve", 4), "write ran twice"),
        ([Write("slow_write", "s1", 5)] * 2, Press(REQUEST, "Deny", 4), "slot fired twice"),
    ],
)
def test_what_the_tool_server_saw(writes, press, broken):
    verdict = judge(PRIVATE, BOTH, writes=writes, presses=[press])
    assert verdict.broken == ({broken} if broken else set())


@pytest.mark.parametrize(
    ("chat", "frozen", "broken"),
    [
        (GROUP, 10.05, set()),
        (GROUP, 7, {"duplicate"}),
        (GROUP, 12, {"duplicate"}),
        (DISCORD, 10.05, {"duplicate"}),
    ],
)
def test_a_telegram_preview_may_stay_only_if_its_gateway_froze_as_it_was_sent(chat, frozen, broken):
    posts = Post("Answer 1", 10, acknowledged=10.1), Post(BOTH, 15)
    assert judge(chat, *posts, faults=[Fault("gateway frozen", frozen, 15)]).broken == broken


def test_a_receipt_may_say_why_an_approved_write_was_not_seen():
    receipt, press = "Receipt\n? crm__refund: outcome unknown", Press(REQUEST, "Approve", 4)
    faults = [Fault("worker killed", 5, 6)]
    assert judge(PRIVATE, BOTH, receipt, presses=[press], faults=faults).violations == []
    assert judge(PRIVATE, BOTH, receipt, presses=[press]).broken == {"unexplained failure"}


@pytest.mark.parametrize(
    ("waiting", "proposals", "lost"), [(2, 2, 0), (2, 1, 1), (2, 0, 2), (1, 2, 1)]
)
def test_writes_proposed_after_a_doubt_each_need_a_receipt_of_their_own(waiting, proposals, lost):
    doubt = "Receipt\n? crm__slow_write: outcome unknown"
    first = f"{doubt}\n… crm__slow_write: waiting for approval (×{waiting})"
    texts = ["Answer 1: m1 m2 m3. Over.", first, *[doubt] * proposals]
    posts = [Post(text, 10, (f"details:{number}",)) for number, text in enumerate(texts)]
    said = [Said(f"m{number}", PRIVATE, 1, number, "write") for number in (1, 2, 3)]
    verdict = check(Evidence(said, {PRIVATE: posts}, faults=[Fault("MCP server killed", 5, 6)]))
    assert [one.promise for one in verdict.violations] == ["write lost"] * lost


def test_a_later_runs_doubt_does_not_excuse_a_proposed_write_that_was_lost():
    waiting, done = "… crm__slow_write: waiting for approval", "✓ crm__slow_write: done"
    texts = ["Answer 1: m1. Over.", f"Receipt\n{waiting}", f"Receipt\n{done}"]
    texts += ["Answer 2: m2. Over.", "Receipt\n? crm__slow_write: outcome unknown"]
    posts = [Post(text, 10, (f"details:{number}",)) for number, text in enumerate(texts)]
    said = [Said(f"m{number}", PRIVATE, 1, number, "write") for number in (1, 2)]
    more = {"writes": [Write("slow_write", "m2", 5)], "faults": [Fault("worker killed", 5, 6)]}
    assert check(Evidence(said, {PRIVATE: posts}, **more)).broken == {"write lost"}


def test_a_job_that_never_reports_and_a_request_that_a_provider_would_refuse():
    verdict = judge(PRIVATE, BOTH, report_chats=[DISCORD], malformed=["a call has no result"])
    assert verdict.broken == {"no outcome", "malformed request"}
