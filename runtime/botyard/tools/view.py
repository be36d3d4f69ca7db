"""The part of a catalog that one run may see, and which of it each request shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from botyard.bots.bot import Bot, Skill
from botyard.bots.channel_settings import Profile
from botyard.tools.catalog import Catalog
from botyard.tools.policy import matches, permits
from botyard.tools.tool import Tool

BYTES_PER_TOKEN = 4
"""For estimates. Limits on spend use what providers report."""
DISCOVER = "discover_tools"
_CACHED_VIEWS = 256


@dataclass(frozen=True, slots=True)
class Viewer:
    role: str
    profile: Profile
    max_tools: int
    """The provider's cap."""
    grants: frozenset[str] = frozenset()
    scheduled: bool = False
    callers: tuple[Bot, ...] = ()
    """The bots that delegated this run. Their rules hold too."""
    within: tuple[tuple[str, ...], ...] = ()
    """The patterns to which those were narrowed."""


class View:
    def __init__(self, catalog: Catalog, viewer: Viewer) -> None:
        self.catalog, self.viewer, self.bot = catalog, viewer, catalog.bot
        self.rules = [bot.settings.tools for bot in (self.bot, *viewer.callers)]
        self.tools = {name: tool for name, tool in catalog.tools.items() if self._sees(tool)}
        self.skills: dict[str, Skill] = {
            name: skill
            for name, skill in self.bot.skills.items()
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
        return tool if tool and tool.name in self.tools else None

    def reads_only(self, tool: Tool) -> bool:
        return self.catalog.reads_only(tool, self.rules)

    @cached_property
    def base(self) -> dict[str, Tool]:
        """What every request shows."""
        profile, rules, cap = self.viewer.profile, self.bot.settings.tools, self.viewer.max_tools
        everything = {name: tool for name, tool in self.tools.items() if name != DISCOVER}
        if profile.exposure != "discover" and len(everything) <= cap:
            tokens = sum(tool.size for tool in everything.values()) // BYTES_PER_TOKEN
            if profile.exposure == "all" or tokens <= rules.catalog_tokens:
                return everything
        patterns = rules.base if profile.base is None else profile.base
        chosen = [tool for tool in self.tools.values() if tool.base or matches(tool.name, patterns)]
        return {tool.name: tool for tool in chosen[: cap * 3 // 4]}

    @property
    def room(self) -> int:
        """How many discovered tools a request can show."""
        return min(self.bot.settings.tools.max_loaded, self.viewer.max_tools - len(self.base))

    def discovered(self, loaded: Sequence[str]) -> list[Tool]:
        """The loaded tools that a request shows, oldest first. Past the cap, the oldest go."""
        tools = [
            self.tools[name] for name in loaded if name in self.tools and name not in self.base
        ]
        return tools[max(0, len(tools) - self.room) :]

    def to_load(self, wanted: Iterable[Tool], loaded: Sequence[str]) -> tuple[str, ...]:
        """What to add to `loaded` so that `wanted` is shown, keeping the order where it can."""
        names = [tool.name for tool in wanted if tool.name not in self.base]
        shown = [tool.name for tool in self.discovered(loaded)]
        new = [name for name in names if name not in shown]
        return tuple(names if new and len(shown) + len(new) > self.room else new)

    def groups(self, loaded: Sequence[str] = ()) -> dict[str, list[Tool]]:
        """The tools that are not shown, by group."""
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

    def _sees(self, tool: Tool) -> bool:
        if not (tool.in_schedules if self.viewer.scheduled else tool.in_chats):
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
