"""Puts a project, its channels, a gateway and a worker together."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from botyard.bots.project import Project
from botyard.gateway.channel import Plugin
from botyard.store.store import Store

if TYPE_CHECKING:
    from botyard.gateway.gateway import Gateway


@cache
def plugins() -> dict[str, Plugin]:
    return {entry.name: entry.load() for entry in entry_points(group="botyard.channels")}


def load_project(folder: Path, env: Mapping[str, str] = os.environ) -> Project:
    return Project(folder, env, {name: plugin.settings for name, plugin in plugins().items()})


@dataclass(frozen=True, slots=True)
class Serving:
    project: Project
    store: Store
    gateway: "Gateway | None"


@asynccontextmanager
async def serving(
    project: Project, store: Store, *, gateway: bool = True, worker: bool = True
) -> AsyncIterator[Serving]:
    """Runs the chosen halves until the block is left."""
    tasks = [asyncio.create_task(project.watch())]
    front = None
    if gateway:
        from botyard.gateway.gateway import Gateway

        front = Gateway(project, store, plugins())
        tasks.append(asyncio.create_task(front.run()))
    try:
        yield Serving(project, store, front)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
