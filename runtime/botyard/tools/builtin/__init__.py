"""The tools that Botyard itself provides."""

from collections.abc import Iterator

from botyard.bots.bot import Bot
from botyard.tools.builtin import (
    delegation,
    discovery,
    fetch,
    files,
    handover,
    history,
    notes,
    results,
    shell,
    skills,
    web_search,
)
from botyard.tools.tool import Tool

_MODULES = (
    discovery,
    skills,
    results,
    delegation,
    notes,
    history,
    files,
    fetch,
    web_search,
    shell,
    handover,
)


def builtin_tools(bot: Bot) -> Iterator[Tool]:
    for module in _MODULES:
        yield from module.tools(bot)
