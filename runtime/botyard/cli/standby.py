"""What a command needs to get work done with no service running: a name, and a worker."""

import asyncio
import getpass
import re
from collections.abc import Awaitable
from typing import TypeVar

from botyard.bots.project import Project
from botyard.chat import Person
from botyard.cli.service import serving
from botyard.errors import BotyardError
from botyard.store.store import Store

T = TypeVar("T")


def operator() -> Person:
    """Whoever is at the terminal. Being able to open the store makes them an admin."""
    try:
        user = re.sub(r"\s", "-", getpass.getuser())
    except (OSError, KeyError):  # a container's user may have no name
        user = "operator"
    return Person(f"terminal:{user}", user)


async def with_a_worker(project: Project, store: Store, work: Awaitable[T]) -> T:
    """Awaits `work`, with a worker in this process from the moment that there is no other."""
    working = asyncio.ensure_future(work)
    standby = asyncio.create_task(_stand_by(project, store))
    try:
        await asyncio.wait([working, standby], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            standby.result()
        return working.result()
    finally:
        working.cancel()
        standby.cancel()
        await asyncio.wait([working, standby])


async def _stand_by(project: Project, store: Store) -> None:
    if (await store.queue.backlog()).workers:
        watching = asyncio.create_task(project.watch())
        try:
            while (await store.queue.backlog()).workers:
                await asyncio.sleep(0.5)
        finally:
            watching.cancel()
    async with serving(project, store, gateway=False) as own:
        await asyncio.wait(own.halves, return_when=asyncio.FIRST_COMPLETED)
    raise BotyardError("the worker was told to shut down; the work stays queued")
