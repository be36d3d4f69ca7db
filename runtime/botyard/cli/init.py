"""`botyard init`: makes a bot, and the project around it if there is none."""

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from botyard.bots.disk import Disk
from botyard.bots.loading import BOT_NAME
from botyard.bots.model_settings import ModelSettings
from botyard.bots.validation import validate
from botyard.bots.variables import read_env_file, variables_in
from botyard.cli.common import HERE, ProjectOption
from botyard.cli.service import plugins
from botyard.errors import BotyardError, ConfigError, did_you_mean

_INSTRUCTIONS = """\
You are {name}, a helpful assistant.

Answer briefly, in the language of the question. Look facts up with your tools instead of
guessing, and say so when you do not know.
"""
_HEAD = """\
# Every table is optional, and an edit takes effect without a restart.
# `botyard doctor` checks this file and lists every setting in force.
"""
_NO_MODEL = """\
# Without [model], Botyard uses BOTYARD_MODEL, or else the provider whose key is set.
# [model]
# provider = "anthropic"
"""
_TAIL = """\
[tools]
auto = []    # writes that need no approval, such as "crm__add_note"

[limits]
usd_per_day = 50.0
"""


def init(
    name: Annotated[str | None, typer.Argument(help="The bot's name.")] = None,
    model: Annotated[str | None, typer.Option(help="As provider or provider:name.")] = None,
    base_url: Annotated[str | None, typer.Option(help="The address of the model's API.")] = None,
    channel: Annotated[
        list[str] | None, typer.Option(help="telegram or discord. May be repeated.")
    ] = None,
    admin: Annotated[
        list[str] | None, typer.Option(help="Such as telegram:1001. May be repeated.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")] = False,
    project: ProjectOption = HERE,
) -> None:
    """Make a bot. No file that exists is overwritten."""
    asks = not yes and sys.stdin.isatty() and sys.stdout.isatty()
    name = name or (_ask_for_name() if asks else "assistant")
    if not BOT_NAME.fullmatch(name):
        raise ConfigError(f'"{name}" cannot be a bot\'s name; use letters, digits and hyphens')
    folder = project / "bots" / name
    model_table = _model_table(model, base_url)
    admins = _admins_by_channel(channel or [], admin or [])
    is_new = not (folder / "bot.toml").exists()
    if asks and is_new and not admins:
        admins = _ask_for_channel()
    variables = {on: _token_variable(project, name, on) for on in admins if is_new}
    known = {*read_env_file(Disk(project), project / ".env"), *os.environ}
    tokens = {
        variable: _ask(f"The {on} token (Enter to add it later)", hidden=True) if asks else ""
        for on, variable in variables.items()
        if variable not in known
    }
    tables = [_channel_table(on, variable, admins[on]) for on, variable in variables.items()]
    tables = tables or [_commented(_channel_table("telegram", "TELEGRAM_BOT_TOKEN", []))]
    try:
        _create(folder / "AGENTS.md", _INSTRUCTIONS.format(name=name))
        _create(folder / "bot.toml", "\n".join([_HEAD, model_table, *tables, _TAIL]))
        _create(folder / "mcp.json", '{\n  "mcpServers": {}\n}\n')
        _add_lines(project / ".env", [f"{key}={_quoted(v)}" for key, v in tokens.items()], 0o600)
        _add_lines(project / ".gitignore", [".env", ".botyard/"], 0o666)
    except OSError as error:
        raise BotyardError(f"cannot write {error.filename}: {error.strerror}") from None

    print("\nNext:" if project == HERE else f"\nNext, in {project}:")
    for variable in (variable for variable, token in tokens.items() if not token):
        print(f"  set {variable} in .env")
    steps = {f"chat {name}": "talk to it here", "doctor": "check it", "run": "serve it"}
    for command, purpose in steps.items():
        print(f"  botyard {command:<{len(name) + 7}} {purpose}")


def _model_table(model: str | None, base_url: str | None) -> str:
    if not model and not base_url:
        return _NO_MODEL
    provider, _, name = (model or "").partition(":")
    given = {"provider": provider, "name": name, "base_url": base_url}
    table = {key: value for key, value in given.items() if value}
    try:
        validate(ModelSettings, table)
    except ValueError as error:
        raise ConfigError(f"--model: {error}") from None
    return "[model]\n" + "".join(f"{key} = {_quoted(value)}\n" for key, value in table.items())


def _platforms() -> list[str]:
    return [name for name, plugin in plugins().items() if "token" in plugin.settings.model_fields]


def _admins_by_channel(channels: Sequence[str], admins: Sequence[str]) -> dict[str, list[str]]:
    """An admin's channel need not be named twice, nor at all when there is only one."""
    found: dict[str, list[str]] = {channel.lower(): [] for channel in channels}
    for admin in admins:
        channel, _, user = admin.rpartition(":")
        channel = channel or (channels[0].lower() if len(channels) == 1 else "")
        if not channel or not re.fullmatch(r"[0-9]+", user):
            raise ConfigError(f'--admin: write "{admin}" as channel and id, like telegram:1001')
        found.setdefault(channel, []).append(user)
    for channel in found.keys() - set(_platforms()):
        hint = did_you_mean(channel, _platforms()) or f"; use {' or '.join(_platforms())}"
        raise ConfigError(f'--channel: "{channel}" is not a chat platform{hint}')
    return found


def _ask_for_name() -> str:
    while not BOT_NAME.fullmatch(name := typer.prompt("The bot's name", "assistant").strip()):
        print("Use letters, digits and hyphens.")
    return str(name)


def _ask_for_channel() -> dict[str, list[str]]:
    while True:
        channel = _ask(f"Where will it chat: {', '.join(_platforms())} (Enter for the terminal)")
        if not channel:
            return {}
        user = _ask("Your numeric user id there (Enter to pair later)")
        try:
            return _admins_by_channel([channel], user.split())
        except ConfigError as error:
            print(str(error).partition(": ")[2])


def _ask(question: str, *, hidden: bool = False) -> str:
    return str(typer.prompt(question, default="", show_default=False, hide_input=hidden)).strip()


def _token_variable(project: Path, bot: str, channel: str) -> str:
    """Two bots cannot share a token, so the second gets a variable of its own."""
    usual = f"{channel.upper()}_BOT_TOKEN"
    for file in project.glob("bots/*/bot.toml"):
        if usual in variables_in(re.sub(r"(?m)^\s*#.*", "", Disk(project).text(file))):
            return f"{usual}_{re.sub(r'[^A-Z0-9]', '_', bot.upper())}"
    return usual


def _channel_table(channel: str, variable: str, admins: Sequence[str]) -> str:
    return (
        f"[{channel}]\n"
        f'token = "${{{variable}}}"\n'
        f"admins = {json.dumps(admins)}\n"
        "allow = []    # more user ids; a stranger is offered pairing\n"
    )


def _commented(table: str) -> str:
    return "".join(f"# {line}\n" for line in table.splitlines())


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False) if value else ""


def _create(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except FileExistsError:
        print(f"kept     {file}")
    else:
        print(f"created  {file}")


def _add_lines(file: Path, lines: Sequence[str], mode: int) -> None:
    """Appends those of `lines` that the file lacks."""
    was_there = file.exists()
    before = Disk(file.parent).text(file)
    missing = [line for line in lines if line not in before.splitlines()]
    if was_there and not missing:
        return
    if not was_there:
        file.touch(mode)
    with file.open("a", encoding="utf-8") as end:
        end.write("\n" if before and not before.endswith("\n") else "")
        end.writelines(f"{line}\n" for line in missing)
    print(f"{'extended' if was_there else 'created':<8} {file}")
