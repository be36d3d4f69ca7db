"""`botyard doctor`: the settings in force, what a request costs, and what is wrong."""

import asyncio
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack
from dataclasses import asdict, replace
from itertools import chain, groupby
from typing import Annotated, Any

import typer

from botyard.agent.prompt import system_prompt
from botyard.bots.bot import Bot
from botyard.bots.model_settings import PROVIDERS
from botyard.bots.origins import Setting, settings_in_force
from botyard.bots.project import Project
from botyard.cli.checkup import Finding, check_bot, check_store, check_tools
from botyard.cli.common import HERE, JsonOption, ProjectOption, print_listing, printable, run_async
from botyard.cli.logs import set_up_logs
from botyard.cli.service import load_project
from botyard.cli.tools import open_catalog, prompt_cost, view_of
from botyard.errors import BotyardError
from botyard.gateway.port import DEFAULT_PORT
from botyard.models.providers import open_models
from botyard.store.opening import open_store
from botyard.store.store import Store
from botyard.tools.catalog import Catalog
from botyard.tools.view import BYTES_PER_TOKEN, View

Row = dict[str, Any]

_DEFAULTS = {
    "BOTYARD_HOME": ".botyard",
    "BOTYARD_REDIS_URL": None,
    "BOTYARD_HOST": "127.0.0.1",
    "BOTYARD_PORT": str(DEFAULT_PORT),
    "BOTYARD_URL": None,
    "BOTYARD_MODEL": None,
    "BOTYARD_LOG_LEVEL": "info",
    "BOTYARD_LOG_FORMAT": "text",
}
_KINDS = ("setting", "cost", "check")
"""In the order of printing: the faults come last, where the eye lands."""
_COST_COLUMNS = ("channel", "role", "loaded", "available", "tool_tokens", "skill_tokens", "tokens")


def doctor(
    bot: Annotated[str | None, typer.Argument(help="By default, every bot.")] = None,
    as_json: JsonOption = False,
    project: ProjectOption = HERE,
) -> None:
    """Check the store, models, channels, MCP servers and skills. Exits 1 on a fault.

    Each model is asked one short question, which costs a few tokens.
    """
    loaded = load_project(project)
    set_up_logs(loaded, "ERROR")
    bots = [loaded.bot(bot)] if bot or not loaded.bots else list(loaded.bots.values())
    rows = loaded.secrets.scrub_json(run_async(_examine(loaded, bots)))
    rows.sort(key=lambda row: _KINDS.index(row["kind"]))
    if as_json:
        print_listing(rows, as_json, empty="")
    else:
        _print_report(rows)
    if any(row.get("status") == "fault" for row in rows):
        raise typer.Exit(1)


async def _examine(project: Project, bots: list[Bot]) -> list[Row]:
    async with AsyncExitStack() as stack:
        store = None
        try:
            store = await stack.enter_async_context(open_store(project.home, project.redis_url))
            findings = await check_store(project, store)
        except BotyardError as error:
            findings = [Finding("store", "fault", f"{error} (MCP servers are not checked)")]
        each = await asyncio.gather(*(_examine_bot(project, store, bot) for bot in bots))
    rows = _rows(None, _environment(project), findings, _check_env(project))
    return [*rows, *(row for own in each for row in own)]


async def _examine_bot(project: Project, store: Store | None, bot: Bot) -> list[Row]:
    async def tools() -> list[Row]:
        if store is None:
            return []
        async with open_catalog(project, store, bot) as catalog:
            return [*_rows(bot, check_tools(catalog)), *_costs(project, catalog)]

    findings, about_tools = await asyncio.gather(check_bot(project, bot), tools())
    return [*_rows(bot, _settings(project, bot), findings), *about_tools]


def _rows(bot: Bot | None, *groups: Iterable[Setting | Finding]) -> list[Row]:
    kinds = {Setting: "setting", Finding: "check"}
    name = bot.name if bot else None
    return [{"kind": kinds[type(item)], "bot": name, **asdict(item)} for item in chain(*groups)]


def _settings(project: Project, bot: Bot) -> Iterator[Setting]:
    """Without a [model] table, the model is the one that the environment chooses."""
    choosers = ("BOTYARD_MODEL", *(provider.key for provider in PROVIDERS.values()))
    chooser = next((name for name in choosers if project.env.get(name, "").strip()), None)
    for setting in settings_in_force(project, bot):
        if setting.key == "model" and chooser:
            name = open_models(None, project.env, project.home)[0].name
            yield Setting("model", name, f"{chooser} from {project.source_of(chooser)}")
        else:
            yield setting


def _environment(project: Project) -> Iterator[Setting]:
    for name, default in _DEFAULTS.items():
        given = project.env.get(name)
        yield Setting(name, given or default, (given and project.source_of(name)) or "default")
    for name in (provider.key for provider in PROVIDERS.values()):
        if project.env.get(name):
            yield Setting(name, "[secret]", project.source_of(name) or "")


def _check_env(project: Project) -> Iterator[Finding]:
    port = project.env.get("BOTYARD_PORT")
    if port and not (port.isdecimal() and int(port) < 65536):
        yield Finding("BOTYARD_PORT", "fault", f'"{port}" is no port; use a number up to 65535')
    file = project.root / ".env"
    if os.name == "posix" and file.is_file() and file.stat().st_mode & 0o004:
        yield Finding(".env", "warning", "every user of this machine can read it; chmod 600 .env")


def _costs(project: Project, catalog: Catalog) -> Iterator[Row]:
    bot = catalog.bot
    for channel in (name for name in bot.channels if name != "webhook"):
        for role in bot.roles:
            cost = prompt_cost(project, catalog, channel, role)
            yield {
                "kind": "cost",
                "bot": bot.name,
                "channel": channel,
                "role": role,
                "loaded": cost.loaded,
                "available": cost.available,
                "tool_tokens": cost.tool_tokens,
                "skill_tokens": _skill_tokens(view_of(project, catalog, channel, role)),
                "tokens": cost.tool_tokens + cost.prompt_tokens,
            }


def _skill_tokens(view: View) -> int:
    profile = replace(view.viewer.profile, skills=())
    without = View.of(view.catalog, replace(view.viewer, profile=profile))
    whole, bare = (len(system_prompt(one, shared=False).encode()) for one in (view, without))
    return (whole - bare) // BYTES_PER_TOKEN


def _print_report(rows: list[Row]) -> None:
    for (kind, bot), group in groupby(rows, lambda row: (row["kind"], row["bot"])):
        of = bot or "the project"
        if kind == "setting":
            typer.secho(f"Settings of {of}", bold=True)
            for row in group:
                value = (
                    "not set"
                    if row["value"] is None
                    else json.dumps(row["value"], ensure_ascii=False)
                )
                said = f"{row['key']} = {value}"
                print(printable(f"  {said:<58} {row['source']}"))
        elif kind == "cost":
            typer.secho(f"What every request of {of} begins with (tokens are estimates)", bold=True)
            print_listing(group, False, columns=_COST_COLUMNS, empty="")
        else:
            typer.secho(f"Checks of {of}", bold=True)
            for row in group:
                colour = {"ok": "green", "warning": "yellow", "fault": "red"}[row["status"]]
                status = typer.style(f"{row['status']:<7}", fg=colour)
                typer.echo(f"  {status} " + printable(f"{row['subject']}: {row['detail']}"))
        print()
    statuses = [row.get("status") for row in rows]
    print(f"Faults: {statuses.count('fault')}. Warnings: {statuses.count('warning')}.")
