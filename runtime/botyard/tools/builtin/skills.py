"""`load_skill`: a skill's instructions, or one of its files."""

import asyncio
from collections.abc import Iterator
from typing import Any

from botyard.bots.bot import Bot, Skill
from botyard.bots.skill_needs import needs_of
from botyard.bots.skills import read_skill_file, skill_files, with_path
from botyard.errors import did_you_mean
from botyard.text import one_line
from botyard.tools.policy import matches
from botyard.tools.tool import (
    DISCOVER,
    TEXT,
    CallContext,
    PersonalData,
    Result,
    Tool,
    View,
    object_schema,
)

_LISTED_FILES = 50


def tools(bot: Bot) -> Iterator[Tool]:
    if bot.all_skills:
        yield Tool(
            "load_skill",
            "Read a skill's instructions by its name, or with `file` one of its files.",
            object_schema("name", name=TEXT, file=TEXT),
            "skills",
            _load,
            read_only=True,
            base=True,
            internal=True,
            personal=PersonalData.NONE,
        )


async def _load(args: dict[str, Any], context: CallContext) -> Result:
    view, name = context.view, args["name"]
    known = {
        skill.name: skill
        for skill in view.skills.values()
        if not skill.manual or context.fixed or skill.name in context.skills
    }
    if (skill := known.get(name)) is None:
        if refusal := await _mistaken_for_skill(name, context):
            return refusal
        missing = f'No skill is named "{name}"{did_you_mean(name, known) or "."}'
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
    if (await asyncio.to_thread(needs_of, skill)).shell:
        if shell := view.tools.get("shell"):
            named = list(dict.fromkeys([shell, *named]))
        else:
            listing += " There is no shell here, so its scripts and commands cannot be run."
    loaded = view.to_load(named[: view.room], context.loaded)
    return Result(f'Loaded the skill "{name}".{listing}', skill=name, loaded=loaded)


async def _mistaken_for_skill(name: str, context: CallContext) -> Result | None:
    """Returns the refusal for the name of a tool, or of a category, that the run may see."""
    view = context.view
    if tool := view.find(name):
        text = f'"{name}" is a tool, not a skill. It is ready: call {tool.wire_name} directly.'
        return Result(text, error=True, loaded=view.to_load([tool], context.loaded))
    if members := [tool for tool in view.tools.values() if tool.group == name]:
        if DISCOVER in view.base and any(tool.name not in view.base for tool in members):
            mend = f'Load them with {DISCOVER}(category="{name}").'
        else:
            mend = f"Call one directly, such as {members[0].wire_name}."
        text = f'"{name}" is a category of tools, not a skill. {mend}'
        return Result("\n".join([text, *await matching_skills(name, view)]), error=True)
    return None


def skill_text(skill: Skill, view: View) -> str:
    """Returns a loaded skill as the model reads it."""
    lines = [f'<skill name="{skill.name}">', with_path(skill, skill.body), "</skill>"]
    if "shell" in view.tools:
        lines.append(
            f"[runtime] In the shell this skill's folder is {skill.path}, read-only. Its relative "
            "paths start there, but commands start in the workspace: write your files there."
        )
    if "$ARGUMENTS" in skill.body:
        lines.append("[runtime] $ARGUMENTS stands for what the user asked with it.")
    return view.bot.secrets.scrub("\n".join(lines))


async def matching_skills(query: str, view: View) -> list[str]:
    """Returns lines that name the skills closest to a query."""
    ranked = await view.catalog.rank_skills(query) if view.skills else []
    found = [view.skills[name] for name in ranked if name in view.skills][:3]
    lines = [f"- {skill.name}: {one_line(skill.description, 300)}" for skill in found]
    return ["Skills that may fit, for load_skill:", *lines] if lines else []
