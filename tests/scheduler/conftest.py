import asyncio
import time
from dataclasses import replace
from datetime import datetime

import pytest

from botyard.gateway.gateway import Gateway
from botyard.messages import Outgoing
from botyard.runtime import plugins
from botyard.scheduler.channel import CronChannel
from botyard.scheduler.scheduler import Scheduler
from botyard.store.redis.outbox import post_op
from botyard.store.redis.schedules import Schedules
from tests.support.crm import crm_server
from tests.support.waiting import until


class Rig:
    """A real gateway and worker, whose scheduler reads a clock that the test moves.

    User 1001 is a member, and 9 is the admin who gets the alerts.
    """

    def __init__(self, yard, model, telegram):
        self.yard, self.model, self.telegram = yard, model, telegram
        self.crm = yard.root / "crm"
        self.now = float(int(time.time()))
        self.gateway = None

    def write(self, *tables, crm=False, allow=(1001, 1002)):
        servers = {"crm": crm_server(self.crm)} if crm else None
        chat = self.telegram.toml(allow=allow, admins=[9])
        self.yard.bot(self.model.toml, chat, *tables, servers=servers)

    async def start(self, *tables, at=None, worker=True, **more):
        self.write(*tables, **more)
        self.now = datetime.fromisoformat(at).timestamp() if at else self.now
        serving = await self.yard.serve(gateway=False, worker=worker)
        self.project, self.store = serving.project, serving.store
        self.schedules = Schedules(self.store.connection)
        self.scheduler = Scheduler(self.store, lambda: self.now)
        await self.scheduler.sync_jobs(self.bot)
        cron = replace(plugins()["cron"], open=lambda host: CronChannel(host, lambda: self.now))
        gateway = Gateway(self.project, self.store, plugins() | {"cron": cron})
        self.gateway, self.url = asyncio.create_task(gateway.run()), gateway.url

    @property
    def bot(self):
        return self.project.bots["helper"]

    async def edit(self, *tables, **more):
        before = self.bot
        self.write(*tables, **more)
        await until(lambda: self.bot is not before)

    async def state(self, job="job"):
        return await self.schedules.get("helper", job)

    async def jump(self, seconds):
        """Moves the clock, and waits until the gateway has dealt with what that made due."""
        self.now += seconds
        await self.store.apply([Schedules.wake_op("helper")])

        async def caught_up():
            return all(at > self.now for _, at in await self.schedules.soonest("helper", 1))

        await until(caught_up)

    async def slot(self, job="job"):
        """Moves the clock to the job's next slot, and returns that slot once it has ended."""
        at = (await self.state(job)).next
        await self.jump(at - self.now)

        async def ended():
            return next((slot for slot in await self.history(job) if slot.at == at), None)

        return await until(ended)

    async def history(self, job="", at_least=0):
        """Oldest first."""

        async def enough():
            return len(await self.schedules.history("helper", job)) >= at_least

        await until(enough)
        return (await self.schedules.history("helper", job))[::-1]

    async def outcomes(self, at_least):
        return [slot.outcome for slot in await self.history(at_least=at_least)]

    async def alerts(self):
        """Every alert so far: one that is posted behind them shows that they have all arrived."""
        mark = f"mark {time.monotonic()}"
        await self.store.apply([post_op(Outgoing(mark, self.bot.chat("telegram:9"), mark))])
        await self.telegram.sees(mark, chat=9)
        return [text for text in self.telegram.texts(9) if not text.startswith("mark ")]


@pytest.fixture
async def rig(model, telegram, yard):
    rig = Rig(yard, model, telegram)
    yield rig
    if rig.gateway:
        rig.gateway.cancel()
        await asyncio.wait([rig.gateway])
