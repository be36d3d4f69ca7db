import asyncio
import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from botyard.messages import Chat, Person
from botyard.store.redis.schedules import Reminder, Schedules, Timing
from tests.support.crm import started
from tests.support.model import call, calls, hang, last_user, say, tool_names, tool_results
from tests.support.waiting import until


async def use(rig, tool, user=1001, chat=None, **args):
    """Has the model call a tool for a user. Returns the result."""
    rig.telegram.privacy_mode = False
    mark = f"Done {time.monotonic_ns()}"
    rig.model.script(call(tool, **args), say(mark))
    rig.telegram.say("@helper_bot please", user=user, chat=chat)
    await rig.telegram.sees(mark, chat=chat or user)
    return tool_results(rig.model.requests[-1])[-1]


async def only_reminder(rig):
    (state,) = await rig.schedules.reminders("helper")
    return state


async def test_a_reminder_is_confirmed_and_sent_in_its_persons_time_zone_without_a_model(rig):
    await rig.start()
    found = await use(rig, "discover_tools", query="remind me tomorrow")
    assert "create_reminder" in found and "create_reminder" not in tool_names(rig.model.requests[0])
    await use(rig, "set_timezone", timezone="Asia/Tokyo")
    result = await use(rig, "create_reminder", text="Call *Ada*", at="2099-01-02T09:00")
    confirmation = "Reminder set for Fri 2099-01-02 09:00 Asia/Tokyo."
    assert confirmation in result and confirmation in rig.telegram.texts()

    asked = len(rig.model.requests)
    slot = await rig.slot((await only_reminder(rig)).name)
    assert slot.at == datetime.fromisoformat("2099-01-02T00:00Z").timestamp()
    assert slot.outcome == "delivered" and rig.telegram.texts()[-1] == "Reminder: Call *Ada*"
    assert len(rig.model.requests) == asked
    assert await rig.schedules.of_person("helper", "telegram:1001") == []


async def test_mending_a_reminders_time_zone_begins_with_cancelling_it(rig):
    await rig.start()
    result = await use(rig, "create_reminder", text="Call Ada", at="2099-01-02T09:00")
    assert "the bot's time zone" in result and "cancel this reminder, use set_timezone" in result


async def test_a_repetition_is_confirmed_in_words(rig):
    await rig.start()
    for when, words in [
        ({"schedule": "0 18 * * mon-fri"}, ", then at 18:00 on Monday through Friday."),
        ({"schedule": "@monthly"}, ", then at 00:00 on the first day of every month."),
        ({"every": "4h"}, ", then every 4h."),
    ]:
        await use(rig, "create_reminder", text="Stretch", **when)
        assert any(text.endswith(words) for text in rig.telegram.texts())


async def test_the_model_is_told_when_a_reminder_was_sent_in_its_persons_time_zone(rig):
    await rig.start()
    await use(rig, "set_timezone", timezone="Asia/Tokyo")
    await use(rig, "create_reminder", text="Call Ada", after="1h")
    before = datetime.now(ZoneInfo("Asia/Tokyo")).replace(second=0, microsecond=0, tzinfo=None)
    await rig.slot((await only_reminder(rig)).name)
    await use(rig, "list_reminders")

    texts = [message["content"] for message in rig.model.requests[-1]["messages"]]
    line = texts[texts.index("Reminder: Call Ada") - 1]
    sent = datetime.strptime(line, "[runtime] Added to the chat on %a %Y-%m-%d %H:%M Asia/Tokyo:")
    assert 0 <= (sent - before).total_seconds() <= 120


async def test_a_tasks_hint_comes_from_its_own_words_and_not_from_the_runtimes(rig):
    await rig.start()
    await use(rig, "create_reminder", text="Write a haiku.", after="1h", task=True)
    rig.model.script(say("Old pond."))
    await rig.slot((await only_reminder(rig)).name)
    asked = last_user(rig.model.requests[-1])
    assert "Write a haiku." in asked and "_task" not in asked


async def test_a_task_runs_as_its_person_cannot_schedule_and_ends_with_their_membership(rig):
    await rig.start()
    await use(rig, "create_reminder", text="Sum up the week.", schedule="0 9 * * mon", task=True)
    name = (await only_reminder(rig)).name
    rig.model.script(call("create_reminder", text="Again.", after="7d"), say("A calm week."))
    slot = await rig.slot(name)
    assert slot.outcome == "delivered" and "A calm week." in rig.telegram.texts()
    assert "Sum up the week." in last_user(rig.model.requests[-1])
    assert (await rig.store.sessions.get(slot.run)).owner == "telegram:1001"
    assert (await only_reminder(rig)).name == name

    await rig.edit(allow=[1002])
    asked = len(rig.model.requests)
    assert (await rig.slot(name)).outcome == "skipped"
    assert len(rig.model.requests) == asked and await rig.schedules.reminders("helper") == []


async def test_nobody_sees_or_cancels_anothers_reminder_nor_a_private_one_in_a_group(rig):
    await rig.start()
    await use(rig, "create_reminder", text="See the doctor", after="2h")
    short = (await only_reminder(rig)).name.partition(".")[2]
    assert "doctor" not in await use(rig, "list_reminders", user=1002)
    assert "doctor" not in await use(rig, "list_reminders", chat=-100200)
    assert "no reminder" in await use(rig, "cancel_reminder", user=1002, id=short)
    listed = await use(rig, "list_reminders")
    assert short in listed and "doctor" in listed
    await use(rig, "cancel_reminder", id=short)
    assert await rig.schedules.soonest("helper", 1) == []


async def test_bad_times_short_intervals_and_a_full_quota_are_refused(rig):
    await rig.start("[limits]\nreminders = 1")
    for when, words in [
        ({"at": "2020-01-01T09:00"}, "has passed"),
        ({"at": "tomorrow"}, "at:"),
        ({"every": "1m"}, "at most every 5m"),
        ({"schedule": "0,1 9 1 1 *"}, "at most every 5m"),
        ({"schedule": "@daily", "after": "1h"}, "give one of"),
        ({"every": "1h"}, "Reminder set"),
        ({"every": "2h"}, "Cancel one"),
    ]:
        assert words in await use(rig, "create_reminder", text="Stretch", **when)
    assert "Europe/Berlin" in await use(rig, "set_timezone", timezone="Europe/Berln")
    assert (await only_reminder(rig)).timing.every == 3600


async def test_after_downtime_a_reminder_says_that_it_is_late_or_that_it_was_missed(rig):
    await rig.start()
    await use(rig, "create_reminder", text="Old", after="1h")
    await use(rig, "create_reminder", text="Recent", after="40h")
    await rig.jump(48 * 3600)
    assert await rig.outcomes(2) == ["missed", "delivered"]
    await rig.telegram.sees('Your reminder "Old" missed')
    assert (await rig.telegram.sees("Recent"))["text"].startswith("Reminder (due ")
    assert "Old" not in json.dumps(await rig.alerts())


async def test_a_missed_reminder_does_not_use_up_the_alert_for_a_missed_job(rig):
    await rig.start('[[cron]]\nname = "report"\nevery = "1d"\nprompt = "Go."')
    await use(rig, "create_reminder", text="Old", after="1m")
    await rig.jump(3 * 86_400)
    await rig.telegram.sees('Your reminder "Old" missed')
    alerts = "\n".join(await rig.alerts())
    assert 'Job "report" missed' in alerts and "A reminder of telegram:1001 missed" in alerts


async def test_erasure_removes_one_persons_reminders_and_time_zone(rig):
    await rig.start()
    await use(rig, "set_timezone", timezone="Asia/Tokyo")
    for user in (1001, 1002):
        await use(rig, "create_reminder", user=user, text="Stretch", every="1h")
    assert await rig.schedules.erase_person("helper", "telegram:1001") == 1
    assert await rig.schedules.zone("helper", "telegram:1001") is None
    left = await only_reminder(rig)
    assert left.reminder.person.id == "telegram:1002"
    assert await rig.schedules.soonest("helper", 9) == [(left.name, left.next)]


@pytest.mark.slow
async def test_ten_thousand_idle_reminders_are_not_even_looked_at(yard, store):
    reminder = Reminder(Person("terminal:me"), Chat("helper", "terminal", "me"), "Stretch")
    later = time.time() + 86_400
    await store.apply(
        op
        for n in range(10_000)
        for op in Schedules.add_ops(
            "helper", f"reminder.{n}", reminder, Timing("UTC", at=later), later
        )
    )
    yard.bot()
    monitor, seen = store.connection.dedicated(), []
    await monitor.send_command("MONITOR")

    async def listen():
        while True:
            if "by:cron:" in (line := await monitor.read_response()):
                seen.append(line)

    listening = asyncio.create_task(listen())
    await yard.serve(worker=False)
    await until(lambda: any("ZRANGE" in line for line in seen))
    await asyncio.sleep(2.2)  # two of the scheduler's own waits
    listening.cancel()
    await monitor.disconnect()
    assert len(seen) <= 6 and not any("reminder." in line for line in seen), seen


async def test_a_task_keeps_the_narrowed_tools_of_the_chat_that_it_was_made_in(rig, discord):
    desk = '[discord.desk.400]\ntools = ["create_reminder", "crm__lookup"]'
    await rig.start(discord.toml(desks=[400]), desk, crm=True)
    await discord.connected()
    rig.model.script(
        call("create_reminder", text="Look Ada up.", after="1h", task=True), say("Set.")
    )
    discord.say("later, please", channel=400)
    await until(lambda: len(rig.model.requests) == 2)
    rig.model.script(call("crm__echo", text="out of bounds"), call("crm__lookup", name="Ada"))
    assert (await rig.slot((await only_reminder(rig)).name)).outcome == "delivered"
    assert [started_call["tool"] for started_call in started(rig.crm)] == ["lookup"]


async def test_calls_in_one_step_see_each_others_time_zone_and_quota(rig):
    await rig.start("[limits]\nreminders = 1")
    create = ("create_reminder", {"text": "Stretch", "schedule": "0 9 * * *"})
    again = ("create_reminder", {"text": "Drink", "schedule": "0 10 * * *"})
    rig.model.script(calls(("set_timezone", {"timezone": "Asia/Tokyo"}), create, again), say("Ok."))
    rig.telegram.say("I am in Tokyo")
    await rig.telegram.sees("Ok.")
    assert (await only_reminder(rig)).timing.zone == "Asia/Tokyo"


async def test_calls_from_several_chats_at_once_keep_to_the_quota(rig, monkeypatch):
    await rig.start("[limits]\nreminders = 2")
    chats, zone = range(-5, 0), Schedules.zone
    together = asyncio.Barrier(len(chats))

    async def zone_for_all_at_once(*args):
        await together.wait()
        return await zone(*args)

    monkeypatch.setattr(Schedules, "zone", zone_for_all_at_once)
    create = call("create_reminder", text="Stretch", after="1h")
    rig.model.respond = lambda body: say("Ok.") if tool_results(body) else create
    for chat in chats:
        rig.telegram.say("@helper_bot remind me", chat=chat)
    for chat in chats:
        await rig.telegram.sees("Ok.", chat)
    assert len(await rig.schedules.reminders("helper")) == 2


async def test_cancelling_a_task_at_work_stops_its_run_and_frees_its_place(rig):
    await rig.start("[limits]\nreminders = 1")
    await use(rig, "create_reminder", text="Sum up.", every="1h", task=True)
    name, asked = (await only_reminder(rig)).name, len(rig.model.requests)
    rig.model.script(hang())
    await rig.jump(3700)
    await until(lambda: len(rig.model.requests) > asked)
    await use(rig, "cancel_reminder", id=name.partition(".")[2])
    (slot,) = await rig.history(at_least=1)
    assert (slot.outcome, slot.detail) == ("stopped", "cancelled")

    async def cancelled():
        return (await rig.store.sessions.get(slot.run)).state == "cancelled"

    await until(cancelled)
    assert await rig.schedules.reminders("helper") == [] and await rig.alerts() == []
    assert "Reminder set" in await use(rig, "create_reminder", text="Next", after="9h")
