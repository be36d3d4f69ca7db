"""`discover_tools`: how a chat that starts with a few tools finds the rest."""

from collections.abc import Iterator, Sequence
from typing import Any

from botyard.bots.bot import Bot
from botyard.errors import did_you_mean
from botyard.text import one_line
from botyard.tools.builtin.skills import matching_skills
from botyard.tools.mcp.server import STARTING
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

_MATCHES = 5
_LISTING_BYTES = 8000


def tools(bot: Bot) -> Iterator[Tool]:
    yield Tool(
        DISCOVER,
        "Load more tools for your next step: by a keyword query, a whole category, or exact "
        "names. With no arguments, list what can be loaded.",
        object_schema(query=TEXT, category=TEXT, names={"type": "array", "items": TEXT}),
        "tools",
        _discover,
        read_only=True,
        base=True,
        internal=True,
        personal=PersonalData.NONE,
    )


async def _discover(args: dict[str, Any], context: CallContext) -> Result:
    view, query, category = context.view, args.get("query"), args.get("category")
    if not (query or category or args.get("names")):
        return Result(_listing(view, context.loaded))
    found, problems, notes = [], [], []
    for name in args.get("names") or ():
        if tool := view.find(name):
            found.append(tool)
        else:
            problems.append(no_such_tool(name, view))
    groups = {tool.group.casefold(): tool.group for tool in view.tools.values()}
    group = groups.get(category.casefold()) if category else None
    if category in view.unavailable:
        problems.append(unavailable([category], view))
    elif category and not group:
        problems.append(f'No category is named "{category}"{did_you_mean(category, groups)}')
    if query:
        ranked = (view.tools.get(name) for name in await view.catalog.rank_tools(query))
        fitting = [t for t in ranked if t and not t.internal and group in (None, t.group)]
        found += fitting[:_MATCHES]
        notes += await matching_skills(query, view)
        if found and not fitting:
            notes.append(f'No further tool matches "{one_line(query, 200)}".')
        elif not fitting:
            notes.append(
                f'No tool matches "{one_line(query, 200)}", so none was loaded. Try other words, '
                "or no arguments for the whole list, or tell the user that you cannot do it."
            )
    elif group:
        found += [tool for tool in view.tools.values() if tool.group == group]

    found = list(dict.fromkeys(found))
    taken, left = found[: view.room], found[view.room :]
    lines = [f"- {tool.wire_name}: {one_line(tool.description, 100)}" for tool in taken]
    if left:
        notes.append(f"Not loaded, as {view.room} fit at once: {_names(left, _LISTING_BYTES)}")
    text = "\n".join([*(["Ready to call:"] if lines else []), *lines, *problems, *notes])
    return Result(
        text, error=bool(problems and not found), loaded=view.to_load(taken, context.loaded)
    )


def no_such_tool(name: str, view: View) -> str:
    """Returns the same refusal for a tool that is denied as for one that does not exist."""
    if server := view.unavailable_server_of(name):
        return unavailable([server], view)
    if (skill := view.skills.get(name)) and not skill.manual and "load_skill" in view.tools:
        return f'"{name}" is a skill, not a tool. Read it with load_skill(name="{name}").'
    hint = did_you_mean(name[:200], (tool.wire_name for tool in view.tools.values()))
    return f'No tool is named "{name[:200]}"{hint or "."}'


def starting(view: View) -> list[str]:
    """Returns the unavailable servers that have not yet had the time to start."""
    return [server for server in view.unavailable if view.catalog.down[server] == STARTING]


def unavailable(servers: Sequence[str], view: View) -> str:
    coming, sentences = starting(view), []
    if down := ", ".join(server for server in servers if server not in coming):
        sentences.append(f"The tools of {down} are unavailable right now: no connection.")
    if soon := ", ".join(server for server in servers if server in coming):
        sentences.append(
            f"The tools of {soon} are still starting. If you need one, use {DISCOVER}."
        )
    return " ".join(sentences)


def _listing(view: View, loaded: Sequence[str]) -> str:
    groups = view.groups(loaded)
    whole = sum(
        len(tool.wire_name) - len(name) for name, members in groups.items() for tool in members
    )
    share = 2 * _LISTING_BYTES if whole <= _LISTING_BYTES else _LISTING_BYTES // len(groups)
    lines = []
    for group, members in groups.items():
        prefix = f"{group}__"
        if not all(tool.wire_name.startswith(prefix) for tool in members):
            prefix = ""
        lines.append(f"{group} ({len(members)}): {prefix}{{{_names(members, share, prefix)}}}")
    head = "Load these by query, category or names:" if lines else "Every tool is loaded."
    return "\n".join(filter(None, [head, *lines, unavailable(view.unavailable, view)]))


def _names(members: Sequence[Tool], most_bytes: int, prefix: str = "") -> str:
    names: list[str] = []
    for tool in members:
        name = tool.wire_name.removeprefix(prefix)
        most_bytes -= len(name) + 2
        if most_bytes < 0:
            return ", ".join([*names, f"and {len(members) - len(names)} more: use a query"])
        names.append(name)
    return ", ".join(names)
