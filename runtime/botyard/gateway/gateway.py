"""The gateway: runs every bot's channels, and follows the project as it changes."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module

from botyard.bots.channel_settings import ChannelSettings
from botyard.bots.project import Project
from botyard.gateway import port
from botyard.gateway.channel import Plugin
from botyard.gateway.route import Route
from botyard.gateway.tasks import stop
from botyard.gateway.tenure import take_seat
from botyard.store.store import Store

log = logging.getLogger(__name__)

_Key = tuple[str, str]


@dataclass(frozen=True, slots=True)
class _Running:
    connection: dict[str, object]
    task: asyncio.Task[None]


class Gateway:
    def __init__(self, project: Project, store: Store, plugins: Mapping[str, Plugin]) -> None:
        """Takes the port at once, and raises ConfigError if it cannot. `run` gives it back."""
        self._project, self._store, self._plugins = project, store, plugins
        self._listener = port.listen(project.env)
        self.url = port.url_of(self._listener)
        self._routes: dict[_Key, _Running] = {}
        self._off: dict[_Key, str] = {}

    async def announcements(self) -> list[str]:
        """Lines for whoever started the gateway. They may hold a login link: print, never log."""
        asked = (plugin.announce for plugin in self._plugins.values() if plugin.announce)
        lines = [await announce(self._project, self._store, self.url) for announce in asked]
        return [line for line in lines if line]

    async def run(self) -> None:
        """Until cancelled. It then finishes the sends in flight and hands its leases on."""
        with self._listener, take_seat(self._project.home) as seat:
            changed = asyncio.Event()
            unsubscribe = self._project.subscribe(changed.set)
            serving = asyncio.create_task(self._serve_http())
            try:
                while True:
                    changed.clear()
                    await self._follow(seat)
                    await changed.wait()
            finally:
                unsubscribe()
                await stop(serving, *(running.task for running in self._routes.values()))

    async def _follow(self, seat: str) -> None:
        wanted, off = {}, {}
        for bot in self._project.bots.values():
            for name, settings in bot.channels.items():
                plugin = self._plugins[name]
                if plugin.open and settings.off:
                    off[bot.name, name] = settings.off
                elif plugin.open:
                    route = Route(self._project, self._store, bot, name, plugin)
                    wanted[bot.name, name] = route, _connection(plugin, settings)
        for key, reason in off.items() - self._off.items():
            log.info("%s:%s is off: %s", *key, reason)
        self._off = off
        stale = [
            key
            for key, running in self._routes.items()
            if key not in wanted or wanted[key][1] != running.connection
        ]
        await stop(*(self._routes.pop(key).task for key in stale))
        for key, (route, connection) in wanted.items():
            if key not in self._routes:
                self._routes[key] = _Running(connection, asyncio.create_task(route.run(seat)))

    async def _serve_http(self) -> None:
        """Its first caller loads the web server: in a thread, so that leases are renewed."""
        await port.first_caller(self._listener)
        try:
            http = await asyncio.to_thread(import_module, "botyard.gateway.http")
            await http.serve(http.Site(self._project, self._store, self._plugins), self._listener)
        except Exception:
            log.exception("the web server failed")
            self._listener.close()


def _connection(plugin: Plugin, settings: ChannelSettings) -> dict[str, object]:
    """The settings that a running channel cannot follow."""
    followed = {*ChannelSettings.model_fields, *plugin.live}
    return {key: value for key, value in settings if key not in followed}
