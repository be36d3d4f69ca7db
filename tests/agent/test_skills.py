import json

from botyard.facts import RunStarted
from tests.support.model import call, calls, say, tool_names


def skill(helper, name="refunds", body="Ask for the order first.", front=""):
    text = f"---\nname: {name}\ndescription: Handles {name}.\n{front}\n---\n{body}"
    helper.yard.write(f"bots/helper/skills/{name}/SKILL.md", text)


async def test_only_the_index_is_resident_and_loading_brings_body_files_and_tools(helper):
    skill(helper, front="allowed-tools: crm__refund crm__lookup")
    helper.yard.write("bots/helper/skills/refunds/policy.md", "Thirty days.")
    await helper.serve('[tools]\ndeny = ["crm__lookup"]')
    load = [
        call("load_skill", name="refunds", file=file)
        for file in ("", "policy.md", "../../bot.toml")
    ]

    helper.model.script(*load, call("crm__refund", order="7", amount=1))
    helper.telegram.say("refund me")
    await helper.telegram.sees("Approval needed")

    first, last = helper.model.requests[0], helper.model.requests[-1]
    assert "refunds: Handles refunds." in first["messages"][0]["content"]
    assert "Ask for the order" not in json.dumps(first)
    body, file, outside = helper.results
    assert "Ask for the order first." in body
    assert (file, "api_key" in outside) == ("Thirty days.", False)
    assert [name for name in tool_names(last) if "crm" in name] == ["crm__refund"]
    assert helper.effects == []


async def test_an_edit_reaches_an_open_session_and_each_run_records_its_version(helper):
    skill(helper)
    await helper.serve(servers={})
    await helper.ask("one", call("load_skill", name="refunds"), say("ok"))

    await helper.edit(lambda: skill(helper, body="Never refund on Sundays."))
    await helper.ask("two", say("ok"))

    seen = json.dumps(helper.model.requests[-1])
    assert ("Never refund" in seen, "Ask for the order" in seen) == (True, False)
    assert len({run.version for run in await helper.facts(RunStarted)}) == 2


async def test_a_skill_narrows_its_run_and_no_later_one(helper):
    skill(helper, front='allowed-tools: crm__lookup\nmetadata:\n  botyard-narrow: "true"')
    await helper.serve()
    echo, lookup = call("crm__echo", text="x"), call("crm__lookup", name="An")

    await helper.ask("one", call("load_skill", name="refunds"), echo, lookup, say("ok"))
    await helper.ask("two", echo, say("ok"))

    assert [status for _, status in await helper.statuses()] == ["done", "denied", "done", "done"]


async def test_a_required_tool_is_checked_from_receipts(helper):
    skill(helper, front="metadata:\n  botyard-requires: crm__lookup")
    await helper.serve()
    load, claim = call("load_skill", name="refunds"), say("I looked it up.")

    mended = await helper.ask("one", load, claim, call("crm__lookup", name="An"), say("Gold."))
    stubborn = await helper.ask("two", load, claim, claim)

    assert (mended.notice, (await helper.telegram.replies())[0]) == ("", "Gold.")
    assert "without trying crm__lookup" in stubborn.notice


async def test_hundreds_of_skills_are_searched_and_not_listed(helper):
    for n in range(300):
        skill(helper, f"topic-{n}")
    skill(helper, "invoices")
    await helper.serve(servers={})

    await helper.ask(
        "go",
        call("discover_tools", query="invoice"),
        call("load_skill", name="an invoice"),
        say("ok"),
    )

    assert len(helper.model.requests[0]["messages"][0]["content"]) < 1000
    assert all("invoices: Handles invoices." in result for result in helper.results)


async def test_a_tool_that_is_taken_for_a_skill_is_named_as_one_and_made_ready(helper):
    skill(helper)
    await helper.serve('[tools]\ndeny = ["crm__refund"]')
    names = ("crm__lookup", "crm", "crm__refund")

    await helper.ask("go", calls(*[("load_skill", {"name": name}) for name in names]), say("ok"))

    tool, category, denied = (result.partition("\n")[0] for result in helper.results)
    assert tool == '"crm__lookup" is a tool, not a skill. It is ready: call crm__lookup directly.'
    assert category.endswith('not a skill. Load them with discover_tools(category="crm").')
    assert denied.startswith('No skill is named "crm__refund"')
    before, after = ([n for n in tool_names(body) if "crm" in n] for body in helper.model.requests)
    assert (before, after) == ([], ["crm__lookup"])


async def test_a_skill_that_is_taken_for_a_tool_is_named_as_one(helper):
    skill(helper)
    skill(helper, "deploy", front="disable-model-invocation: true")
    await helper.serve(servers={})

    await helper.ask("go", calls(("refunds", {}), ("deploy", {})), say("ok"))

    known, manual = helper.results
    assert known == '"refunds" is a skill, not a tool. Read it with load_skill(name="refunds").'
    assert manual.startswith('No tool is named "deploy"')
