"""`search_knowledge`: the best passages of the bot's documents that this run may read."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from botyard.bots.bot import Bot
from botyard.errors import describe
from botyard.facts import Retrieved
from botyard.text import one_line
from botyard.tools.audience import readable_sources
from botyard.tools.tool import TEXT, CallContext, PersonalData, Result, Tool, object_schema

SEARCH_KNOWLEDGE = "search_knowledge"
SHOWN = 6


def tools(bot: Bot) -> Iterator[Tool]:
    if bot.settings.knowledge.sources:
        yield Tool(
            SEARCH_KNOWLEDGE,
            "Search your documents, and get the best passages. Use it before you answer what they "
            "may cover. Write a query that stands alone, in the documents' language. Cite a "
            "passage by its id in square brackets, after what it supports. Only those found for "
            "the current request count. Write no links to them and no list of sources: both are "
            "added for you.",
            object_schema("query", query=TEXT),
            "knowledge",
            _search,
            read_only=True,
            base=True,
            keywords="documentation docs manual handbook faq help",
            personal=PersonalData.ENTRIES,
        )


async def _search(args: dict[str, Any], context: CallContext) -> Result:
    from botyard.knowledge.library import library_of

    library, sources = library_of(context.bot, context.home), await readable_sources(context)
    try:
        await library.follow_entries(context.store.entries(context.bot.name))
        await library.ready()
        found = await library.search(args["query"], sources, SHOWN, context.said_before())
    except (sqlite3.Error, OSError) as error:
        return Result(f"Nothing was searched: the index failed ({describe(error)}).", error=True)
    nothing = f'No passage matches "{one_line(args["query"], 200)}". Other words may.'
    shown = [f"{hit.label}\n{hit.text}" for hit in found.hits]
    scrub = context.bot.secrets.scrub_json
    passages = [asdict(hit.place) | {"text": hit.text} for hit in found.hits]
    return Result(
        "\n\n".join([*found.notices, *(shown or [nothing])]),
        untrusted="a fetched page" if any(hit.untrusted for hit in found.hits) else "",
        data=json.dumps({"passages": passages, "notices": found.notices}, ensure_ascii=False),
        sources=tuple(Retrieved(**scrub(asdict(hit.place))) for hit in found.hits),
    )
