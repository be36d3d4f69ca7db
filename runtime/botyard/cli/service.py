"""Puts a project, its channels, a gateway and a worker together."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from botyard.bots.project import Project
from botyard.gateway.channel import Plugin
from botyard.store.store import Store

if TYPE_CHECKING:
    from botyard.gateway.gateway import Gateway
    from botyard.tools.toolbox import ToolSource

CONCURRENCY = 5000


@cache
def plugins() -> dict[str, Plugin]:
    return {entry.name: entry.load() for entry in entry_points(group="botyard.channels")}


def load_project(folder: Path, env: Mapping[str, str] = os.environ) -> Project:
    return Project(folder, env, {name: plugin.settings for name, plugin in plugins().items()})


def tool_sources() -> "list[ToolSource]":
    return [plugin.tools for plugin in plugins().values() if plugin.tools]


@dataclass(frozen=True, slots=True)
class Serving:
    project: Project
    store: Store
    gateway: "Gateway | None"
    halves: tuple[asyncio.Task[None], ...]
    """One that ends has failed, or was told by RQ to shut down."""


@asynccontextmanager
async def serving(
    project: Project,
    store: Store,
    *,
    gateway: bool = True,
    worker: bool = True,
    concurrency: int = CONCURRENCY,
    only_job: str | None = None,
) -> AsyncIterator[Serving]:
    """Runs the chosen halves. The worker stops first, so that its last replies are delivered."""
    async with AsyncExitStack() as stack:
        front, halves = None, [_run_until_exit(stack, project.watch())]
        if gateway:
            from botyard.gateway.gateway import Gateway

            front = Gateway(project, store, plugins())
            halves.append(_run_until_exit(stack, front.run()))
        if worker:
            from botyard.worker.retention import keep_retention
            from botyard.worker.worker import Worker
            from botyard.worker.workshop import Workshop

            workshop = Workshop(project, store, tool_sources())
            stack.push_async_callback(workshop.close)
            halves.append(_run_until_exit(stack, workshop.report()))
            if not only_job:
                halves.append(_run_until_exit(stack, keep_retention(project, store)))
            back = Worker(workshop, store, concurrency)
            halves.append(_run_until_exit(stack, back.run(only_job), back.stop))
        yield Serving(project, store, front, tuple(halves))


def _run_until_exit(
    stack: AsyncExitStack, work: Coroutine[Any, Any, None], stop: Callable[[], object] | None = None
) -> asyncio.Task[None]:
    task = asyncio.create_task(work)

    async def finish() -> None:
        (stop or task.cancel)()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    stack.push_async_callback(finish)
    return task
