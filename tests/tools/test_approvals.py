import asyncio
import time
from datetime import UTC, datetime

import pytest

from botyard.facts import RunMoved
from botyard.messages import Chat, Message, Person
from tests.support.helper import ADMIN, ANN, GROUP
from tests.support.model import call, calls, say
from tests.support.waiting import until

REFUND = call("crm__refund", order="A-7", amount="1,200")
REFUNDED = [("refund", {"order": "A-7", "amount": 1200})]


async def requested(helper, *later_steps):
    helper.model.script(REFUND, *later_steps)
    helper.telegram.say("refund A-7")
    await helper.telegram.sees("Approval needed", ANN)
    return await helper.telegram.sees("Approval needed", ADMIN)


async def test_what_runs_is_what_was_shown_once_and_only_an_admin_decides(helper, store):
    await helper.serve()
    request = await requested(helper, say("Refunded."))
    assert '"amount": 1200' in request["text"]

    assert ((await helper.idle()).state, (await store.queue.backlog()).running) == ("waiting", 0)
    await helper.telegram.press("Approve", ANN)
    assert len(await store.approvals.pending()) == 1

    button = helper.telegram.button("Approve", ADMIN)
    for _ in range(2):
        await helper.telegram.press_data(*button, ADMIN)

    assert (await helper.ended()).state == "done"
    assert helper.effects == REFUNDED
    (line,) = await helper.audit()
    assert (line["user"], line["approver"], line["status"]) == (
        "telegram:1001",
        "telegram:1900",
        "done",
    )


async def test_a_denied_call_never_reaches_the_tool(helper):
    await helper.serve()
    await requested(helper, say("It was denied."))

    await helper.telegram.press("Deny", ADMIN)

    assert "crm__refund: denied" in (await helper.ended()).receipt
    assert helper.effects == []


@pytest.mark.slow
async def test_the_same_button_works_after_a_kill(helper):
    helper.define()
    service = helper.yard.start()
    await requested(helper, say("Refunded."))
    await service.kill()
    helper.yard.start()

    await helper.telegram.press("Approve", ADMIN)

    assert ((await helper.ended()).state, helper.effects) == ("done", REFUNDED)


async def test_an_expired_request_says_so_and_the_run_goes_on(helper):
    await helper.serve('[approvals]\nexpire_after = "1s"')
    await requested(helper, say("Nobody approved."))

    assert "expired" in (await helper.ended()).receipt
    answer = await helper.telegram.press("Approve", ADMIN)

    assert "expired" in answer.lower()
    assert "approved" not in answer.lower()
    assert helper.effects == []


async def test_new_input_leaves_a_proposal_that_a_later_approval_runs(helper):
    await helper.serve()
    await requested(helper, REFUND, say("It is sunny."))
    helper.telegram.say("and the weather?")
    assert "waiting for approval" in (await helper.ended()).receipt
    assert len([text for text in helper.telegram.texts(ADMIN) if "Approval" in text]) == 1

    await helper.telegram.press("Approve", ADMIN)

    await helper.telegram.sees("crm__refund: done")
    assert helper.effects == REFUNDED
    assert [status for _, status in await helper.statuses()] == ["proposed", "done"]
    await helper.ask("did it work?", say("Yes."))
    assert helper.results[-1] == "Refunded 1200 on order A-7."


async def test_an_old_proposal_is_checked_against_todays_membership(helper):
    await helper.serve()
    await requested(helper, say("Later."))
    helper.telegram.say("never mind")
    await helper.ended()
    await helper.redefine(allow=[])

    await helper.telegram.press("Approve", ADMIN)

    assert "denied" in (await helper.ended(2)).receipt
    assert helper.effects == []


async def test_stop_withdraws_the_request(helper, store):
    await helper.serve()
    await requested(helper)

    helper.telegram.say("/stop")

    assert (await helper.ended()).state == "cancelled"
    assert await store.approvals.pending() == []
    assert "approved" not in (await helper.telegram.press("Approve", ADMIN)).lower()


async def test_waiting_is_not_active_time(helper):
    await helper.serve("[limits]\nseconds = 3")
    await requested(helper, say("Refunded."))
    await asyncio.sleep(3.2)

    await helper.telegram.press("Approve", ADMIN)

    assert (await helper.ended()).state == "done"
    assert [move.state for move in await helper.facts(RunMoved)] == ["waiting", "running"]


async def test_a_request_gives_its_deadline_in_the_bots_time_zone(helper, store):
    await helper.serve(top='timezone = "Asia/Tokyo"')
    request = await requested(helper)

    [approval] = await store.approvals.pending()
    there = datetime.fromtimestamp(approval.expires + 9 * 3600, UTC)
    assert request["text"].endswith(f"open until {there:%Y-%m-%d %H:%M} Asia/Tokyo.")


async def test_after_a_timeout_the_same_write_needs_approval(helper):
    await helper.serve('[tools]\nauto = ["*"]\ntimeout = 0.5')
    write = call("crm__slow_write", text="x", after=30)
    helper.model.script(write, write)
    helper.telegram.say("save it")

    await helper.telegram.sees("unknown outcome", ADMIN)

    assert "Outcome unknown" in helper.results[0]
    await until(lambda: helper.effects)
    assert len(helper.effects) == 1


async def test_no_later_write_overtakes_one_that_became_a_proposal(helper):
    await helper.serve('[tools]\nauto = ["crm__add_note"]')
    refund = ("crm__refund", {"order": "1", "amount": 5})
    helper.model.script(calls(refund, ("crm__add_note", {"text": "refunded"})))
    helper.telegram.say("go")
    await helper.telegram.sees("Approval needed")

    await helper.ask("no, wrong customer")

    assert await helper.statuses() == [("crm__refund", "proposed"), ("crm__add_note", "cancelled")]


async def test_the_model_tells_what_an_approved_read_found(helper):
    await helper.serve('[tools]\nask = ["crm__lookup"]')
    helper.model.script(call("crm__lookup", name="An"), say("Waiting."), say("An is gold."))
    helper.telegram.say("go")
    await helper.telegram.sees("Approval needed")
    await helper.ask("and?")

    await helper.telegram.press("Approve", ADMIN)

    await helper.telegram.sees("An is gold.")
    assert "gold customer" in helper.results[-1]


@pytest.mark.parametrize(("minutes_ago", "in_private"), [(1, False), (60, True)])
async def test_an_admin_who_is_not_there_is_asked_in_private(
    helper, store, minutes_ago, in_private
):
    await helper.serve()
    room = Chat("helper", "telegram", str(GROUP), shared=True)
    then = time.time() - 60 * minutes_ago
    await store.inbox.accept(room, Message("m", Person("telegram:1900"), "hi", "inject", at=then))
    helper.model.script(REFUND)
    helper.telegram.say("go", ANN, GROUP)
    await helper.telegram.sees("Approval needed", GROUP)

    helper.telegram.say("/help", ADMIN)
    await helper.telegram.sees("/stop", ADMIN)

    assert ("Approval needed" in helper.telegram.texts(ADMIN)[0]) == in_private
