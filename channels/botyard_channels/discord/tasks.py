"""Work that a channel has under way, which ends when the channel does."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from botyard.gateway.tasks import stop

log = logging.getLogger(__name__)
Job = Callable[[], Awaitable[object]]


class Tasks:
    def __init__(self) -> None:
        self._all: set[asyncio.Task[None]] = set()
        self._last: dict[object, asyncio.Task[None]] = {}

    def start(self, job: Job, lane: object = None, *also_after: object) -> None:
        """Runs a job after those that are now in its lane, and in the lanes `also_after`."""
        earlier = [self._last[key] for key in (lane, *also_after) if key in self._last]
        task = asyncio.create_task(self._run(job, lane, earlier))
        self._all.add(task)
        task.add_done_callback(self._all.discard)
        if lane is not None:
            self._last[lane] = task

    async def _run(self, job: Job, lane: object, earlier: list[asyncio.Task[None]]) -> None:
        if earlier:
            await asyncio.wait(earlier)
            earlier.clear()
        try:
            await job()
        except Exception:
            log.exception("A Discord event could not be handled")
        if self._last.get(lane) is asyncio.current_task():
            del self._last[lane]

    async def cancel(self) -> None:
        await stop(*self._all)
