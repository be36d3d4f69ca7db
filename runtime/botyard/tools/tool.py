"""A tool, the catalog of a bot's tools, and the view that one run has of that catalog.

They share a module because each refers to the next: a tool is called with the run's view.
"""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cached_property
from pathlib import Path
from typing import Any

from botyard.bots.bot import Bot, Profile, Skill
from botyard.bots.settings import ToolRules
from botyard.facts import Retrieved
from botyard.messages import Delegation, Person
from botyard.store.redis.ops import Op
from botyard.store.redis.sessions import Session
from botyard.store.store import Store
from botyard.text import one_line
from botyard.tools.asking import Answered, Ask, Asker
from botyard.tools.policy import matches, permits
from botyard.tools.search import Index
from botyard.tools.spelling import is_of_server, wire_name

log = logging.getLogger(__name__)

_SMALL_CATALOG = 500

BYTES_PER_TOKEN = 4
"""Used for estimates only. Limits on spend use what providers report."""
DISCOVER = "discover_tools"
CUSTOM = "custom"
"""The group of the tools in a bot's `tools.py`."""
BUILT_IN = "builtin-"
"""Goes before the name of a group that an MCP server has taken."""
DELEGATE = "delegate"
RUN_CODE = "run_code"
TEXT = {"type": "string"}
_CACHED_VIEWS = 256


@dataclass(frozen=True, slots=True)
class File:
    name: str
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Result:
    text: str
    error: bool = False
    files: tuple[File, ...] = ()
    """These are sent to the chat with the answer. The model is shown the images among them."""
    untrusted: str = ""
    """Why this one result may hold a stranger's words, though the tool's usually do not."""
    loaded: tuple[str, ...] = ()
    """Tools to show from the next step on."""
    skill: str = ""
    delegated: bool = False
    """The call began a run elsewhere, and this run will wait for its result."""
    blob: str = ""
    """The file in the store that holds the whole of a result that was too large to show."""
    shown: bool = False
    """Its `ops` tell the chat what was done, so neither a receipt nor the model has to."""
    ops: tuple[Op, ...] = ()
    """Changes to the store, made in the same atomic write that records the result."""
    data: str = ""
    """Its structured content as JSON, which a script gets in place of `text`."""
    paused: bool = False
    """There is no result yet. The call stays open, and the tool will be run again."""
    asks: Ask | None = None
    """The call pauses for the answer to this question. It needs `CallContext.ask` to be set."""
    sources: tuple[Retrieved, ...] = ()
    """The passages of knowledge that `text` holds."""


class OutcomeUnknown(Exception):
    """The call was sent and no answer came, so it may have run."""


@dataclass(frozen=True, slots=True)
class CallContext:
    """What a tool is told about a call: who makes it, in which session and run."""

    call: str
    """The call's id. It is the same after a crash, so it can serve as an idempotency key."""
    run: str
    bot: Bot
    session: Session
    person: Person
    role: str
    view: "View"
    store: Store
    home: Path
    """The project's data folder."""
    scheduled: bool
    untrusted: str
    """Why the context may hold a stranger's words. Whatever is stored from it keeps this mark."""
    delegation: Delegation
    loaded: tuple[str, ...] = ()
    """The tools that the session has discovered."""
    skills: tuple[str, ...] = ()
    """The skills that the session has loaded."""
    said_before: Callable[[], list[str]] = list
    """Returns what the person wrote before their latest message, the latest first."""
    fixed: bool = False
    """No model asked for the call: a job's definition or a person did."""
    script: str = ""
    """The `run_code` call whose script makes this one. A script gets a result whole."""
    run_script: Callable[[str], Awaitable[Result]] | None = None
    ask: Asker | None = None
    """Asks the run's person, holding the worker meanwhile. None when nobody is there."""
    answered: Answered | None = None
    """What came of the question for which the call last paused."""

    @property
    def scope(self) -> str:
        """The owner of the data that the call may touch: the person if private, else the room."""
        return self.session.scope(self.person)


class PersonalData(Flag):
    """What a tool does with people's data, beyond the arguments and result of its own call."""

    NONE = 0
    MEMORY = auto()
    """It stores notes, tasks or files. privacy/holdings.py erases each kind that is stored."""
    SCHEDULES = auto()
    """It stores reminders, their notes or a time zone."""
    BACKGROUND = auto()
    """It lists background work under its title."""
    ENTRIES = auto()
    """It shows the staff's knowledge entries. An erasure withholds the results that had one."""
    QUOTES = auto()
    """Its result may repeat what someone else said or stored, so an erasure withholds it."""


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    group: str
    run: Callable[[dict[str, Any], CallContext], Awaitable[Result]]
    """Runs a call whose arguments fit `schema`. An expected failure is a `Result` with `error`."""
    read_only: bool = False
    auto: bool = False
    """A built-in write that needs no approval while the context is trusted."""
    base: bool = False
    """The tool is always shown, because nearly every chat needs it."""
    base_in_schedules: bool = False
    """The same, for scheduled runs alone."""
    internal: bool = False
    """The tool only reads the runtime's own state, so no role or skill can hide it."""
    untrusted: bool = False
    url_argument: str = ""
    """The argument that holds an address to fetch."""
    in_schedules: bool = True
    """False hides it from scheduled runs."""
    in_chats: bool = True
    """False hides it from every other run."""
    desks_only: bool = False
    """True hides it everywhere but in a desk's threads."""
    harmless_at_desks: bool = False
    """A write that needs no approval there, even when a stranger's words may have prompted it."""
    check: Callable[[dict[str, Any]], None] | None = None
    """A further check of arguments that fit `schema`. It raises `BadArguments`."""
    keywords: str = ""
    """Other words by which a search finds it. The model is not shown them."""
    allowance: Callable[[dict[str, Any], Sequence[dict[str, Any]]], str] | None = None
    """Given a call's arguments and those of the run's earlier ones, says why it needs approval."""
    personal: PersonalData | None = None
    """Every built-in tool declares this. What other tools keep is outside Botyard's store."""

    @cached_property
    def wire_name(self) -> str:
        return wire_name(self.name)

    @cached_property
    def size(self) -> int:
        """About how many bytes the tool adds to a request."""
        shown = {"name": self.wire_name, "description": self.description, "parameters": self.schema}
        return len(json.dumps({"type": "function", "function": shown}, separators=(",", ":")))


def object_schema(*required: str, **properties: dict[str, Any]) -> dict[str, Any]:
    """Returns the schema of a built-in tool's arguments."""
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": list(required)} if required else schema


class Catalog:
    """All tools of a bot, before any policy. It is immutable: any change makes a new one."""

    def __init__(
        self, bot: Bot, tools: Iterable[Tool], down: Mapping[str, str], code_version: str = ""
    ) -> None:
        self.bot = bot
        self.code_version = code_version
        """A hash of the `tools.py` in force. Empty when there is none."""
        self.down = down
        """The MCP servers that are not connected, each with the reason."""
        self.tools: dict[str, Tool] = {}
        self.views: dict[Viewer, View] = {}
        servers = {name.casefold() for name in bot.servers}
        for tool in tools:
            if tool.group.casefold() in servers and not tool.name.startswith(f"{tool.group}__"):
                tool = replace(tool, group=BUILT_IN + tool.group)
            if self.tools.setdefault(tool.name, tool) is not tool:
                log.warning("%s of %s is left out: the name is taken", tool.name, tool.group)
        self._by_wire_name = {tool.wire_name: tool for tool in self.tools.values()}
        self.names = {*self.tools, *self._by_wire_name}
        """Every name by which a model may call a tool."""

    def find(self, name: str) -> Tool | None:
        return self.tools.get(name) or self._by_wire_name.get(name)

    def reads_only(self, tool: Tool, rules: Iterable[ToolRules] = ()) -> bool:
        """Whether a tool is marked or listed as read-only, and no rules distrust its mark."""
        if not self.is_added(tool):
            return tool.read_only
        own, is_remote = self.bot.settings.tools, tool.group in self.bot.servers
        return (tool.read_only or matches(tool.name, own.read_only)) and all(
            matches(tool.name, one.read_only)
            for one in (own, *rules)
            if is_remote and matches(tool.group, one.distrust)
        )

    def is_added(self, tool: Tool) -> bool:
        """Whether a tool comes from an MCP server or from `tools.py`, and is not built in."""
        return tool.group in self.bot.servers or tool.group.removeprefix(BUILT_IN) == CUSTOM

    async def rank_tools(self, query: str) -> list[str]:
        return await asyncio.to_thread(lambda: self._tool_index.fitting(query))

    async def rank_skills(self, query: str) -> list[str]:
        return await asyncio.to_thread(lambda: self._skill_index.fitting(query))

    async def mentioned(self, message: str) -> tuple[list[str], list[str]]:
        """Returns the tools and the skills that a person's message is clearly about."""

        def find() -> tuple[list[str], list[str]]:
            return self._tool_index.mentioned(message), self._skill_index.mentioned(message)

        # A small index that is built answers sooner than a thread starts.
        is_built = vars(self).keys() >= {"_tool_index", "_skill_index"}
        is_small = len(self.tools) + len(self.bot.skills) <= _SMALL_CATALOG
        return find() if is_built and is_small else await asyncio.to_thread(find)

    @cached_property
    def _tool_index(self) -> Index:
        tools = self.tools.values()
        return Index(
            {tool.name: tool.description for tool in tools},
            semantic=self.bot.settings.tools.search == "semantic",
            keywords={tool.name: tool.keywords for tool in tools},
            reads={tool.name for tool in tools if self.reads_only(tool)},
        )

    @cached_property
    def _skill_index(self) -> Index:
        documents = {name: skill.description for name, skill in self.bot.skills.items()}
        return Index(documents, semantic=self.bot.settings.tools.search == "semantic")


@dataclass(frozen=True, slots=True)
class Viewer:
    """Everything about a run that decides which tools it sees."""

    role: str
    profile: Profile
    max_tools: int
    """The most tools that the provider accepts in one request."""
    grants: frozenset[str] = frozenset()
    scheduled: bool = False
    callers: tuple[Bot, ...] = ()
    """The bots that delegated this run. Their rules hold too."""
    within: tuple[tuple[str, ...], ...] = ()
    """The tool patterns to which the delegating runs were narrowed."""
    medium: str = ""
    """What the model is told about the place where its answer is read."""
    delegates: tuple[Bot, ...] = ()
    at_desk: bool = False


class View:
    """The part of a catalog that one run may use, and which of it each request shows."""

    def __init__(self, catalog: Catalog, viewer: Viewer) -> None:
        self.catalog, self.viewer, self.bot = catalog, viewer, catalog.bot
        self.root_bot = (*viewer.callers, self.bot)[0]
        """The bot where the work began. Its roles and budgets hold for what it delegates."""
        self.rules = [bot.settings.tools for bot in (self.bot, *viewer.callers)]
        self.tools = {name: tool for name, tool in catalog.tools.items() if self._sees(tool)}
        if all(tool.internal for tool in self.tools.values()):
            self.tools.pop(RUN_CODE, None)  # It is for whoever has a tool.
        if (delegate := self.tools.get(DELEGATE)) and viewer.delegates:
            bots = (
                f"- {b.name}: {one_line(b.settings.description, 160)}" for b in viewer.delegates
            )
            described = "\n".join([delegate.description, *(bot.rstrip(": ") for bot in bots)])
            self.tools[DELEGATE] = replace(delegate, description=described)
        self.skills: dict[str, Skill] = {
            name: skill
            for name, skill in self.bot.all_skills.items()
            if matches(name, viewer.profile.skills)
        }

    @staticmethod
    def of(catalog: Catalog, viewer: Viewer) -> "View":
        if viewer not in catalog.views:
            if len(catalog.views) >= _CACHED_VIEWS:
                catalog.views.clear()
            catalog.views[viewer] = View(catalog, viewer)
        return catalog.views[viewer]

    def find(self, name: str) -> Tool | None:
        tool = self.catalog.find(name)
        return self.tools.get(tool.name) if tool else None

    def reads_only(self, tool: Tool) -> bool:
        return self.catalog.reads_only(tool, self.rules)

    @cached_property
    def base(self) -> dict[str, Tool]:
        """The tools that every request shows."""
        profile, rules, cap = self.viewer.profile, self.bot.settings.tools, self.viewer.max_tools
        everything = {name: tool for name, tool in self.tools.items() if name != DISCOVER}
        if profile.exposure != "discover" and len(everything) <= cap:
            tokens = sum(tool.size for tool in everything.values()) // BYTES_PER_TOKEN
            if profile.exposure == "all" or tokens <= rules.catalog_tokens:
                return everything
        patterns = rules.base if profile.base is None else profile.base
        if self.viewer.scheduled:
            patterns += tuple(name for name, tool in self.tools.items() if tool.base_in_schedules)
        chosen = [tool for tool in self.tools.values() if tool.base or matches(tool.name, patterns)]
        return {tool.name: tool for tool in chosen[: cap * 3 // 4]}

    @property
    def room(self) -> int:
        """How many discovered tools a request can show."""
        return min(self.bot.settings.tools.max_loaded, self.viewer.max_tools - len(self.base))

    def discovered(self, loaded: Sequence[str]) -> list[Tool]:
        """Returns the loaded tools that a request shows, oldest first, dropping any past `room`."""
        tools = [
            self.tools[name] for name in loaded if name in self.tools and name not in self.base
        ]
        return tools[max(0, len(tools) - self.room) :]

    def to_load(self, wanted: Iterable[Tool], loaded: Sequence[str]) -> tuple[str, ...]:
        """Returns the names to add to `loaded` to show `wanted`, reordering only if it must."""
        names = [tool.name for tool in wanted if tool.name not in self.base]
        shown = [tool.name for tool in self.discovered(loaded)]
        new = [name for name in names if name not in shown]
        return tuple(names if new and len(shown) + len(new) > self.room else new)

    def groups(self, loaded: Sequence[str] = ()) -> dict[str, list[Tool]]:
        """Returns the tools that are not shown, by group."""
        shown = {DISCOVER, *self.base, *(tool.name for tool in self.discovered(loaded))}
        groups: dict[str, list[Tool]] = {}
        for tool in self.tools.values():
            if tool.name not in shown and not tool.internal:
                groups.setdefault(tool.group, []).append(tool)
        return groups

    @cached_property
    def unavailable(self) -> list[str]:
        """The MCP servers that are down, of those that this run may know of."""
        seen = {tool.group for tool in self.tools.values()}
        known = {tool.group for tool in self.catalog.tools.values()}
        return [
            name
            for name in self.catalog.down
            if name in seen or (name not in known and self._permits(f"{name}__", read_only=True))
        ]

    def unavailable_server_of(self, name: str) -> str:
        """Returns the server that may have a tool of this name once it is connected, if any."""
        return next((server for server in self.unavailable if is_of_server(name, server)), "")

    def _sees(self, tool: Tool) -> bool:
        if not (tool.in_schedules if self.viewer.scheduled else tool.in_chats):
            return False
        if tool.desks_only and not self.viewer.at_desk:
            return False
        if tool.internal:
            return not matches(tool.name, self.bot.settings.tools.deny)
        return self._permits(tool.name, read_only=self.reads_only(tool))

    def _permits(self, name: str, *, read_only: bool) -> bool:
        role, granted = self.viewer.role, name in self.viewer.grants
        narrowings = (self.viewer.profile.tools, *self.viewer.within)
        return all(matches(name, patterns) for patterns in narrowings) and all(
            permits(bot, role, name, read_only=read_only, granted=granted)
            for bot in (self.bot, *self.viewer.callers)
        )
