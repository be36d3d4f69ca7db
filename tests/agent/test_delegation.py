import pytest

from tests.support.crm import crm_server
from tests.support.helper import ADMIN
from tests.support.model import ScriptedModel, call, hang, last_user, say
from tests.support.waiting import until

DELEGATES = 'delegates = ["clerk"]'
HAND_OVER = call("delegate", bot="clerk", task="Note that An called.")
PRICE = "price = { input = 0, output = 1000 }\nmax_tokens = 256\n"


@pytest.fixture
async def clerk(helper):
    async with ScriptedModel() as model:
        tables = ('delegates = ["helper"]', model.toml + PRICE, '[tools]\nauto = ["crm__add_note"]')
        helper.yard.bot(*tables, name="clerk", servers={"crm": crm_server(helper.crm)})
        yield model


async def test_the_result_comes_back_as_input_to_the_same_run(helper, clerk):
    await helper.serve(top=DELEGATES)
    clerk.script(call("crm__add_note", text="An called"), say("Noted.", delay=0.5))

    ended = await helper.ask("tell the clerk", HAND_OVER, say("Asked."), say("The clerk did it."))

    assert ended.state == "done"
    assert (await helper.telegram.replies(2))[:2] == ["Asked.", "The clerk did it."]
    assert "Noted." in last_user(helper.model.requests[-1])
    assert "crm__add_note: done" in last_user(helper.model.requests[-1])
    assert (await helper.audit())[-1]["user"] == "telegram:1001"


async def test_the_other_bot_has_no_more_authority_than_the_caller(helper, clerk):
    await helper.serve('[roles.member]\ntools = ["delegate", "crm__lookup"]', top=DELEGATES)
    clerk.script(call("crm__add_note", text="x"), say("I cannot."))

    await helper.ask("go", HAND_OVER)

    assert ("crm__add_note", "denied") in await helper.statuses()
    assert helper.effects == []


async def test_the_untrusted_mark_passes_and_the_callers_admins_decide(helper, clerk):
    await helper.serve('[tools]\nuntrusted = ["crm__echo"]', top=DELEGATES)
    clerk.script(call("crm__add_note", text="x"), say("Proposed."))

    await helper.ask("go", call("crm__echo", text="page"), HAND_OVER)
    assert helper.effects == []
    await helper.telegram.press("Approve", ADMIN)

    await helper.telegram.sees("crm__add_note: done", ADMIN)
    assert helper.effects == [("add_note", {"text": "x"})]


async def test_both_bots_spend_from_one_budget(helper, clerk):
    await helper.serve("[limits]\nusd_per_run = 1.0", top=DELEGATES, model=PRICE)
    clerk.respond = lambda body: say("", usage=(1, 250)) if clerk.count > 9 else spend(clerk.count)

    def spend(n):
        step = call("crm__echo", text=str(n))
        step.usage = (1, 250)
        return step

    ended = await helper.ask("go", HAND_OVER, say("Asked."))

    assert (clerk.count, ended.reason) == (3, "budget")


async def test_delegation_has_a_depth_limit(helper, clerk):
    await helper.serve("[limits]\ndelegation_depth = 1", top=DELEGATES)
    clerk.script(call("delegate", bot="helper", task="You do it."), say("I must."))

    await helper.ask("go", HAND_OVER)

    assert "1 deep at most" in clerk.tool_results(clerk.requests[-1])[0]


async def test_stop_reaches_the_other_bot(helper, clerk):
    await helper.serve(top=DELEGATES)
    clerk.script(hang())
    helper.model.script(HAND_OVER, say("Asked."))
    helper.telegram.say("go")
    await until(lambda: clerk.open_streams)
    await helper.telegram.sees("Asked.")

    helper.telegram.say("/stop")

    assert (await helper.ended()).state == "cancelled"
    await until(lambda: not clerk.open_streams)
