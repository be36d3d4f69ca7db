"""The schedule while the database, which holds an ended run, is down."""

import pytest

from botyard.scheduler.scheduler import Scheduler
from botyard.store.history.database import DatabaseDown
from botyard.store.redis import keys
from tests.support.waiting import until

JOB = '[[cron]]\nname = "{}"\nevery = "1m"\nprompt = "Go."\n'


async def test_a_run_that_cannot_be_read_holds_up_no_other_job(yard, model, monkeypatch):
    yard.bot('archive_after = "1s"', model.toml, JOB.format("early"), JOB.format("other"))
    serving = await yard.serve(gateway=False)
    store, bot = serving.store, serving.project.bots["helper"]
    scheduler = Scheduler(store)
    await scheduler.sync_jobs(bot)
    _, run = await scheduler.trigger(bot, "early", "test", "key")

    async def is_archived():
        return not await store.connection.execute("EXISTS", keys.session(run))

    async def running(job):
        return len((await store.schedules.get("helper", job)).slots("running"))

    def refuse():
        raise ConnectionRefusedError

    await until(is_archived)
    due = max(at for _, at in await store.schedules.soonest("helper", 2))
    scheduler = Scheduler(store, lambda: due)
    with monkeypatch.context() as patch:
        patch.setattr(store.history.database, "_connect", refuse)
        await scheduler.sync_jobs(bot)
        await scheduler.tick(bot)
        assert (await running("early"), await running("other")) == (1, 1)
        with pytest.raises(DatabaseDown):  # So the news of the run's end stays in the outbox.
            await scheduler.refresh(bot, "early")

    await scheduler.refresh(bot, "early")
    history = await store.schedules.history("helper", "early")
    assert {slot.outcome for slot in history} == {"skipped", "done"}
