"""Recordings under a model that words things its own way, the judge, and pass rates."""

import json
import re
import tomllib

import pytest

from botyard.models.providers import open_models
from botyard.runtime import load_project
from botyard.scenarios.bill import Bill
from botyard.scenarios.checking import Outcome
from botyard.scenarios.essentials import key_arguments, key_figures
from botyard.scenarios.judging import Judge
from botyard.scenarios.playing import play
from botyard.scenarios.recording import scenario_text
from botyard.scenarios.scenario import read_scenario
from tests.support.model import call, calls, fail, last_user, say, text_of, tool_results
from tests.support.waiting import until

SHOP = '''
from botyard.extend import tool

@tool(read_only=True)
def find(query: str, limit: int = 5) -> str:
    """Search the shop's rules."""
    return "Refunds take 14 days."

@tool(read_only=True)
def order(number: int) -> str:
    """Look an order up."""
    return f"Order {number} cost {number * 3} EUR."
'''
BAD = "Refunds are never given, whatever the reason."


def rows(done):
    return [json.loads(line) for line in done.out.splitlines()]


@pytest.mark.slow
async def test_a_recording_passes_in_other_words_and_fails_without_its_tools_or_facts(
    helper, store
):
    helper.yard.write("bots/helper/tools.py", SHOP)
    await helper.serve(servers={})
    ended = await helper.ask(
        "What would I get back for orders 71 and 72, and when?",
        call("no_such_tool"),
        calls(("order", {"number": 71}), ("order", {"number": 72})),
        call("find", query="refund", limit=3),
        say("You get 213 and 216 EUR for 71 and 72, in 14 days."),
    )
    text = scenario_text([await store.journal.run(ended.run)])
    root, bot = helper.yard.root, helper.project.bot("helper")
    scenario = read_scenario(root, helper.yard.write("bots/helper/tests/a.toml", text), bot)
    models = open_models(bot.settings.model, {}, helper.yard.home, root=root)

    async def problems(*steps):
        helper.model.script(*steps)
        failure = await play(root, "helper", scenario, lambda _: models)
        return failure.problems if failure else []

    search, answer = call("find", query="money back, how long"), say("14 days: 216 and 213 EUR.")
    orders = [call("order", number=72), call("order", number=71)]
    assert await play(root, "helper", scenario, None) is None
    assert await problems(search, *orders, answer) == []
    assert helper.results[1:] == ["Order 72 cost 216 EUR.", "Order 71 cost 213 EUR."]
    assert await problems(orders[0], say("216 and 213 EUR, in 30 days.")) == [
        'expected a call of order {"number": 71}, but its number was 72',
        "expected a call of find, but there was none",
        'expected "14" in the reply',
    ]
    await models[0].close()


@pytest.mark.slow
async def test_an_answer_with_sources_replays_against_the_documents_as_they_are(helper, store):
    rules = "# Refunds\n\nA refund takes 14 days."
    document = helper.yard.write("bots/helper/knowledge/refunds.md", rules)
    await helper.serve(servers={})
    query = "refund"

    def respond(body):
        if not (results := tool_results(body)):
            return call("search_knowledge", query=query)
        found = re.search(r"(\[\w+\]).*?(\d+ days)", results[-1], re.DOTALL)
        return say(f"It takes {found[2]} {found[1]}." if found else "I do not know.")

    helper.model.respond = respond
    text = scenario_text([await store.journal.run((await helper.ask("How long?")).run)])
    root, bot = helper.yard.root, helper.project.bot("helper")
    scenario = read_scenario(root, helper.yard.write("bots/helper/tests/a.toml", text), bot)
    models = open_models(bot.settings.model, {}, helper.yard.home, root=root)

    query = "how long does a refund take"
    assert scenario.stub == () and scenario.run[0].expect.reply == ("14",)
    assert await play(root, "helper", scenario, None) is None
    assert await play(root, "helper", scenario, lambda _: models) is None
    document.write_text(rules.replace("14", "30"))
    [changed] = (await play(root, "helper", scenario, lambda _: models)).problems
    document.rename(document.with_name("other.md"))
    [gone] = (await play(root, "helper", scenario, None)).problems
    assert changed == 'expected "14" in the reply' and 'lacked "refunds.md"' in gone
    await models[0].close()


@pytest.mark.slow
async def test_a_run_that_was_rated_down_becomes_a_scenario_that_a_better_answer_passes(
    helper, store
):
    yard, model, telegram = helper.yard, helper.model, helper.telegram
    yard.bot(model.toml, telegram.toml(desks=["-500"]))
    await yard.serve()
    model.script(say("We sell kettles."), say(BAD), say("Nine to five."))
    for count, (text, topic) in enumerate([("What do you sell?", 7), ("Refunds?", 7)], 1):
        telegram.say(text, chat=-500, topic=topic)
        await telegram.replies(count, -500)
    await telegram.press("👎", chat=-500)
    telegram.say("When are you open?", chat=-500, topic=8)
    await telegram.replies(3, -500)
    await telegram.press("👍", chat=-500)
    await until(lambda: not telegram.unconfirmed)

    [saved] = (await yard.cli("test", "--record-rated-down", "--json")).lines
    file = yard.root / saved["file"]
    written = tomllib.loads(file.read_text())
    assert [run["say"] for run in written["run"]] == ["What do you sell?", "Refunds?"]
    assert (written["channel"], written["shared"], written["desk"]) == ("telegram", True, "-500")
    assert not any("model" in run or "reply" in run.get("expect", {}) for run in written["run"])
    file.write_text(f"# edited\n{file.read_text()}")
    assert (await yard.cli("test", "--record-rated-down", "--json")).lines[0]["outcome"] == "kept"
    assert file.read_text().startswith("# edited")

    kettles = say("Kettles.")
    model.script(kettles, say(BAD), kettles, say("No refunds."), say("The same.\nFAIL"))
    model.script(kettles, say("Within 30 days."), say("It answers.\n**PASS**"))
    done = await yard.cli("test", "--live", "--repeat", "3", "--json")

    [row] = rows(done)
    assert (done.code, row["outcome"], row["plays"], row["passes"]) == (1, "failed", 3, 1)
    same, judged = (failure["problems"][0] for failure in row["failures"])
    assert same == f'expected no "{BAD}" in the reply' and judged.endswith(": The same.")
    case = json.loads(last_user(model.requests[-1]))
    assert case["reply"] == "Within 30 days." and BAD in case["criterion"]


@pytest.mark.slow
async def test_repeats_give_rates_and_costs_that_tell_two_versions_apart(yard, model):
    priced = f"{model.toml}\nprice = {{ input = 1000, output = 2000 }}"
    judge = model.table("[models.judge]")
    yard.write("bots/helper/tests/a.toml", '[[run]]\nsay = "hi"\nexpect.judge = "It is polite."')

    def respond(body):
        if "You judge" in (system := text_of(body["messages"][0])):
            return say("PASS" if "Welcome" in last_user(body) else "FAIL: it is curt.")
        # The delay outlasts what the first play's store said about the provider.
        return say("Welcome!", delay=1) if "Be kind" in system else say("What.")

    model.respond = respond
    yard.bot(priced, judge, "[limits]\nusd_per_run = 50\nusd_per_user_day = 50")
    [before] = rows(await yard.cli("test", "--live", "--repeat", "2", "--json"))
    yard.write("bots/helper/AGENTS.md", "Be kind.")
    after = await yard.cli("test", "--live", "--repeat", "2")

    assert (before["pass_rate"], before["tokens"], before["judge_tokens"]) == (0, 30, 30)
    assert before["usd"] == pytest.approx(0.04) and before["judge_usd"] is None
    assert before["problems"] == ['the judge failed "It is polite.": it is curt.']
    assert after.code == 0 and "helper/a  2 of 2  $0.0400 for 30 tokens" in after.out
    assert "2 of 2 plays passed (100%), by helper " in after.out
    assert before["version"] not in after.out


@pytest.mark.slow
async def test_a_run_is_saved_by_its_id_and_a_slip_loses_nothing(helper):
    await helper.serve(servers={})
    run, cli = (await helper.ask("Refunds?", say(BAD))).run, helper.yard.cli
    saving = ("test", "helper", "refunds", "--record", run)
    assert (await cli(*saving, "--bad", "--judge", "It offers a refund.")).code == 0
    again = await cli(*saving)

    [written] = tomllib.loads((helper.yard.root / "bots/helper/tests/refunds.toml").read_text())[
        "run"
    ]
    assert written["expect"] == {"reply_lacks": BAD, "judge": "It offers a refund.", "ends": "done"}
    assert again.code == 1 and "refunds.toml exists" in again.err
    assert 'no run has the id "nope"' in (await cli("test", "--record", "nope")).err
    slip = await cli("test", "--bad")
    assert slip.code == 2 and "--bad goes with --record" in slip.err


async def test_only_a_clear_verdict_passes(yard, model):

    yard.bot(model.toml)
    [remote] = open_models(
        load_project(yard.root).bot().settings.model, {}, yard.home, root=yard.root
    )
    judge = Judge(remote, Bill())

    async def objection(step):
        model.script(step)
        return await judge.objection("It is polite.", ["hi"], Outcome([], "Hello.", "done", ""))

    assert await objection(say("It does not fail to greet.\nVerdict: PASS")) == ""
    assert "failed" in await objection(say("It would PASS if it were warmer.\nFAIL"))
    assert "no verdict" in await objection(say("PASS\nor maybe\nFAIL"))
    assert "no verdict" in await objection(say("I cannot pass judgement."))
    assert (await objection(say(""))).endswith(": its answer was empty")
    assert "could not be asked" in await objection(fail(400))
    await remote.close()


def test_what_was_copied_is_essential_and_what_was_worded_is_not():
    args = {"id": "A-17", "query": "A-17", "limit": 5, "city": "Rome", "note": "to Rome", "n": 1}
    known = "Send 5 of A-17 to Rome"
    assert key_arguments(args, known, write=False) == {"id": "A-17"}
    assert key_arguments(args, known, write=True) == {"id": "A-17", "city": "Rome"}
    reply = "12. For order 71, error E404 means 1,500.50 EUR in 3 or 99 days [12] https://a.io/44."
    results = "12 71 E404: 1,500.50 EUR, 3 days, 44"
    assert key_figures(reply, results, "order 71") == ["E404", "1,500.50"]
    assert key_figures("退款需要30天。", "30天内退款", "") == ["30"]
