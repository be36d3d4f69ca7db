"""What goes wrong. Kinds are dealt from a shuffled deck, so that a short run has them all."""

import asyncio
import contextlib
import os
import signal
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from random import Random

from tests.support.crm import pids
from tests.support.model import cut, fail, hang
from tests.support.waiting import until

_PAST_TELEGRAMS_TIMEOUT = 32


class Faults:
    """Faults overlap, but two of one target take turns. Each mends itself."""

    def __init__(self, rig, tasks, chance):
        self._rig, self._tasks, self._chance = rig, tasks, chance
        self._turns = defaultdict(asyncio.Lock)
        self._deck = []
        self.dealt = Counter()
        processes = {
            "worker killed": partial(self._restart, "worker"),
            "worker frozen": partial(self._freeze, "worker"),
            "MCP server killed": self._kill_mcp_server,
        }
        self._kinds = [
            *processes.items(),
            *processes.items(),
            ("gateway killed", partial(self._restart, "gateway")),
            ("gateway frozen", partial(self._freeze, "gateway")),
            ("worker terminated", partial(self._restart, "worker", gently=True)),
            ("gateway terminated", partial(self._restart, "gateway", gently=True)),
            ("Redis killed", self._kill_redis),
            ("model timed out", partial(self._upset_model, hang("Answer"))),
            ("model stream cut", partial(self._upset_model, cut("Answer"))),
            ("model 429", partial(self._upset_model, fail(429, headers={"Retry-After": "1"}))),
            ("model 5xx", partial(self._upset_model, fail(503))),
            ("Telegram timed out", self._delay_telegram),
            ("Telegram connection cut", partial(self._upset_telegram, None)),
            ("Telegram 429", partial(self._upset_telegram, 429)),
            ("Telegram 5xx", partial(self._upset_telegram, 502)),
            ("Discord timed out", partial(self._upset_discord, "hang")),
            ("Discord connection cut", partial(self._upset_discord, "drop")),
            ("Discord 429", partial(self._upset_discord, 429)),
            ("Discord 5xx", partial(self._upset_discord, 502)),
            ("Discord socket closed", self._close_socket),
        ]

    def strike(self):
        self._deck = self._deck or self._chance.sample(self._kinds, len(self._kinds))
        name, fault = self._deck.pop()
        self.dealt[name] += 1
        self._tasks.create_task(fault(Random(self._chance.random())))

    async def long_outage(self, seconds):
        self.dealt["Redis killed"] += 1
        await asyncio.sleep(3)  # so that runs are at work
        await self._rig.cluster.redis.kill()
        await asyncio.sleep(seconds)
        await self._rig.cluster.redis.start()

    async def _restart(self, command, chance, *, gently=False):
        victim = await self._victim(command, chance)
        await self._rig.cluster.restart(command, victim, chance.uniform(0, 4), gently=gently)

    async def _freeze(self, command, chance):
        """Mostly for longer than a lease."""
        victim = await self._victim(command, chance)
        await self._rig.cluster.freeze(command, victim, asyncio.sleep(chance.uniform(4, 10)))

    async def _victim(self, command, chance):
        """Of the gateways, the one that is not standing by."""
        up = await until(lambda: self._rig.cluster.up[command], 300, f"a {command} to break")
        if command == "gateway":
            serving = self._rig.telegram.callers[-1][1]
            up = [one for one in up if one is self._rig.yard.services[int(serving) - 1]] or up
        return chance.choice(up)

    async def _kill_redis(self, chance):
        redis = self._rig.cluster.redis
        async with self._turns["redis"]:
            await redis.kill()
            await asyncio.sleep(chance.uniform(0, 7))
            await redis.start()

    async def _kill_mcp_server(self, chance):
        crm = self._rig.crm

        def is_ours(pid):  # a dead server's id may have gone to another process
            with contextlib.suppress(OSError):
                return os.fsencode(crm) in Path(f"/proc/{pid}/cmdline").read_bytes()

        alive = await until(lambda: [*filter(is_ours, pids(crm))], 300, "an MCP server to kill")
        with contextlib.suppress(ProcessLookupError):
            os.kill(chance.choice(alive), signal.SIGKILL)

    async def _upset_model(self, step, chance):
        """At times for longer than the retries last."""
        self._rig.model.troubles.append(step)
        await asyncio.sleep(chance.uniform(0.5, 3))
        self._rig.model.troubles.remove(step)

    async def _delay_telegram(self, chance):
        self._rig.telegram.delay("sendMessage", _PAST_TELEGRAMS_TIMEOUT)
        self._rig.telegram.delay("editMessageText", _PAST_TELEGRAMS_TIMEOUT)
        self._rig.telegram.delay("getUpdates", chance.uniform(1, 4))

    async def _upset_telegram(self, status, chance):
        telegram = self._rig.telegram
        for method in ("getUpdates", "sendMessage", "editMessageText", "answerCallbackQuery"):
            if status:
                telegram.fail(method, status, times=chance.randint(1, 4))
            else:
                telegram.cut(method, times=chance.randint(1, 4))

    async def _upset_discord(self, status, chance):
        """Except for a 429, the request may have been carried out."""
        for route in ("send", "edit", "delete", chance.choice(["open_thread", "history"])):
            committed = status != 429 and chance.random() < 0.7
            times = chance.randint(1, 4) if route == "send" else 1
            self._rig.discord.fail(route, status, times=times, committed=committed, retry_after=1)

    async def _close_socket(self, chance):
        await self._rig.discord.sockets.drop(resumable=chance.random() < 0.5)
