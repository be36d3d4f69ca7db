"""Memory and the task list: short texts that outlast the session."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from botyard.bots.bot import Bot
from botyard.chat import derive_id
from botyard.store.memory import Item, Kind, Memory
from botyard.tools.builtin.keeping import day, doubt_about, is_protected, keeping, kept
from botyard.tools.builtin.schema import TEXT, takes
from botyard.tools.search import Index
from botyard.tools.tool import CallContext, Result, Tool

MOST = {"note": 500, "task": 50}
MOST_CHARS = {"note": 2000, "task": 500}
_SHOWN = 8
_REMOVER = {"note": "forget", "task": "finish_task"}


def tools(bot: Bot) -> Iterator[Tool]:
    yield Tool(
        "remember",
        "Save one fact for later conversations.",
        takes("text", text=TEXT),
        "memory",
        partial(_add, "note"),
        auto=True,
        base=True,
    )
    yield Tool(
        "recall",
        "Search the facts saved with remember.",
        takes("query", query=TEXT),
        "memory",
        _recall,
        read_only=True,
        base=True,
    )
    yield Tool(
        "forget",
        "Delete a remembered fact from memory, by the id that recall shows.",
        takes("id", id=TEXT),
        "memory",
        partial(_remove, "note"),
        auto=True,
    )
    yield Tool(
        "add_task",
        "Put a task on this chat's to-do list. It sends no reminder.",
        takes("text", text=TEXT),
        "tasks",
        partial(_add, "task"),
        auto=True,
    )
    yield Tool(
        "list_tasks", "Show this chat's to-do list.", takes(), "tasks", _tasks, read_only=True
    )
    yield Tool(
        "finish_task",
        "Take a task off the to-do list, by the id that list_tasks shows.",
        takes("id", id=TEXT),
        "tasks",
        partial(_remove, "task"),
        auto=True,
    )


async def _add(kind: Kind, args: dict[str, Any], context: CallContext) -> Result:
    text, longest = args["text"].strip(), MOST_CHARS[kind]
    if not 0 < len(text) <= longest:
        why = f"Not saved: a {kind} has 1 to {longest} characters, and this has {len(text)}."
        return Result(why, error=True)
    items, name = await kept(context, kind), derive_id(context.person.id, text)[:8]
    if name not in items and len(items) >= MOST[kind]:
        why = f"Not saved: {MOST[kind]} {kind}s is the limit. Make room with {_REMOVER[kind]}."
        return Result(why, error=True)
    return Result(f"Saved as {name}.", ops=keeping(context, kind, name, text))


async def _remove(kind: Kind, args: dict[str, Any], context: CallContext) -> Result:
    item = (await kept(context, kind)).get(args["id"])
    if item is None:
        return Result(f"No {kind} here has that id.", error=True)
    if is_protected(item, context):
        return Result(f"Someone with more authority saved that {kind}, so it stays.", error=True)
    return Result(f"Removed {item.name}.", ops=tuple(Memory.removing(item)))


async def _recall(args: dict[str, Any], context: CallContext) -> Result:
    notes = list((await kept(context, "note")).values())[::-1]
    if not notes:
        return Result("Nothing is saved here.")
    best = await ranked([note.text for note in notes], args["query"], _SHOWN)
    if found := [note for text in best for note in notes if note.text == text]:
        return _listing(f"The best matches among {len(notes)} notes:", found, context)
    # Words often miss what is meant. A guess is not worth making the context untrusted.
    latest = [note for note in notes if not doubt_about([note], context)][:_SHOWN]
    head = f"None of the {len(notes)} notes has those words.{' Recent ones:' if latest else ''}"
    return _listing(head, latest, context)


async def _tasks(args: dict[str, Any], context: CallContext) -> Result:
    tasks = list((await kept(context, "task")).values())
    return _listing(f"Open tasks: {len(tasks)}", tasks, context)


async def ranked(texts: Sequence[str], query: str, most: int) -> list[str]:
    """The texts that fit a query best. Among equals, the earlier one wins."""
    return await asyncio.to_thread(lambda: Index(dict.fromkeys(texts, "")).search(query, most))


def _listing(head: str, items: Sequence[Item], context: CallContext) -> Result:
    lines = [head]
    for item in items:
        who = f", from {item.author}" if context.session.chat.shared else ""
        lines.append(f"- {item.name} ({day(item.at, context.bot)}{who}): {item.text}")
    return Result("\n".join(lines), untrusted=doubt_about(items, context))
