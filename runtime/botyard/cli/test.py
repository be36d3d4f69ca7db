"""`botyard test`: plays the scenarios in bots/<name>/tests/."""

import asyncio
import json
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.cli.common import HERE, JsonOption, ProjectOption, printable, run_async
from botyard.cli.logs import set_up_logs
from botyard.cli.scenarios.scenario import Scenario, read_scenario, scenario_files
from botyard.cli.service import load_project
from botyard.errors import BotyardError, ConfigError, did_you_mean
from botyard.models.providers import missing_model, open_models

if TYPE_CHECKING:
    from botyard.models.protocol import Model

_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow"}


def test(
    bot: Annotated[str | None, typer.Argument(help="By default every bot.")] = None,
    scenario: Annotated[str | None, typer.Argument(help="A file's name. By default all.")] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Ask the bot's own model, at its usual price.")
    ] = False,
    as_json: JsonOption = False,
    folder: ProjectOption = HERE,
) -> None:
    """Play a bot's scenarios on a throwaway store. Exits 1 if one fails."""
    project = load_project(folder)
    set_up_logs(project, "ERROR")
    chosen = _chosen(project, bot, scenario)
    for one, _, _ in chosen if live else ():
        if problem := missing_model(one.settings.model, project.env):
            raise ConfigError(f"{one.name}: --live needs a model. {problem}")
    counts = run_async(_play_all(project, chosen, live, as_json))
    if not as_json:
        tally = ", ".join(f"{counts[word]} {word}" for word in _COLOURS if counts[word])
        print(f"\n{tally}, with {'the live' if live else 'a scripted'} model")
    if counts["failed"]:
        raise typer.Exit(1)


def _chosen(
    project: Project, name: str | None, only: str | None
) -> list[tuple[Bot, str, Scenario]]:
    """Reads every file first, so that a slip in the last one costs no run."""
    bots = [project.bot(name)] if name else project.bots.values()
    files = [(bot, file) for bot in bots for file in scenario_files(bot)]
    if not files:
        mend = "`botyard trace RUN --as-test` prints one"
        raise BotyardError(f"there is no scenario in bots/{name or '<name>'}/tests/; {mend}")
    if only:
        known = [file.stem for _, file in files]
        files = [
            (bot, file) for bot, file in files if only == file.stem or Path(only).name == file.name
        ]
        if not files:
            hint = did_you_mean(only, known) or f"; it has {', '.join(known)}"
            raise ConfigError(f'{name} has no scenario "{only}"{hint}')
    return [(bot, file.stem, read_scenario(project.root, file, bot)) for bot, file in files]


async def _play_all(
    project: Project, chosen: list[tuple[Bot, str, Scenario]], live: bool, as_json: bool
) -> Counter[str]:
    from botyard.cli.scenarios.playing import play

    opened: dict[str, list[Model]] = {}

    def models(bot: Bot) -> "list[Model]":
        if bot.name not in opened:
            settings = bot.settings.model
            opened[bot.name] = open_models(settings, project.env, project.home, root=project.root)
        return opened[bot.name]

    counts = Counter[str]()
    try:
        for bot, name, scenario in chosen:
            began = time.monotonic()
            row: dict[str, Any] = {"bot": bot.name, "scenario": name, "outcome": "passed"}
            row |= {"run": None, "problems": [], "happened": []}
            if reason := _why_skipped(scenario, live):
                row |= {"outcome": "skipped", "problems": [reason]}
            elif failure := await play(project.root, bot.name, scenario, models if live else None):
                row |= {"outcome": "failed", **project.secrets.scrub_json(asdict(failure))}
            row["seconds"] = round(time.monotonic() - began, 2)
            counts[row["outcome"]] += 1
            if as_json:
                print(json.dumps(row, ensure_ascii=False), flush=True)
            else:
                _show(row)
    finally:
        await asyncio.gather(*(model.close() for chain in opened.values() for model in chain))
    return counts


def _why_skipped(scenario: Scenario, live: bool) -> str:
    if live:
        return "it is scripted_only" if scenario.scripted_only else ""
    unscripted = any(run.say and run.model is None for run in scenario.run)
    return "a run has no `model` steps, so it needs --live" if unscripted else ""


def _show(row: dict[str, Any]) -> None:
    word = typer.style(f"{row['outcome']:<7}", fg=_COLOURS[row["outcome"]], bold=True)
    typer.echo(f"{word} {printable(row['bot'])}/{printable(row['scenario'])}")
    where = f"run {row['run']}: " if row["run"] else ""
    lines = [f"{where}{problem}" for problem in row["problems"]]
    lines += (
        ["what happened:", *(f"  {line}" for line in row["happened"])] if row["happened"] else []
    )
    for line in lines:
        typer.echo(f"        {printable(line)}")
