"""Whether the bots can be reached, from what the running processes last reported."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.gateway.channel import Plugin
from botyard.store.roster import worker_hosts
from botyard.store.routes import is_held
from botyard.store.store import Store

_STORE_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Finding:
    bot: str
    part: str
    ok: bool
    detail: str
    vital: bool
    """Trouble here turns health red. Other trouble is only listed: a restart would not mend it."""


def is_green(found: list[Finding]) -> bool:
    return all(finding.ok or not finding.vital for finding in found)


async def findings(project: Project, store: Store, plugins: Mapping[str, Plugin]) -> list[Finding]:
    """Answers within two seconds, whatever the store does."""
    try:
        if store.connection.trouble:
            raise TimeoutError
        async with asyncio.timeout(_STORE_SECONDS):
            await store.connection.execute("PING")
            bots = [_of_bot(project, store, plugins, bot) for bot in project.bots.values()]
            found = [finding for of_bot in await asyncio.gather(*bots) for finding in of_bot]
    except TimeoutError:
        trouble = store.connection.trouble or f"no answer within {_STORE_SECONDS} s"
        return [Finding("", "store", False, project.secrets.scrub(trouble), vital=True)]
    broken = [
        Finding(name, "definition", False, project.secrets.scrub(problem), vital=False)
        for name, problem in project.problems.items()
    ]
    return [Finding("", "store", True, "", vital=True), *found, *broken]


async def worker_finding(store: Store, host: str) -> Finding:
    alive = host in await worker_hosts(store.connection)
    return Finding("", "worker", alive, "" if alive else f"none is alive on {host}", vital=True)


async def _of_bot(
    project: Project, store: Store, plugins: Mapping[str, Plugin], bot: Bot
) -> list[Finding]:
    reports = {report.part: report for report in await store.status.health(bot.name)}
    found = []
    for name, settings in bot.channels.items():
        if not plugins[name].open:
            continue
        if settings.off:
            found.append(Finding(bot.name, name, False, f"off: {settings.off}", vital=False))
        elif not await is_held(store.connection, bot.name, name):
            found.append(Finding(bot.name, name, False, "no gateway is running it", vital=True))
        elif report := reports.get(name):
            found.append(Finding(bot.name, name, report.ok, report.detail, vital=True))
        else:
            found.append(Finding(bot.name, name, False, "it has not connected yet", vital=True))
    others = [f"mcp:{server}" for server in bot.servers]
    others += [] if bot.name in project.problems else ["definition"]
    return found + [
        Finding(bot.name, part, report.ok, report.detail, vital=False)
        for part in others
        if (report := reports.get(part))
    ]
