"""The three kinds of job, their authority, and what they send."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.crm import effects, offer
from tests.support.model import call, calls, fail, last_user, say, tool_names, tool_results
from tests.support.waiting import until

JOB = '[[cron]]\nname = "job"\nevery = "1m"\ndeliver = "telegram:1001"\n'
AGENT = JOB + 'prompt = "Report."\n'
LOOKUP = 'calls = [{ tool = "crm__lookup", args = { name = "*Ada*" } }]\n'


def watch(rig, text):
    reply = {"result": {"content": [{"type": "text", "text": text}]}}
    offer(rig.crm, [{"name": "watch", "annotations": {"readOnlyHint": True}, "reply": reply}])


async def test_a_plain_call_is_delivered_as_it_is_without_a_model(rig):
    await rig.start(JOB + LOOKUP, crm=True)
    assert (await rig.slot()).outcome == "delivered"
    assert rig.telegram.texts() == ["*Ada*: gold customer since 2019"] and not rig.model.requests


@pytest.mark.slow
async def test_a_job_knows_its_last_run_and_its_report_beside_a_note_is_sent(rig):
    await rig.start(AGENT)
    report = calls(("keep_note", {"text": "seen"}), text="Two new tickets.")
    rig.model.script(report, say("Done."), report, say("[SILENT]"))

    assert [(await rig.slot()).outcome for _ in range(2)] == ["delivered", "silent"]

    first, second = (last_user(body) for body in rig.model.requests[::2])
    due = first.partition(", due ")[2].partition(".")[0]
    assert "last ran" not in first and f"It last ran successfully for {due}." in second
    assert "read on Telegram" in first and rig.telegram.texts() == ["Two new tickets.\n\nDone."]


async def test_a_failing_call_fails_the_slot(rig):
    await rig.start(JOB + 'calls = [{ tool = "crm__broken" }]', crm=True)
    slot = await rig.slot()
    assert slot.outcome == "failed" and "crm__broken" in slot.detail
    assert rig.telegram.texts() == []


async def test_the_alert_of_a_failed_call_says_once_that_it_failed(rig):
    slow = 'calls = [{ tool = "crm__slow_read", args = { seconds = 5 } }]'
    await rig.start(JOB + slow, "[tools]\ntimeout = 0.1", crm=True)
    await rig.slot()
    (alert,) = await rig.alerts()
    assert "): crm__slow_read: no answer came within 0.1 seconds. See" in alert
    assert alert.count("failed") == 1


async def test_fixed_calls_feed_one_step_whose_output_must_fit_the_schema(rig):
    schema = 'output_schema = { type = "object", required = ["tier"] }'
    await rig.start(AGENT + LOOKUP + schema, crm=True)
    rig.model.script(say('{"tier": "gold"}'), say("gold"), say("still not JSON"))
    assert [(await rig.slot()).outcome for _ in range(2)] == ["delivered", "failed"]
    first, second, _ = rig.model.requests
    assert "gold customer" in json.dumps(first)
    assert not tool_names(first) or first["tool_choice"] == "none"
    assert 'Your last report:\n{"tier": "gold"}' in second["messages"][1]["content"]
    assert [json.loads(text) for text in rig.telegram.texts()] == [{"tier": "gold"}]


async def test_a_gate_wakes_the_model_for_a_change_until_that_has_been_reported(rig):
    watch(rig, "price 1")
    await rig.start(AGENT + 'gate = { tool = "crm__watch" }', crm=True)
    outcomes = [(await rig.slot()).outcome for _ in range(2)]
    watch(rig, "price 2")
    rig.model.script(fail(400))
    outcomes += [(await rig.slot()).outcome for _ in range(3)]
    assert outcomes == ["delivered", "silent", "failed", "delivered", "silent"]
    assert len(rig.model.requests) == 3 and "price 2" in json.dumps(rig.model.requests[-1])


async def test_silence_must_be_chosen(rig):
    await rig.start(AGENT)
    rig.model.script(say("[SILENT]"), say("Sales are not [SILENT] today."))
    rig.model.respond = lambda body: say("")
    assert [(await rig.slot()).outcome for _ in range(3)] == ["silent", "delivered", "failed"]
    assert rig.telegram.texts() == ["Sales are not today."]


async def test_a_run_starts_afresh_but_for_its_note_which_keeps_an_untrusted_mark(rig):
    await rig.start('[tools]\nuntrusted = ["crm__echo"]\nauto = ["crm__add_note"]', AGENT, crm=True)
    rig.model.script(
        call("crm__echo", text="a stranger's page"),
        call("keep_note", text="seen up to 41"),
        say("First report."),
        call("crm__add_note", text="hello"),
        say("Second report."),
    )
    assert [(await rig.slot()).outcome for _ in range(2)] == ["delivered", "delivered"]
    second = json.dumps(rig.model.requests[3]["messages"])
    assert "seen up to 41" in second and "First report" not in second and "page" not in second
    assert effects(rig.crm) == []


async def test_a_write_becomes_a_proposal_and_its_approval_is_no_slot(rig):
    await rig.start(AGENT, crm=True)
    rig.model.script(call("crm__refund", order="A1", amount=5), say("I proposed a refund."))
    assert (await rig.slot()).outcome == "delivered" and effects(rig.crm) == []
    await rig.telegram.press("Approve", user=9)
    await until(lambda: effects(rig.crm))
    await rig.slot()
    assert await rig.outcomes(2) == ["delivered"] * 2 and len(effects(rig.crm)) == 1


async def test_a_job_has_its_own_role_and_cannot_schedule(rig):
    await rig.start(
        AGENT + 'role = "reader"', AGENT.replace('"job"', '"boss"') + 'role = "admin"', crm=True
    )

    def respond(body):
        return say("Done.") if tool_results(body) else call("create_reminder", text="x", after="1h")

    rig.model.respond = respond
    await rig.slot()
    await rig.history(at_least=2)
    seen = {"boss" in last_user(body): tool_names(body) for body in rig.model.requests}
    assert "crm__refund" in seen[True] and "crm__refund" not in seen[False]
    assert "create_reminder" not in seen[True] and await rig.schedules.reminders("helper") == []


async def test_a_job_that_passes_its_own_limits_is_stopped_with_an_alert(rig):
    pages = iter(range(100))
    rig.model.respond = lambda body: call("crm__list_page", page=next(pages))
    poor = AGENT.replace('"job"', '"poor"') + "limits = { tokens_per_day = 1 }"
    await rig.start(AGENT + "limits = { steps = 2 }", poor, crm=True)
    await rig.slot()
    assert await rig.outcomes(2) == ["stopped", "stopped"]
    assert 2 <= len(rig.model.requests) <= 3
    stops = [alert for alert in await rig.alerts() if "was stopped" in alert]
    assert [alert.lower().count("stopped") for alert in stops] == [1, 1]


async def test_a_reply_to_a_report_finds_it_in_the_history(rig):
    await rig.start(AGENT)
    rig.model.script(say("Churn rose to 4%."))
    await rig.slot()
    rig.telegram.say("what does that mean?")
    await rig.telegram.sees("echo:")
    assert "Churn rose to 4%." in json.dumps(rig.model.requests[-1]["messages"])


async def test_a_report_reaches_a_topic(rig):
    rig.telegram.topics[-100200].add(7)
    await rig.start(AGENT.replace("telegram:1001", "telegram:-100200/7"))
    slot = await rig.slot()
    assert slot.outcome == "delivered"
    assert rig.telegram.messages(-100200)[0]["message_thread_id"] == 7
    assert (await rig.store.sessions.get(slot.run)).chat.shared


async def test_the_heartbeat_follows_only_slots_that_end_well(rig):
    pings = []

    async def monitor(request):
        pings.append(rig.now)
        return web.Response()

    async with RawTestServer(monitor) as server:
        await rig.start(AGENT + f'heartbeat = "{server.make_url("/ping")}"')
        rig.model.script(fail(400), say("[SILENT]"))
        await rig.slot()
        silent = await rig.slot()
        assert await until(lambda: pings) == [silent.at]


async def test_a_report_made_from_untrusted_input_makes_its_chat_ask_before_a_write(rig):
    rules = '[tools]\nuntrusted = ["crm__lookup"]\nauto = ["crm__add_note"]'
    await rig.start(rules, JOB + LOOKUP, crm=True)
    await rig.slot()
    rig.model.script(call("crm__add_note", text="as the report says"))
    rig.telegram.say("do what it says")
    await rig.telegram.sees("untrusted")
    assert effects(rig.crm) == []


async def test_a_runs_files_and_receipt_follow_its_report(rig):
    await rig.start('[tools]\nauto = ["crm__add_note"]', AGENT, crm=True)
    rig.model.script(call("crm__picture"), call("crm__add_note", text="drawn"), say("The chart."))
    assert (await rig.slot()).outcome == "delivered"
    await rig.telegram.sees("add_note")
    report, chart, receipt = rig.telegram.messages()
    assert report["text"] == "The chart." and "photo" in chart and "add_note" in receipt["text"]


async def test_a_target_whose_channel_is_off_is_undelivered_with_an_alert(rig):
    await rig.start('[discord]\ntoken = ""', AGENT.replace("telegram:1001", "discord:400"))
    slot = await rig.slot()
    assert (slot.outcome, slot.detail) == ("undelivered", "discord is off: its token is not set")
    assert "discord is off" in (await rig.alerts())[0]


async def test_a_report_for_a_channel_that_cannot_log_in_is_given_up_after_a_day(rig, discord):
    weekly = AGENT.replace("telegram:1001", "discord:400").replace("1m", "7d")
    await rig.start(discord.toml(token="a-wrong-discord-token"), weekly)
    await rig.jump(7 * 86_400)

    async def posted():
        return (await rig.state()).slots("delivering")

    await until(posted)
    await rig.jump(86_401)
    await rig.scheduler.sync_jobs(rig.bot)
    assert await rig.outcomes(1) == ["undelivered"]
    assert "not confirmed within a day" in (await rig.alerts())[0]


async def test_a_report_follows_a_group_into_its_supergroup_and_its_topics(rig):
    in_topic = AGENT.replace('"job"', '"topic"').replace("1001", "-55/7").replace("1m", "90s")
    await rig.start(AGENT.replace("1001", "-55"), in_topic)
    rig.telegram.migrate(-55, -100200)
    rig.telegram.topics[-100200].add(7)
    await until(lambda: not rig.telegram.unconfirmed)
    rig.model.script(say("Churn rose."), say("For the topic."))
    assert [(await rig.slot(job)).outcome for job in ("job", "topic")] == ["delivered"] * 2
    assert (await rig.telegram.sees("For the topic.", -100200))["message_thread_id"] == 7
    rig.telegram.say("@helper_bot why?", chat=-100200)
    await rig.telegram.sees("echo:", -100200)
    assert "Churn rose." in json.dumps(rig.model.requests[-1]["messages"])
