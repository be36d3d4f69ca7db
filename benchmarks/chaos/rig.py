"""One bot, its processes and all of its far sides, and the evidence that they gather."""

import asyncio
import json
import math
import time
from contextlib import AsyncExitStack
from dataclasses import asdict
from random import Random

from benchmarks.chaos.checker import TAG, check
from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.evidence import Evidence, Write
from benchmarks.chaos.model import Model
from benchmarks.chaos.people import DISCORD_ADMIN, TELEGRAM_ADMIN, People
from benchmarks.chaos.platforms import Discord, Telegram
from tests.support.crm import crm_server
from tests.support.discord_world import DESK
from tests.support.yard import Yard

RULES = """
    [tools]
    base = ["crm__lookup", "crm__slow_write", "crm__refund"]
    auto = ["crm__slow_write"]

    [roles.member]
    approve = ["*"]

    [limits]
    model_retries = 2
"""
JOB = '[[cron]]\nname = "job{}"\nevery = "{}"\nprompt = "Keep the books."\ndeliver = "{}"\n'
REPORT_CHATS = {"telegram:800": "1s", "discord:801": "2s"}
PATIENCE = 120
"""Seconds without progress after which what is still owed counts as lost."""


class Rig:
    def __init__(self, folder, seed=1, *, jobs=False, model_timeout=3):
        self.yard, self.crm = Yard(folder), folder / "crm"
        self.model = Model(Random(f"{seed} model"))
        self.telegram, self.discord = Telegram(), Discord()
        self.people = People(self.telegram, self.discord)
        self._report_chats = REPORT_CHATS if jobs else {}
        self._model_timeout, self._writes = model_timeout, []

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            for far_side in (self.model, self.telegram, self.discord):
                await stack.enter_async_context(far_side)
            self.discord.world.add_channel(801)
            self._define()
            self.cluster = Cluster(self.yard, self.telegram.url)
            await stack.enter_async_context(self.cluster.redis)
            stack.push_async_callback(self.cluster.close)
            for chore in (self.people.decide_requests(), self._watch_tool_server()):
                stack.push_async_callback(_end, asyncio.create_task(chore))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        (self.yard.root / "evidence.json").write_text(json.dumps(asdict(self.evidence())))
        await self._stack.aclose()

    def evidence(self):
        return Evidence(
            said=self.people.said,
            chats=self.telegram.posts() | self.discord.posts(),
            presses=self.people.presses,
            writes=self._writes,
            telegram_calls=self.telegram.callers,
            report_chats=[*self._report_chats],
            malformed=self.model.rejected,
        )

    async def settle(self, quiet=0):
        """The verdict once nothing has been owed for `quiet` seconds, or progress has stopped.

        A preview is owed its answer, so only time tells a duplicate from one.
        """
        owing = progressed = time.monotonic()
        fewest = math.inf
        while True:
            verdict, now = check(self.evidence()), time.monotonic()
            owed = sum(one.promise in ("no outcome", "duplicate") for one in verdict.violations)
            if owed:
                owing = now
            if 0 < owed < fewest:
                fewest, progressed = owed, now
            if now > progressed + PATIENCE or (not owed and now >= owing + quiet):
                break
            await asyncio.sleep(0.2 + len(self.people.said) / 10_000)
        for log_file in self.cluster.exited():
            verdict.broke("a process ended by itself", str(log_file))
        return verdict

    def _define(self):
        jobs = enumerate(self._report_chats.items())
        self.yard.bot(
            self.model.toml + f'timeout = "{self._model_timeout}s"',
            self.telegram.toml(["*"], [TELEGRAM_ADMIN], groups="always", api_url="${TELEGRAM_URL}"),
            self.discord.toml(["*"], [DISCORD_ADMIN], desks=[DESK]),
            RULES,
            *(JOB.format(number, gap, chat) for number, (chat, gap) in jobs),
            servers={"crm": crm_server(self.crm)},
        )

    async def _watch_tool_server(self):
        with (self.crm / "calls.jsonl").open("a+") as calls:
            rest = ""
            while True:
                *lines, rest = (rest + calls.read()).split("\n")
                for call in map(json.loads, lines):
                    if call["name"] != "lookup":
                        tag = TAG.search(json.dumps(call["arguments"]))[0]
                        self._writes.append(Write(call["name"], tag, time.monotonic()))
                await asyncio.sleep(0.05)


async def _end(task):
    """Raises what the task died of, if it did."""
    task.cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
