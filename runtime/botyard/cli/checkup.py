"""The checks of `botyard doctor`. None changes anything."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.bots.skills import LOADS_ANYWAY
from botyard.cli.service import plugins
from botyard.errors import describe, did_you_mean
from botyard.events import Usage
from botyard.gateway.channel import Check
from botyard.models.protocol import Model
from botyard.models.providers import check_model, open_models
from botyard.store.opening import risks
from botyard.store.store import Store
from botyard.tools.catalog import Catalog
from botyard.tools.policy import matches
from botyard.tools.view import BYTES_PER_TOKEN

PATIENCE = 45


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    status: Literal["ok", "warning", "fault"]
    detail: str
    """What was found and, unless it is ok, the mend."""


async def check_store(project: Project, store: Store) -> list[Finding]:
    found = await risks(store)
    backlog = await store.queue.backlog()
    where = "at BOTYARD_REDIS_URL" if project.redis_url else f"embedded, in {project.home}"
    state = f"{where}; workers running: {backlog.workers}, jobs queued: {backlog.depth}"
    return [Finding("store", "fault", risk) for risk in found] or [Finding("store", "ok", state)]


async def check_bot(project: Project, bot: Bot) -> list[Finding]:
    """Everything but the tools. The models and the platforms are asked side by side."""
    checks = [
        _in_time(subject, _check_model(subject, model)) for subject, model in _models(project, bot)
    ]
    for name, channel in bot.channels.items():
        if (check := plugins()[name].check) and not channel.off:
            checks.append(_in_time(name, _as_findings(check(bot))))
    findings = [finding for found in await asyncio.gather(*checks) for finding in found]
    for name, channel in bot.channels.items():
        if channel.off and not any(f" {name}.token: " in one for one in bot.warnings):
            findings.append(Finding(name, "ok", f"off: {channel.off}"))
    for warning in bot.warnings:
        file, _, problem = warning.partition(": ")
        findings.append(Finding(file, "warning" if LOADS_ANYWAY in problem else "fault", problem))
    for skill in bot.skills.values():
        tokens = len(skill.body.encode()) // BYTES_PER_TOKEN
        findings.append(
            Finding(f"skill {skill.name}", "ok", f"about {tokens:,} tokens when loaded")
        )
    return findings


def check_tools(catalog: Catalog) -> Iterator[Finding]:
    bot = catalog.bot
    for name in bot.servers:
        if problem := catalog.down.get(name):
            mend = f'see "{name}" in bots/{bot.name}/mcp.json'
            yield Finding(f"MCP server {name}", "fault", f"{problem}; {mend}")
        else:
            count = sum(tool.group == name for tool in catalog.tools.values())
            yield Finding(f"MCP server {name}", "ok", f"connected, with {count} tools")
    if catalog.down:
        return  # any pattern might match a tool of theirs
    for key, patterns in _patterns(bot):
        for pattern in patterns:
            if not any(matches(name, (pattern,)) for name in catalog.tools):
                hint = did_you_mean(pattern, catalog.tools) or "; `botyard tools` lists them"
                yield Finding(key, "warning", f'"{pattern}" matches no tool{hint}')


def _patterns(bot: Bot) -> Iterator[tuple[str, Sequence[str]]]:
    """A slip in one of these is silent: a mistyped `deny` denies nothing."""
    for key in ("base", "deny", "auto", "ask", "repeatable", "private", "untrusted"):
        yield f"tools.{key}", getattr(bot.settings.tools, key)
    for name, role in bot.settings.roles.items():
        yield f"roles.{name}.tools", role.tools
        yield f"roles.{name}.approve", role.approve
    for name, channel in bot.channels.items():
        yield f"{name}.base", channel.base or ()
    for skill in bot.skills.values():
        yield f"skill {skill.name}", (*skill.requires, *(skill.tools if skill.narrows else ()))


def _models(project: Project, bot: Bot) -> Iterator[tuple[str, Model]]:
    chains = {"model": bot.settings.model}
    if bot.settings.compaction.model:
        chains["compaction model"] = bot.settings.compaction.model
    for subject, settings in chains.items():
        first, *fallbacks = open_models(settings, project.env, project.home, project.root)
        yield subject, first
        yield from ((f"fallback {subject}", model) for model in fallbacks)


async def _check_model(subject: str, model: Model) -> list[Finding]:
    try:
        if problem := await check_model(model):
            return [Finding(subject, "fault", problem)]
        works = Finding(subject, "ok", f"{model.name}, with a window of {model.context_window:,}")
        if model.cost(Usage(1, 1)) is not None:
            return [works]
        mend = "set price = { input = ..., output = ... } under [model]"
        unpriced = f"{model.name} has no known price, so only limits on tokens hold; {mend}"
        return [works, Finding(subject, "warning", unpriced)]
    finally:
        await model.close()


async def _as_findings(checks: Awaitable[Sequence[Check]]) -> list[Finding]:
    return [Finding(c.subject, "ok" if c.ok else "fault", c.detail) for c in await checks]


async def _in_time(subject: str, check: Awaitable[list[Finding]]) -> list[Finding]:
    """A check that hangs or breaks is itself a finding, and the others go on."""
    try:
        return await asyncio.wait_for(check, PATIENCE)
    except TimeoutError:
        return [Finding(subject, "fault", f"no answer in {PATIENCE} s; check its address")]
    except Exception as error:
        return [Finding(subject, "fault", f"could not be checked: {describe(error)}")]
