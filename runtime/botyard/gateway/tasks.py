"""Small things that the gateway's long-lived tasks share."""

import asyncio
from contextlib import suppress
from typing import Any


async def stop(*tasks: asyncio.Task[Any]) -> None:
    """Cancels tasks and waits until they have cleaned up."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def rest(wake: asyncio.Event, seconds: float) -> None:
    """Sleeps, unless woken."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wake.wait()


def backoff(failures: int, longest: float) -> float:
    """Grows by half each time, so the wait after an outage stays a fraction of the outage."""
    return min(0.5 * 1.5 ** min(failures - 1, 50), longest)
