"""A project's folder: its environment and its bots, kept current while it runs."""

import asyncio
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

from botyard.bots import credentials
from botyard.bots.bot import Bot
from botyard.bots.disk import Disk
from botyard.bots.loading import ChannelTypes, load_bot
from botyard.bots.skills import Shelf
from botyard.bots.variables import read_env_file
from botyard.errors import ConfigError, describe, did_you_mean
from botyard.redaction import Secrets

log = logging.getLogger(__name__)

LOOK_EVERY = 0.7
SETTLE = 0.1
"""An edit must stand this long. A file caught empty while it is saved would lift every rule."""


@dataclass(frozen=True, slots=True)
class _Reading:
    disk: Disk
    env_file: Mapping[str, str]
    env: Mapping[str, str]
    bots: Mapping[str, Bot]
    own_secrets: Mapping[str, Secrets]
    secrets: Secrets
    problems: Mapping[str, str]


class Project:
    """Raises ConfigError when any bot is broken. Later, a broken edit changes nothing."""

    def __init__(self, root: Path, env: Mapping[str, str], channels: ChannelTypes) -> None:
        self.root = Path(os.path.abspath(root))  # noqa: PTH100 (a symlink may be pointed elsewhere)
        if not (self.root / "bots").is_dir():
            mend = "run `botyard init` there, or name a project with --project"
            for above in self.root.parents:
                if self.root.is_relative_to(above / "bots"):
                    mend = f"work in {above}, or name it with --project"
            raise ConfigError(f"{self.root} has no bots/ folder; {mend}")
        self._process_env, self._channels = dict(env), channels
        self._shelf = Shelf()
        self._subscribers: list[Callable[[], object]] = []
        self._told: set[str] = set()
        self._now = self._read(None)
        if self.problems:
            raise ConfigError("\n".join(self.problems.values()))
        self.home = self.root / Path(self.env.get("BOTYARD_HOME") or ".botyard").expanduser()
        self.redis_url = self.env.get("BOTYARD_REDIS_URL") or None

    @property
    def env(self) -> Mapping[str, str]:
        """The environment of the process, laid over .env."""
        return self._now.env

    @property
    def bots(self) -> Mapping[str, Bot]:
        return self._now.bots

    @property
    def secrets(self) -> Secrets:
        return self._now.secrets

    @property
    def problems(self) -> Mapping[str, str]:
        """By bot, why its latest edit is not in force."""
        return self._now.problems

    def source_of(self, variable: str) -> str | None:
        """Where a variable is set: "environment", ".env" or nowhere."""
        if variable in self._process_env:
            return "environment"
        return ".env" if variable in self._now.env_file else None

    def bot(self, name: str | None = None) -> Bot:
        """The bot of that name. With none: the only bot, or else the one called "assistant"."""
        bots = self.bots
        if not bots:
            raise ConfigError(f"{self.root / 'bots'} holds no bot; make one with `botyard init`")
        if name is None and len(bots) == 1:
            (name,) = bots
        if bot := bots.get("assistant" if name is None else name):
            return bot
        if name is None:
            raise ConfigError(f"name one of the bots: {', '.join(bots)}")
        hint = did_you_mean(name, bots) or f"; the bots are {', '.join(bots)}"
        raise ConfigError(f'there is no bot "{name}"{hint}')

    def subscribe(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Calls `callback` after every reload, good or broken. Returns what ends that."""
        self._subscribers.append(callback)
        return lambda: self._subscribers.remove(callback)

    async def watch(self) -> None:
        """Follows edits until it is cancelled."""
        self._warn()
        while True:
            await asyncio.sleep(LOOK_EVERY)
            if self._now.disk.changed():
                self._adopt(await self._read_settled())

    async def _read_settled(self) -> _Reading:
        for _ in range(5):  # edits that never pause are still taken in
            reading = await asyncio.to_thread(self._read, self._now)
            await asyncio.sleep(SETTLE)
            if not reading.disk.changed():
                break
        return reading

    def _warn(self) -> None:
        told, self._told = self._told, {w for bot in self.bots.values() for w in bot.warnings}
        for warning in sorted(self._told - told):
            log.warning("%s", warning)

    def _adopt(self, new: _Reading) -> None:
        old, self._now = self._now, new
        for name, problem in new.problems.items():
            if problem != old.problems.get(name):
                outcome = "keeps its last good definition" if name in new.bots else "is not started"
                log.error("%s %s: %s", name, outcome, problem)
        self._warn()
        for name, bot in new.bots.items():
            if bot is not old.bots.get(name):
                log.info("%s is at version %s", name, bot.version)
        for name in old.bots.keys() - new.bots.keys():
            log.info("%s was removed", name)
        for callback in list(self._subscribers):
            try:
                callback()
            except Exception:
                log.exception("a change of definition was not taken up everywhere")

    def _read(self, last: _Reading | None) -> _Reading:
        disk = Disk(self.root)
        try:
            env_file = read_env_file(disk, self.root / ".env")
            folders = disk.folders(self.root / "bots")
            if disk.stamp(self.root / "bots") is None:
                raise ConfigError("bots: the folder is gone; put it back")
        except ConfigError as error:
            if last is None:
                raise
            return replace(last, disk=disk, problems=dict.fromkeys(last.bots, str(error)))

        env = env_file | self._process_env
        names = [folder.name for folder in folders]
        bots, own_secrets, problems = {}, {}, {}
        for name, folder in zip(names, folders, strict=True):
            try:
                bots[name] = load_bot(disk, folder, env, self._channels, self._shelf, names)
                own_secrets[name] = bots[name].secrets
            except Exception as error:  # a channel's own checks run here, and must stop no watch
                known = isinstance(error, ConfigError)
                problems[name] = str(error) if known else f"bots/{name}: {describe(error)}"
                if last and name in last.bots:
                    bots[name], own_secrets[name] = last.bots[name], last.own_secrets[name]
        if not problems:
            self._shelf.forget_removed(disk)

        shared = credentials.in_environment(env, env_file)
        secrets = Secrets([*shared, *(s for own in own_secrets.values() for s in own.values)])
        if last and last.secrets.values == secrets.values:
            secrets = last.secrets
        for name, bot in bots.items():
            new, old = replace(bot, secrets=secrets), last.bots.get(name) if last else None
            bots[name] = old if old and _alike(old, new) else new
        problems = {name: secrets.scrub(problem) for name, problem in problems.items()}
        return _Reading(disk, env_file, env, bots, own_secrets, secrets, problems)


def _alike(one: Bot, other: Bot) -> bool:
    return all(getattr(one, field.name) == getattr(other, field.name) for field in fields(Bot))
