"""Every setting in force, and where its value comes from. No secret is shown."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, SecretStr
from pydantic_core import to_jsonable_python

from botyard.bots.bot import Bot
from botyard.bots.disk import Disk
from botyard.bots.project import Project
from botyard.bots.variables import variables_in
from botyard.redaction import HIDDEN

_ABSENT = object()
_FOR_PLATFORMS = ("allow", "admins", "allow_bots")


@dataclass(frozen=True, slots=True)
class Setting:
    key: str
    value: Any
    source: str


def settings_in_force(project: Project, bot: Bot) -> Iterator[Setting]:
    written = tomllib.loads(Disk(project.root).text(bot.folder / "bot.toml"))
    tables: dict[str, Any] = {**dict(bot.settings), "roles": bot.roles}
    for name, channel in bot.channels.items():
        keys, given = dict(channel), written.get(name, {})
        if wrapped := channel.model_fields_set - set(given if isinstance(given, dict) else ()):
            tables[name] = keys[wrapped.pop()]  # a list of tables, as [[cron]] is
        elif channel.has_outbox:
            tables[name] = keys
        else:
            tables[name] = {k: v for k, v in keys.items() if k in given or k not in _FOR_PLATFORMS}
    for key, value, given in _leaves("", tables, written):
        shown = project.secrets.scrub_json(to_jsonable_python(_hidden(value), fallback=str))
        yield Setting(key, shown, _source(project, given))


def _leaves(key: str, value: Any, given: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, Mapping) and value:
        for name, inner in value.items():
            under = given.get(name, _ABSENT) if isinstance(given, dict) else _ABSENT
            yield from _leaves(f"{key}.{name}" if key else name, inner, under)
    elif isinstance(value, tuple) and value and isinstance(value[0], BaseModel):
        for index, inner in enumerate(value):
            under = given[index] if isinstance(given, list) and index < len(given) else given
            yield from _leaves(f"{key}[{index}]", inner, under)
    else:
        yield key, value, given


def _hidden(value: Any) -> Any:
    if isinstance(value, SecretStr):
        return HIDDEN if value.get_secret_value() else ""
    return [_hidden(item) for item in value] if isinstance(value, tuple) else value


def _source(project: Project, given: Any) -> str:
    if given is _ABSENT:
        return "default"
    names = dict.fromkeys(variables_in(str(given)))
    places = [f"{name} from {where}" for name in names if (where := project.source_of(name))]
    return ", ".join(["bot.toml", *places])
