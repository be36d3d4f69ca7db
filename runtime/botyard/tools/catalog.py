"""Every tool that a bot has at one moment, before any policy."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from botyard.bots.bot import Bot
from botyard.bots.settings import ToolRules
from botyard.tools.arguments import MAX_DEPTH, too_deep
from botyard.tools.policy import matches
from botyard.tools.search import Index
from botyard.tools.tool import Tool

if TYPE_CHECKING:
    from botyard.tools.view import View, Viewer

log = logging.getLogger(__name__)


class Catalog:
    """Never changed: a new definition or tool list makes a new one."""

    def __init__(self, bot: Bot, tools: Iterable[Tool], down: Mapping[str, str]) -> None:
        self.bot = bot
        self.down = down
        """Why each MCP server that is not connected is not."""
        self.tools: dict[str, Tool] = {}
        self.views: dict[Viewer, View] = {}
        for tool in tools:
            if too_deep(tool.schema):
                log.warning("%s is left out: its schema is over %d deep", tool.name, MAX_DEPTH)
            elif self.tools.setdefault(tool.name, tool) is not tool:
                log.warning("%s of %s is left out: the name is taken", tool.name, tool.group)
        self._by_wire_name = {tool.wire_name: tool for tool in self.tools.values()}

    def find(self, name: str) -> Tool | None:
        return self.tools.get(name) or self._by_wire_name.get(name)

    def reads_only(self, tool: Tool, rules: Iterable[ToolRules] = ()) -> bool:
        """By its own mark, unless this bot or any of `rules` distrusts its server."""
        doubted = any(matches(tool.group, r.distrust) for r in (self.bot.settings.tools, *rules))
        return tool.read_only and not (doubted and tool.group in self.bot.servers)

    async def rank_tools(self, query: str) -> list[str]:
        return await asyncio.to_thread(lambda: self._tool_index.search(query, len(self.tools)))

    async def rank_skills(self, query: str) -> list[str]:
        return await asyncio.to_thread(lambda: self._skill_index.search(query, 100))

    @cached_property
    def _tool_index(self) -> Index:
        return self._index({tool.name: tool.description for tool in self.tools.values()})

    @cached_property
    def _skill_index(self) -> Index:
        return self._index({name: skill.description for name, skill in self.bot.skills.items()})

    def _index(self, documents: Mapping[str, str]) -> Index:
        return Index(documents, semantic=self.bot.settings.tools.search == "semantic")
