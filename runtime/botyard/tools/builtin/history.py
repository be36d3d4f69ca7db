"""`search_history`: past messages, also those behind a summary or in an earlier session."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

from botyard.bots.bot import Bot
from botyard.events import Applied, Heard, Replied, RunEnded, RunStarted
from botyard.inputs import Told
from botyard.store.sessions import Session
from botyard.tools.builtin.keeping import day, is_lesser
from botyard.tools.builtin.notes import ranked
from botyard.tools.builtin.schema import TEXT, takes
from botyard.tools.tool import CallContext, Result, Tool

MOST_PASSAGES = 20_000
_PASSAGE_CHARS = 1000
_OVERLAP_CHARS = 100
_SHOWN = 8


@dataclass(frozen=True, slots=True)
class _Said:
    at: float
    who: str
    text: str
    doubtful: bool


def tools(bot: Bot) -> Iterator[Tool]:
    yield Tool(
        "search_history",
        "Search past messages by keywords: what was said earlier, also in previous conversations.",
        takes("query", query=TEXT),
        "memory",
        _search,
        read_only=True,
    )


async def _search(args: dict[str, Any], context: CallContext) -> Result:
    passages: dict[str, _Said] = {}
    reach = ""
    async for said in _everything_said(context):
        if len(passages) >= MOST_PASSAGES:
            reach = f" Messages of {day(said.at, context.bot)} and before were not searched."
            break
        for start in range(0, len(said.text), _PASSAGE_CHARS):
            passages.setdefault(said.text[start : start + _PASSAGE_CHARS + _OVERLAP_CHARS], said)
    found = {text: passages[text] for text in await ranked(list(passages), args["query"], _SHOWN)}
    lines = [f"The best matches.{reach}" if found else f"No past message has those words.{reach}"]
    for text, said in found.items():
        part = "" if text == said.text else ", in part"
        lines.append(f"- {day(said.at, context.bot)}, {said.who}{part}: {' '.join(text.split())}")
    doubtful = any(said.doubtful for said in found.values())
    return Result("\n".join(lines), untrusted="an untrusted past message" if doubtful else "")


async def _everything_said(context: CallContext) -> AsyncIterator[_Said]:
    """Newest first, without the run that is asking."""
    async for session in _sessions(context):
        answers: list[Replied] = []  # they wait for the start of their run, which tells whose it is
        ended: RunEnded | None = None
        async for _, fact in context.store.journal.read_back(session.id):
            match fact:
                case Heard(message=message) if fact.run != context.run:
                    text = "\n".join([message.text, *(a.text or "" for a in message.attachments)])
                    doubtful = message.untrusted or is_lesser(message.person.id, fact.role, context)
                    yield _Said(fact.at, message.person.id, text.strip(), bool(doubtful))
                case Applied(input=Told() as told):
                    yield _Said(fact.at, "you", told.text, bool(told.untrusted))
                case RunEnded():
                    ended = fact
                case Replied(final=True) if ended:
                    answers.append(fact)
                case RunStarted() if ended:
                    doubtful = ended.untrusted or is_lesser(fact.person.id, fact.role, context)
                    for answer in answers:
                        yield _Said(answer.at, "you", answer.text, bool(doubtful))
                    answers.clear()


async def _sessions(context: CallContext) -> AsyncIterator[Session]:
    sessions, seen = context.store.sessions, set()
    async for session in sessions.of_room(context.session.room):
        if session.scope(context.person) == context.scope:
            seen.add(session.id)
            yield session
    if not context.session.chat.shared:
        async for session in sessions.of_person(context.bot.name, context.person.id):
            if not session.chat.shared and session.id not in seen:
                yield session
