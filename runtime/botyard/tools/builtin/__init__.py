"""The tools that Botyard itself provides."""

from collections.abc import Iterator

from botyard.bots.bot import Bot
from botyard.tools.builtin import delegation, discovery, results, skills
from botyard.tools.tool import Tool


def builtin_tools(bot: Bot) -> Iterator[Tool]:
    for module in (discovery, skills, results, delegation):
        yield from module.tools(bot)
