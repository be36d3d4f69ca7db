"""Keeps each bot ready to work: its MCP servers, its models and its latest definition."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from botyard.agent.scene import Kit
from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.bots.settings import Settings
from botyard.errors import ConfigError
from botyard.events import Usage
from botyard.models.protocol import Model
from botyard.models.providers import open_models
from botyard.redaction import Secrets
from botyard.store.post import alerting
from botyard.store.status import ToolEntry
from botyard.store.store import Store
from botyard.tools.catalog import Catalog
from botyard.tools.hooks import load_hooks
from botyard.tools.search import require_semantic
from botyard.tools.toolbox import Toolbox, ToolSource

log = logging.getLogger(__name__)

_REPORT_SECONDS = 30
_NEW_BOT_SECONDS = 3
"""A gateway may see a new bot's folder this much sooner than a worker does."""


@dataclass(slots=True)
class _Bench:
    toolbox: Toolbox
    chosen_by: object
    models: Sequence[Model]
    summarisers: Sequence[Model]


class Workshop:
    def __init__(self, project: Project, store: Store, sources: Sequence[ToolSource]) -> None:
        self._project, self._store, self._sources = project, store, sources
        self.home, self.hooks = project.home, load_hooks(project.root)
        self._benches: dict[str, _Bench] = {}
        self._changed = asyncio.Event()
        self._chores: set[asyncio.Task[None]] = set()
        self._trouble_since: dict[tuple[str, str], float] = {}
        if any(bot.settings.tools.search == "semantic" for bot in self.bots.values()):
            require_semantic()
        self._follow()
        self._unsubscribe = project.subscribe(self._follow)

    @property
    def bots(self) -> Mapping[str, Bot]:
        return self._project.bots

    async def kit(self, bot: str, *, patient: bool = True) -> Kit:
        if bot not in self.bots:
            await asyncio.sleep(_NEW_BOT_SECONDS)
        if bot in self.bots and bot not in self._benches:
            self._equip(self.bots[bot])
        if (bench := self._benches.get(bot)) is None:
            retired = Bot(bot, self.home, "", "", Settings(), {}, {}, {}, Secrets())
            return Kit(Catalog(retired, (), {}), (), ())
        models, summarisers = bench.models, bench.summarisers
        if patient:
            await models[0].prepare()
        catalog = await bench.toolbox.catalog() if patient else bench.toolbox.current
        return Kit(catalog, models, summarisers)

    async def report(self) -> None:
        """Tells the store, for as long as it runs, which tools there are and what is wrong."""
        published: dict[str, Catalog] = {}
        while True:
            self._changed.clear()
            for name, bench in list(self._benches.items()):
                catalog = bench.toolbox.current
                if published.get(name) is not catalog:
                    published[name] = catalog
                    tools = (tool for tool in catalog.tools.values() if tool.in_chats)
                    entries = (ToolEntry(t.name, t.group, catalog.reads_only(t)) for t in tools)
                    await self._store.status.publish_tools(name, entries)
                await self._report_health(catalog, bench.toolbox.starting)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _REPORT_SECONDS)

    async def close(self) -> None:
        self._unsubscribe()
        for task in self._chores:
            task.cancel()
        await asyncio.gather(*(self._retire(bench) for bench in self._benches.values()))

    async def _report_health(self, catalog: Catalog, starting: set[str]) -> None:
        bot, status, now = catalog.bot, self._store.status, time.time()
        problems = {f"mcp:{s}": catalog.down.get(s, "") for s in bot.servers if s not in starting}
        problems["definition"] = self._project.problems.get(bot.name, "")
        for health in await status.health(bot.name):
            if health.part.startswith("mcp:") and health.part[4:] not in bot.servers:
                await status.retire(bot.name, health.part)
        for part, problem in problems.items():
            problem = bot.secrets.scrub(problem)
            await status.report(bot.name, part, problem, valid_for=3 * _REPORT_SECONDS)
            # Only trouble that lasts is worth a message: a server often just restarts.
            if not problem:
                self._trouble_since.pop((bot.name, part), None)
            elif now - self._trouble_since.setdefault((bot.name, part), now) >= _REPORT_SECONDS:
                text = f"{part}: {problem}"
                await self._store.apply(
                    [alerting(bot, part, text, quiet_for=21_600, cause=str(now))]
                )

    def _follow(self) -> None:
        for name in self._benches.keys() - self.bots.keys():
            self._do(self._retire(self._benches.pop(name)))
        for name, bot in self.bots.items():
            if name in self._benches or not _is_dormant(bot):
                self._equip(bot)

    def _equip(self, bot: Bot) -> None:
        old = self._benches.get(bot.name)
        toolbox = (
            old.toolbox if old else Toolbox(bot, self._store, self._sources, self._changed.set)
        )
        if toolbox.bot is not bot:
            toolbox.update(bot)
        project, own, cheaper = self._project, bot.settings.model, bot.settings.compaction.model
        chosen_by = (own, cheaper, None if own else project.env)
        if old and old.chosen_by == chosen_by:
            return
        opened = partial(open_models, env=project.env, home=self.home, root=project.root)
        try:
            models = opened(own)
        except ConfigError as error:
            if old is None:
                raise
            log.error("%s keeps its model: %s", bot.name, error)
            return
        summarisers = opened(cheaper) if cheaper else models
        self._benches[bot.name] = _Bench(toolbox, chosen_by, models, summarisers)
        self._do(_prepare(bot.name, models[0]))
        if old:
            self._do(_close_models(old))
        self._changed.set()

    async def _retire(self, bench: _Bench) -> None:
        await asyncio.gather(bench.toolbox.close(), _close_models(bench))

    def _do(self, chore: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)


def _is_dormant(bot: Bot) -> bool:
    """A bot whose platforms are all off starts no server until someone talks to it."""
    platforms = [channel for channel in bot.channels.values() if not channel.implied]
    return bool(bot.servers and platforms) and all(channel.off for channel in platforms)


async def _prepare(bot: str, model: Model) -> None:
    await model.prepare()
    if model.cost(Usage(1, 1)) is None:
        mend = "set price under [model] to limit dollars"
        log.warning(
            "%s: the price of %s is unknown, so tokens are limited; %s", bot, model.name, mend
        )


async def _close_models(bench: _Bench) -> None:
    await asyncio.gather(*(model.close() for model in {*bench.models, *bench.summarisers}))
