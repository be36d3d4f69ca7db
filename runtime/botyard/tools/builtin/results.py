"""Results too large to show: kept whole, and read in pages that say what they cover."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from botyard.bots.bot import Bot
from botyard.chat import derive_id
from botyard.tools.builtin.schema import TEXT, takes
from botyard.tools.tool import CallContext, Result, Tool

READ_RESULT = "read_result"
MAX_STORED_BYTES = 20_000_000
_STEP_BYTES = 128_000
"""For all the results of one step, or else four times the limit for one."""
_ALWAYS_SHOWN_BYTES = 1000
_HEADING_BYTES = 120
_AROUND_BYTES = 160


def tools(bot: Bot) -> Iterator[Tool]:
    yield Tool(
        READ_RESULT,
        "Read a result that was too large to show: a page from byte `offset` on, or the places "
        "from there on that hold the text `search`.",
        takes("id", id=TEXT, offset={"type": "integer", "minimum": 0}, search=TEXT),
        "tools",
        _read,
        read_only=True,
        internal=True,
    )


def result_blob(session: str, handle: str) -> str:
    return f"result:{session}:{handle}"


async def bound(result: Result, context: CallContext, step_bytes: int) -> Result:
    """The result if it fits; else none of it, so that a part can never pass for the whole."""
    data, limit = result.text.encode(), context.bot.settings.limits.result_bytes
    step_room = max(_STEP_BYTES, 4 * limit) - step_bytes
    whose = "the limit" if limit <= step_room else "this step's remaining room"
    limit = min(limit, max(step_room, _ALWAYS_SHOWN_BYTES))
    if len(data) <= limit:
        return result
    text = (
        f"The result is {len(data)} bytes, over {whose} of {limit} bytes, so none of it is "
        "shown. Narrow the request (a filter, fewer fields, a smaller page)"
    )
    reader = context.view.find(READ_RESULT)
    if reader is None or len(data) > MAX_STORED_BYTES:
        return replace(result, text=f"{text}.")
    handle = derive_id(result.text)
    await context.store.blobs.put(result_blob(context.session.id, handle), data)
    return replace(
        result,
        text=f'{text}, or page or search it with {READ_RESULT}(id="{handle}").',
        loaded=(*result.loaded, *context.view.to_load([reader], context.loaded)),
    )


async def _read(args: dict[str, Any], context: CallContext) -> Result:
    data = await context.store.blobs.get(result_blob(context.session.id, args["id"]))
    if data is None:
        return Result("No stored result has that id. Call the tool again.", error=True)
    start = _boundary(data, int(args.get("offset", 0)))
    room = context.bot.settings.limits.result_bytes - _HEADING_BYTES
    if args.get("search"):
        return Result(await asyncio.to_thread(_search, data, args["search"], start, room))
    end = _boundary(data, start + room)
    rest = f"Partial; continue at offset {end}" if end < len(data) else "This is the end"
    return Result(f"[Bytes {start} to {end} of {len(data)}. {rest}.]\n{data[start:end].decode()}")


def _search(data: bytes, needle: str, start: int, room: int) -> str:
    pattern = re.compile(re.escape(needle.encode()), re.IGNORECASE)
    places = [found.start() for found in pattern.finditer(data, start)]
    around, lines = min(_AROUND_BYTES, room // 4), []
    for place in places:
        first, last = _boundary(data, max(0, place - around)), _boundary(data, place + around)
        line = f"at {place}: …{data[first:last].decode()}…"
        room -= len(line.encode()) + 1
        if room < 0:
            break
        lines.append(line)
    rest = f" Continue at offset {places[len(lines)]}." if len(lines) < len(places) else ""
    head = f"[{len(lines)} of {len(places)} matches in bytes {start} to {len(data)}.{rest}]"
    return "\n".join([head, *lines])


def _boundary(data: bytes, offset: int) -> int:
    """The start of the character that holds byte `offset`."""
    offset = min(offset, len(data))
    while offset < len(data) and data[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset
