"""The real processes: Redis, gateways and workers, under a supervisor that restarts them."""

import asyncio
import signal
from collections import defaultdict

from tests.support.redis_server import RedisServer
from tests.support.waiting import until


class Cluster:
    def __init__(self, yard, telegram_url):
        self.yard, self._telegram_url = yard, telegram_url
        self.redis = RedisServer(yard.root / "redis")
        self.up = defaultdict(list)
        """By command, the processes that no fault has hold of."""
        self._launched = 0
        yard.env["BOTYARD_REDIS_URL"] = self.redis.url

    async def start(self, gateways, workers):
        await asyncio.gather(*map(self.launch, ["gateway"] * gateways + ["worker"] * workers))

    async def launch(self, command):
        self._launched += 1
        service = self.yard.start(command, TELEGRAM_URL=f"{self._telegram_url}/{self._launched}")
        await until(lambda: "serving" in service.log, 120, f"the {command} to start")
        self.up[command].append(service)

    async def restart(self, command, service, seconds, *, gently=False):
        self.up[command].remove(service)
        await (service.stop() if gently else service.kill())
        await asyncio.sleep(seconds)
        await self.launch(command)

    async def freeze(self, command, service, thawing):
        """Stops a process until `thawing` has been awaited."""
        self.up[command].remove(service)
        service.signal(signal.SIGSTOP)
        await thawing
        service.signal(signal.SIGCONT)
        self.up[command].append(service)

    def exited(self):
        """The logs of processes that have ended by themselves."""
        services = (service for group in self.up.values() for service in group)
        return [service.log_file for service in services if service.process.poll() is not None]

    async def close(self):
        for service in self.yard.services:
            await service.kill()
