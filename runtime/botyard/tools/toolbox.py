"""Keeps one bot's MCP servers running, and its catalog current."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from botyard.bots.bot import Bot, Server
from botyard.store.store import Store
from botyard.tools.builtin import builtin_tools
from botyard.tools.catalog import Catalog
from botyard.tools.tool import Tool

if TYPE_CHECKING:
    from botyard.tools.mcp.server import McpServer

ToolSource = Callable[[Bot], Iterable[Tool]]
STARTING_SECONDS = 15
"""How long after a server's start a run still waits for its tools."""


@dataclass(frozen=True, slots=True)
class _Running:
    entry: Server
    server: "McpServer"
    task: asyncio.Task[None]
    wait_until: float


class Toolbox:
    def __init__(
        self,
        bot: Bot,
        store: Store,
        sources: Sequence[ToolSource],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self._sources, self._on_change = store, (builtin_tools, *sources), on_change
        self._running: dict[str, _Running] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._catalog: Catalog | None = None
        self.update(bot)

    def update(self, bot: Bot) -> None:
        """Takes a new definition. A server whose entry is unchanged keeps running."""
        self.bot = bot
        self._own = [tool for source in self._sources for tool in source(bot)]
        for name, running in list(self._running.items()):
            if bot.servers.get(name) != running.entry:
                self._stop(name)
        for name, entry in bot.servers.items():
            if name not in self._running:
                self._start(entry)
        self._changed()

    @property
    def current(self) -> Catalog:
        if self._catalog is None:
            servers = {name: self._running[name].server for name in self.bot.servers}
            tools = [*self._own, *(tool for server in servers.values() for tool in server.tools)]
            scrub = self.bot.secrets.scrub
            down = {
                name: scrub(server.problem) for name, server in servers.items() if server.problem
            }
            self._catalog = Catalog(self.bot, tools, down)
        return self._catalog

    @property
    def starting(self) -> set[str]:
        return {name for name, one in self._running.items() if not one.server.settled.is_set()}

    async def catalog(self) -> Catalog:
        """The catalog, after a bounded wait for servers that are still starting."""
        for running in list(self._running.values()):
            if not running.server.settled.is_set() and time.monotonic() < running.wait_until:
                try:
                    async with asyncio.timeout(running.wait_until - time.monotonic()):
                        await running.server.settled.wait()
                except TimeoutError:
                    continue
        return self.current

    async def close(self) -> None:
        for name in list(self._running):
            self._stop(name)
        if self._stopping:
            await asyncio.wait(self._stopping, timeout=10)

    def _start(self, entry: Server) -> None:
        from botyard.tools.mcp.server import McpServer

        server = McpServer(entry, bot=self.bot.name, store=self._store, on_change=self._changed)
        task = asyncio.create_task(server.run())
        self._running[entry.name] = _Running(
            entry, server, task, time.monotonic() + STARTING_SECONDS
        )

    def _stop(self, name: str) -> None:
        task = self._running.pop(name).task
        task.cancel()
        self._stopping.add(task)
        task.add_done_callback(self._stopping.discard)

    def _changed(self) -> None:
        self._catalog = None
        self._on_change()
