"""A week at two desks, as the command, a job and the console report it."""

import contextlib
import json
import re
import time

import pytest

from botyard.desks.outcomes import QUIET_SECONDS
from botyard.desks.report import desk_report
from botyard.desks.wording import report_text
from botyard.privacy.erasure import erase_person
from botyard.store.queries import Cited, Filter, ThreadScope
from tests.privacy.conftest import holding  # noqa: F401
from tests.support.desks import Thread
from tests.support.model import call, say
from tests.support.waiting import until
from tests.web.site import Site

SHOP, BILLING, ANN, BOB, STAFF = -100123, -100456, 1001, 1002, 9
PRICE = "price = { input = 1000.0, output = 2000.0 }"  # A step of 10 and 5 tokens costs $0.02.
LIMITS = "[limits]\nusd_per_run = 999\nusd_per_user_day = 999\nusd_per_day = 999"
JOB = f"""
[[cron]]
name = "monday"
schedule = "0 9 * * mon"
calls = [{{ tool = "desk_report" }}]
deliver = "telegram:{STAFF}"
reads = ["telegram:{SHOP}", "telegram:{BILLING}"]
"""
MARKUP = "<img src=x> Does the walrus model float?"


@pytest.fixture
async def store(yard):
    return await yard.store()


@pytest.fixture
async def week(yard, model, telegram, store):
    """Plays seven threads. Returns what serves them, and the run that was rated down."""
    desks = [SHOP, BILLING]
    yard.bot(model.toml + PRICE, telegram.toml(desks, [STAFF], desks=desks), LIMITS, JOB)
    yard.write("bots/helper/knowledge/hours.md", "# Opening hours\n\nWe open at nine.")
    serving, topics = await yard.serve(), iter(range(50, 99))

    async def ask(text, *steps, user=ANN, desk=SHOP, thumb="", **more):
        model.script(*steps)
        telegram.say(text, user, desk, topic=(topic := next(topics)), **more)
        thread = Thread(store, "telegram", f"{desk}/{topic}")
        run = (await thread.ended()).run
        if thumb:
            await telegram.sees(steps[-1].pieces[0], desk)
            await telegram.press(thumb, user, desk)
            await thread.ratings(1)
        return run

    def lacking(question):
        return call("no_answer", question=question), say("I do not know.")

    await ask("Where is my order?", say("On its way."), thumb="👍", date=int(time.time()) - 600)
    search = call("search_knowledge", query="opening hours")
    await ask("When do you open?", search, say("At nine [hours.md], or at ten [ffffff]."))
    bad = await ask(MARKUP, say("It sinks."), user=BOB, thumb="👎")
    await ask("hi, canada?", *lacking("Do you ship to Canada?"))
    await ask("and the walrus?", *lacking("Can a walrus be shipped to Canada?"), user=BOB)
    await ask("Good morning, all", search, say("[SILENT]"))
    await ask("Refund me", call("hand_over", summary="A refund."), say("Wait."), desk=BILLING)
    return serving, bad


async def test_the_report_counts_and_forgets_an_erased_asker(week, store, monkeypatch):
    serving, bad = week
    scope = ThreadScope("helper", "", 0, time.time() + 1)
    report = await desk_report(store, scope)
    total = report.total
    assert (total.questions, total.passed_over, total.rated_down) == (6, 1, 1)
    assert (total.solved, total.handed_over, total.unanswered, total.open) == (1, 1, 3, 1)
    assert total.median_seconds < 60 < 600 < total.p90_seconds
    assert re.search(r"90% within 10\.\d min\n", report_text(report, "UTC", 5))
    assert (total.usd_per_thread, total.tokens_per_thread) == (0.033333, 25)
    assert {desk: one.questions for desk, one in report.desks.items()} == {
        f"telegram:{SHOP}": 5,
        f"telegram:{BILLING}": 1,
    }
    assert [{one.text for one in group} for group in report.unanswered] == [
        {"Do you ship to Canada?", "Can a walrus be shipped to Canada?"},
        {MARKUP},
    ]
    assert report.cited == [Cited("knowledge", "hours.md", "Opening hours", 1)]
    assert [one.run for one in report.rated_down] == [bad]
    assert [one.run for one in await store.reports.sessions(Filter(rating="down"))] == [bad]
    earlier = await desk_report(store, ThreadScope("helper", "", 0, time.time() - 300))
    assert (earlier.total.questions, earlier.total.confirmed, earlier.cited) == (1, 1, [])
    await store.history.rebuild_views()
    assert await desk_report(store, scope) == report

    with monkeypatch.context() as patch:
        patch.setattr("botyard.clock.now", lambda: time.time() + QUIET_SECONDS)
        later = (await desk_report(store, scope)).total
    assert (later.solved, later.confirmed, later.open) == (2, 1, 0)

    await erase_person(serving.project, store, serving.project.bot(), f"telegram:{BOB}")
    left = await desk_report(store, scope)
    assert (left.total.questions, left.rated_down) == (4, [])
    assert "walrus" not in str(left)


@pytest.mark.slow
async def test_the_command_a_job_and_the_console_agree(week, yard, store, telegram, model, holding):  # noqa: F811
    serving, bad = week
    (line,) = (await yard.cli("report", "--json")).lines
    assert (line["questions"], line["unanswered_share"]) == (6, 0.5)
    assert [group["count"] for group in line["unanswered_groups"]] == [2, 1]
    assert line["cited"][0]["document"] == "hours.md"
    assert line["rated_down_runs"][0]["run"] == bad
    assert "Handed over: 1 (100%)" in (await yard.cli("report", f"--desk={BILLING}")).out
    refused = await yard.cli("report", "--desk", "shop")
    assert refused.code == 2 and f"name one of telegram:{SHOP}" in refused.err
    assert "and not telegram:-7" in (await yard.cli("report", "--desk=telegram:-7")).err
    (listed,) = (await yard.cli("sessions", "--rating", "down", "--json")).lines
    assert listed["rated_runs"] == [bad]

    async with contextlib.AsyncExitStack() as clients:
        browser = await Site(serving.gateway.url, store, clients).console()
        page = (await browser.get("/desks")).text
        assert f"/runs/{bad}" in page and "&lt;img src=x&gt;" in page and "<img src=x" not in page
        assert "Opening hours" in page and 'data-label="unanswered">0%' in page
        assert "Canada" not in (await browser.get(f"/desks?desk=telegram:{BILLING}")).text
        assert (await browser.get("/desks?desk=shop")).status_code == 404

    await yard.cli("cron", "run", "monday")
    posted = (await telegram.sees("Questions: 6", STAFF))["text"]
    assert "Rated down: 1 (17%)" in posted and json.dumps(MARKUP) in posted
    assert "- hours.md (knowledge): 1 thread" in posted
    ((_, result),) = await store.reports.calls(Filter(words="desk_report"))
    assert result.untrusted and result.quotes

    model.script(call("desk_report"), say("No."))
    telegram.say("Show me the report", ANN, SHOP, topic=7)
    await telegram.sees("No.", SHOP)
    assert "walrus" not in str(model.requests[-1])

    await until(lambda: holding("Questions: 6"))
    await erase_person(serving.project, store, serving.project.bot(), f"telegram:{BOB}")
    assert await holding("walrus") == []


@pytest.mark.slow
async def test_a_job_reports_only_on_the_desks_that_it_may_read(yard, model, telegram, store):
    jobs = {
        "shop": ("", f'reads = ["telegram:{SHOP}"]'),
        "other": (f'desk = "{BILLING}"', f'reads = ["telegram:{SHOP}"]'),
        "topic": ("", f'reads = ["telegram:{BILLING}/7"]'),
        "none": ("", ""),
    }
    tables = [
        f'[[cron]]\nname = "{name}"\nevery = "9d"\n{reads}\n'
        f'calls = [{{ tool = "desk_report", args = {{ {args} }} }}]'
        for name, (args, reads) in jobs.items()
    ]
    desks = [SHOP, BILLING]
    yard.bot(model.toml, telegram.toml(desks, [STAFF], desks=desks), *tables)
    await yard.serve()
    for desk, question in ((SHOP, "A seal?"), (BILLING, "A walrus?")):
        model.script(call("no_answer", question=question), say("I do not know."))
        telegram.say(question, ANN, desk, topic=7)
        await Thread(store, "telegram", f"{desk}/7").ended()

    for name in jobs:
        await yard.cli("cron", "run", name)
    results = {c.user: c for _, c in await store.reports.calls_of_tool("helper", "desk_report")}
    shop = results.pop("cron:shop").text
    assert "Questions: 1" in shop and "A seal?" in shop and "walrus" not in shop
    assert [one.status for one in results.values()] == ["failed"] * 3
    assert all("list it in its `reads`" in one.text for one in results.values())
