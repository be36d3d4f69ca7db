import pytest

from botyard.store.ledger import today
from tests.support.helper import ADMIN, ANN, BOB
from tests.support.model import calls, hang, say
from tests.support.waiting import until

PRICE = "price = { input = 0, output = 1000 }\nmax_tokens = 100\n"  # at most $0.10 a request


async def test_a_hundred_parallel_runs_on_two_workers_cannot_overshoot(helper, store):
    helper.model.respond = lambda body: say("ok", delay=0.2, usage=(10, 50))
    await helper.serve("[limits]\nusd_per_day = 2.0", model=PRICE, allow=["*"], servers={})
    await helper.yard.serve(gateway=False)
    for user in range(1, 101):
        helper.telegram.say("hi", user)

    replies = [(await helper.telegram.replies(1, user))[0] for user in range(1, 101)]

    # Only 20 fit at once; the rest waited, and ran for as long as $0.10 was left.
    assert replies.count("ok") == helper.model.count == 39
    assert sum("daily budget of $2" in reply for reply in replies) == 61
    assert (await store.ledger.spent("helper", today())).usd == pytest.approx(1.95)
    assert len(await helper.telegram.replies(1, ADMIN)) == 1


async def test_a_run_stops_at_its_cap(helper):
    helper.model.respond = lambda _: calls(
        ("crm__list_page", {"page": helper.model.count}), usage=(1, 100)
    )
    await helper.serve("[limits]\nusd_per_run = 0.35", model=PRICE)

    ended = await helper.ask("go")

    assert (ended.state, ended.reason, helper.model.count) == ("stopped", "budget", 3)
    await helper.telegram.sees("$0.35 for one run")


async def test_one_persons_cap_leaves_others_alone(helper):
    helper.model.respond = lambda body: say("ok", usage=(1, 100))
    await helper.serve("[limits]\nusd_per_user_day = 0.1", model=PRICE, servers={})

    states = [(await helper.ask("hi", user=user)).state for user in (ANN, ANN, BOB)]

    assert states == ["done", "stopped", "done"]


async def test_an_unknown_price_falls_back_to_tokens_and_says_so(helper):
    helper.model.respond = lambda body: say("ok", usage=(2_999_900, 10))
    await helper.serve(servers={})
    await helper.ask("hi")

    ended = await helper.ask("hi")

    assert "3,000,000 tokens" in ended.notice
    assert "price is unknown" in ended.notice


async def test_a_reply_is_shortened_to_what_the_budget_allows(helper):
    await helper.serve(model="price = { input = 0, output = 1000 }\n", servers={})

    assert (await helper.ask("hi")).state == "done"
    body = helper.model.requests[0]
    assert body.get("max_tokens", body.get("max_completion_tokens")) <= 1000


async def test_one_persons_many_runs_starve_nobody(helper):
    helper.model.respond = lambda body: say("ok") if "mine" in str(body) else hang()
    await helper.serve("[limits]\nruns_per_user = 3", servers={})
    for group in range(1, 21):
        helper.telegram.say("flood", ANN, -group)
    await until(lambda: helper.model.open_streams == 3)

    assert (await helper.ask("mine", user=BOB)).state == "done"
    assert helper.model.count == 4
    for group in range(1, 21):
        helper.telegram.say("/stop", ANN, -group)
        await helper.ended(1, -group)


async def test_a_stream_that_is_cut_before_any_text_is_still_paid_for(helper, store):
    await helper.serve(model="price = { input = 1, output = 1 }\n")
    cut_call = calls(("crm__lookup", {"name": "An"}), ending="cut")

    await helper.ask("hi", cut_call, say("ok", usage=(1, 1)))

    assert (await store.ledger.spent("helper", today())).tokens > 100
