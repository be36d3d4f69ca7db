"""`load_skill`: a skill's instructions, or one of its files."""

import asyncio
from collections.abc import Iterator
from typing import Any

from botyard.bots.bot import Bot
from botyard.bots.skills import read_skill_file, skill_files
from botyard.errors import did_you_mean
from botyard.text import one_line
from botyard.tools.builtin.schema import TEXT, takes
from botyard.tools.policy import matches
from botyard.tools.tool import CallContext, Result, Tool
from botyard.tools.view import View

_LISTED_FILES = 50


def tools(bot: Bot) -> Iterator[Tool]:
    if bot.skills:
        yield Tool(
            "load_skill",
            "Read a skill's instructions by its name, or with `file` one of its files.",
            takes("name", name=TEXT, file=TEXT),
            "skills",
            _load,
            read_only=True,
            base=True,
            internal=True,
        )


async def _load(args: dict[str, Any], context: CallContext) -> Result:
    view, name = context.view, args["name"]
    skill = view.skills.get(name)
    if skill is None:
        missing = f'No skill is named "{name}"{did_you_mean(name, view.skills) or "."}'
        return Result("\n".join([missing, *await matching_skills(name, view)]), error=True)
    if args.get("file") not in (None, "", "SKILL.md"):
        try:
            return Result(await asyncio.to_thread(read_skill_file, skill, args["file"]))
        except ValueError as error:
            return Result(str(error), error=True)
    # The body is not recorded: each request shows the skill as it is then.
    files = await asyncio.to_thread(skill_files, skill)
    more = f" and {len(files) - _LISTED_FILES} more" if len(files) > _LISTED_FILES else ""
    listing = f" Its files: {', '.join(files[:_LISTED_FILES])}{more}." if files else ""
    named = [tool for tool in view.tools.values() if matches(tool.name, skill.tools)]
    loaded = view.to_load(named[: view.room], context.loaded)
    return Result(f'Loaded the skill "{name}".{listing}', skill=name, loaded=loaded)


async def matching_skills(query: str, view: View) -> list[str]:
    """Lines that name the skills closest to a query."""
    ranked = await view.catalog.rank_skills(query) if view.skills else []
    found = [view.skills[name] for name in ranked if name in view.skills][:3]
    lines = [f"- {skill.name}: {one_line(skill.description, 300)}" for skill in found]
    return ["Skills that may fit, for load_skill:", *lines] if lines else []
