"""Every slot has one outcome."""

import asyncio
import itertools
import math
import random
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

import pytest

from botyard.clock import Jump
from botyard.messages import derive_id
from botyard.scheduler.job_update import MAX_WAITING
from botyard.scheduler.scheduler import Scheduler
from botyard.store.redis.schedules import HISTORY, Schedules, Slot
from tests.support.model import fail, last_user, say
from tests.support.waiting import until

JOB = '[[cron]]\nname = "job"\nprompt = "Report."\n'
MINUTELY = JOB + 'every = "1m"\n'
DELIVER = 'deliver = "telegram:1001"\n'
HOUR, DAY = 3600, 86_400


def held(model):
    """Keeps the model from answering until the returned event is set."""
    free = asyncio.Event()

    async def respond(body):
        await free.wait()
        return say("Fine.")

    model.respond = respond
    return free


@pytest.mark.parametrize(
    ("zone", "start", "night"),
    [
        ("Europe/Berlin", "2027-03-27T00:00+01:00", ["02:30", "03:00", "02:30"]),
        ("Europe/Berlin", "2027-10-30T00:00+02:00", ["02:30", "02:30", "02:30"]),
        ("Australia/Lord_Howe", "2027-10-02T00:00+10:30", ["02:30", "02:30", "02:30"]),
    ],
)
async def test_daylight_saving_moves_neither_a_morning_nor_a_night_job(rig, zone, start, night):
    table = '[[cron]]\nname = "{}"\nschedule = "{}"\ntimezone = "{}"\nprompt = "Go."'
    await rig.start(
        table.format("night", "30 2 * * *", zone), table.format("day", "0 9 * * *", zone), at=start
    )
    slots = [await rig.slot(job) for _ in range(3) for job in ("night", "day")]
    clocks = [datetime.fromtimestamp(slot.at, ZoneInfo(zone)) for slot in slots]
    assert [f"{clock:%H:%M}" for clock in clocks] == [t for n in night for t in (n, "09:00")]
    assert len({clock.date() for clock in clocks}) == 3
    assert await rig.outcomes(6) == ["done"] * 6 and len(rig.model.requests) == 6


async def test_two_days_off_are_one_line_one_catch_up_and_one_alert(rig):
    daily = '[[cron]]\nname = "daily"\nschedule = "0 9 * * *"\nprompt = "Daily."'
    await rig.start(JOB + 'schedule = "*/5 * * * *"', daily, at="2027-01-04T12:01Z")
    await rig.jump(2 * DAY)
    gap, caught_up = await rig.history("job", 2)
    assert (gap.outcome, gap.count, caught_up.outcome) == ("missed", 575, "done")
    assert gap.detail == "the bot's gateway, store or folder was away"
    assert gap.until == caught_up.at - 300 == gap.at + 574 * 300
    assert [slot.outcome for slot in await rig.history("daily", 2)] == ["missed", "missed"]
    assert len(rig.model.requests) == 1
    (alert,) = await rig.alerts()
    assert "missed" in alert


@pytest.mark.parametrize(
    ("overlap", "outcomes"), [("skip", ["done", "skipped", "skipped"]), ("queue", ["done"] * 3)]
)
async def test_a_scheduler_that_is_a_moment_late_misses_nothing(rig, overlap, outcomes):
    free = held(rig.model)
    await rig.start(JOB + f'every = "1s"\noverlap = "{overlap}"')
    await rig.jump(3)
    free.set()
    assert await rig.outcomes(3) == outcomes
    assert await rig.alerts() == []


async def test_a_scheduler_that_is_over_five_seconds_late_runs_only_the_latest_slot(rig):
    await rig.start(JOB + 'every = "1s"\noverlap = "queue"')
    await rig.jump(7)
    gap, latest = await rig.history("job", 2)
    assert (gap.outcome, gap.count, latest.outcome, latest.at) == ("missed", 6, "done", rig.now)


@pytest.mark.parametrize(
    "go_through_all",
    [Scheduler.sync_jobs, partial(Scheduler.record_jump, jump=Jump(DAY, undone_after=4))],
)
async def test_a_due_slot_does_not_wait_for_a_pass_over_many_jobs(yard, model, go_through_all):
    others = (f'[[cron]]\nname = "n{n}"\nprompt = "Go."\nevery = "1d"' for n in range(250))
    yard.bot(model.toml, MINUTELY, *others)
    serving = await yard.serve(gateway=False, worker=False)
    bot, now = serving.project.bots["helper"], 1_800_000_000
    scheduler = Scheduler(serving.store, lambda: now)
    await scheduler.sync_jobs(bot)

    now += 60
    await go_through_all(scheduler, bot)

    (slot,) = (await serving.store.schedules.get("helper", "job")).open
    assert (slot.at, slot.outcome) == (now, "running")


async def test_a_single_time_fires_once_even_if_its_table_goes_and_comes_back(rig):
    table = JOB + 'at = 2027-01-04T09:00:00\ntimezone = "Asia/Tokyo"'
    await rig.start(table, at="2027-01-03T12:00Z")
    slot = await rig.slot()
    assert slot.at == datetime.fromisoformat("2027-01-04T00:00Z").timestamp()
    for tables in ([], [table]):
        await rig.edit(*tables)
        await rig.scheduler.refresh(rig.bot, "job")
        await rig.jump(60)
    assert await rig.outcomes(1) == ["done"] and (await rig.state()).next is None


async def test_racing_schedulers_fire_a_slot_once_under_an_id_derived_from_it(rig):
    await rig.start(MINUTELY + DELIVER)
    rivals = [Scheduler(rig.store, lambda: rig.now) for _ in range(5)]
    for number in range(1, 4):
        rig.now += 60
        await asyncio.gather(*(rival.tick(rig.bot) for rival in rivals))
        slot = (await rig.history("job", number))[-1]
        assert (slot.outcome, slot.run) == ("delivered", derive_id("helper", "job", rig.now))
    assert len(rig.model.requests) == len(rig.telegram.texts()) == 3


async def test_a_slot_that_finds_its_predecessor_running_is_skipped(rig):
    free = held(rig.model)
    await rig.start(MINUTELY)
    await rig.jump(60)
    await rig.jump(60)
    free.set()
    assert await rig.outcomes(2) == ["done", "skipped"] and len(rig.model.requests) == 1


async def test_queued_slots_run_one_after_the_other_and_their_number_is_bounded(rig):
    free = held(rig.model)
    await rig.start(MINUTELY + 'overlap = "queue"')
    for _ in range(MAX_WAITING + 2):
        await rig.jump(60)
    await until(lambda: rig.model.requests)
    assert len(rig.model.requests) == 1
    free.set()
    assert await rig.outcomes(MAX_WAITING + 2) == ["done"] * (MAX_WAITING + 1) + ["skipped"]


async def test_the_admins_hear_when_no_worker_claims_a_run(rig):
    await rig.start(JOB + 'every = "1h"', worker=False)
    for _ in range(3):
        await rig.jump(HOUR)
    (alert,) = await rig.alerts()
    assert "Is a worker running?" in alert


async def test_an_edit_applies_without_a_restart(rig):
    await rig.start(JOB + 'every = "1d"')
    await rig.edit(MINUTELY.replace("Report.", "Edited."))

    async def retimed():
        return (await rig.state()).next == rig.now + 60

    await until(retimed)
    await rig.slot()
    assert "Edited." in last_user(rig.model.requests[0])
    await rig.edit()
    await rig.jump(60)
    assert len(rig.model.requests) == 1 and await rig.schedules.soonest("helper", 1) == []


async def test_a_pause_is_one_skipped_line_and_is_not_caught_up(rig):
    await rig.start(MINUTELY)
    await rig.scheduler.pause(rig.bot, "job")
    await rig.jump(600)
    await rig.scheduler.resume(rig.bot, "job")
    await rig.slot()
    assert [(s.outcome, s.count) for s in await rig.history()] == [("skipped", 10), ("done", 1)]
    assert await rig.alerts() == []


async def test_a_failing_job_alerts_backs_off_and_recovers_by_itself(rig):
    rig.model.respond = lambda body: fail(400, "no such model")
    await rig.start(MINUTELY + DELIVER)
    outcomes = [(await rig.slot()).outcome for _ in range(9)]
    assert outcomes == ["failed"] * 3 + ["skipped", "failed", *["skipped"] * 3, "failed"]
    first, backing_off = await rig.alerts()
    assert "failed" in first and "backing off" in backing_off
    assert rig.telegram.texts() == []

    rig.model.respond = lambda body: say("Fine.")
    outcomes = [(await rig.slot()).outcome for _ in range(9)]
    assert outcomes == ["skipped"] * 7 + ["delivered"] * 2
    assert "works again" in (await rig.alerts())[2]


async def test_a_report_that_the_platform_refuses_is_undelivered_with_an_alert(rig):
    blocked = "Forbidden: bot was blocked by the user"
    rig.telegram.fail("sendMessage", 403, times=math.inf, chat=1001, description=blocked)
    await rig.start(MINUTELY + DELIVER)
    slot = await rig.slot()
    assert slot.outcome == "undelivered" and "blocked" in slot.detail
    assert any('"job" was undelivered' in alert for alert in await rig.alerts())


async def test_a_job_stops_spending_while_its_reports_pile_up(rig):
    rig.telegram.fail("sendMessage", 429, times=math.inf, chat=1001, retry_after=600)
    await rig.start(MINUTELY + DELIVER + 'overlap = "queue"')

    async def handed_over():
        return not (await rig.state()).slots("running")

    for _ in range(MAX_WAITING + 1):
        await rig.jump(60)
        await until(handed_over)
    (slot,) = await rig.history()
    assert slot.outcome == "skipped" and len(rig.model.requests) == MAX_WAITING


async def test_history_is_bounded(store):
    slots = (Slot("job", at, "done") for at in range(HISTORY + 5))
    await store.apply(op for slot in slots for op in Schedules.record_ops("helper", slot))
    kept = await Schedules(store.connection).history("helper")
    assert (len(kept), kept[-1].at) == (HISTORY, 5)


@pytest.mark.slow
async def test_two_gateways_killed_at_random_account_for_every_second_once(model, discord, yard):
    numbers = itertools.count()
    model.respond = lambda body: say(f"report {next(numbers)}")
    yard.bot(model.toml, discord.toml(), JOB + 'every = "1s"\ndeliver = "discord:400"')
    schedules = Schedules((await yard.serve(gateway=False)).store.connection)
    gateways, dice = [yard.start("gateway"), yard.start("gateway")], random.Random(5)

    async def one_more_run():
        before = len(model.requests)
        await until(lambda: len(model.requests) > before, 90)

    for _ in range(2):
        await one_more_run()
        for index in dice.sample([0, 1], 2):
            await asyncio.sleep(dice.random())
            await gateways[index].kill()
            gateways[index] = yard.start("gateway")
    await one_more_run()
    paused = await yard.cli("cron", "pause", "job")
    assert paused.code == 0, paused.err

    async def all_ended():
        return not (await schedules.get("helper", "job")).open

    await until(all_ended, 90)
    slots = (await schedules.history("helper"))[::-1]
    seconds = [slot.at + n for slot in slots for n in range(slot.count)]
    assert seconds == [seconds[0] + n for n in range(len(seconds))]
    assert {slot.outcome for slot in slots} <= {"delivered", "skipped", "missed"}
    delivered = [slot for slot in slots if slot.outcome == "delivered"]
    assert discord.texts(400) == [f"report {n}" for n in range(len(delivered))]
    assert len(model.requests) == len(delivered)


async def test_an_outage_under_many_jobs_is_no_storm(rig):
    rig.model.respond = lambda body: fail(400, "no such model")
    await rig.start(*(MINUTELY.replace('"job"', f'"job{n}"') for n in range(10)))
    for round in range(1, 4):
        await rig.jump(60)
        assert await rig.outcomes(10 * round) == ["failed"] * 10 * round
    *named, rest = await rig.alerts()
    assert len(named) == 3 and all("failed" in alert for alert in named)
    assert "More jobs are in trouble" in rest
