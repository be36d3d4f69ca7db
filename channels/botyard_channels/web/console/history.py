"""The pages of sessions and runs."""

import asyncio
import secrets

from starlette.exceptions import HTTPException
from starlette.responses import Response

from botyard.agent.cost import cost_of
from botyard.events import Heard
from botyard.inputs import Cancel, Message
from botyard.store.sessions import Session
from botyard.store.store import Store
from botyard_channels.web.console.timeline import timeline
from botyard_channels.web.console.transcript import read_transcript
from botyard_channels.web.console.visit import OPERATOR, Visit

_PAGE = 50


async def sessions(visit: Visit) -> Response:
    bot, skip = visit.request.query_params.get("bot", ""), visit.count("skip")
    rows = await latest_sessions(visit.store, _PAGE + 1, bot=bot, skip=skip)
    older = skip + _PAGE if len(rows) > _PAGE else 0
    bots = sorted(visit.project.bots)
    return await visit.page("sessions.html", rows=rows[:_PAGE], older=older, bot=bot, bots=bots)


async def session(visit: Visit, session: str) -> Response:
    found = await visit.session(session)
    last = min(visit.count("last", found.length), found.length)
    transcript = await read_transcript(visit.store, found, last)
    return await visit.page("session.html", session=found, transcript=transcript)


async def cancel(visit: Visit, session: str) -> Response:
    found = await visit.session(session)
    order = Cancel(secrets.token_hex(8), OPERATOR, admin=True)
    await visit.store.inbox.accept(found.chat, order, session=found.id)
    return visit.redirect(f"/sessions/{found.id}", "The bot was told to stop.")


async def run(visit: Visit, run: str) -> Response:
    record = await visit.store.journal.run(run)
    if record is None:
        raise HTTPException(404, "There is no such run. It may not have started yet.")
    return await visit.page(
        "run.html",
        run=record,
        session=await visit.session(record.session),
        timeline=timeline(record),
        cost=cost_of(record.facts),
    )


async def latest_sessions(
    store: Store, most: int, *, bot: str = "", skip: int = 0
) -> list[tuple[Session, str]]:
    """Each with the last thing that someone said in it."""
    found = []
    async for one in store.sessions.latest():
        if bot in ("", one.chat.bot):
            found.append(one)
        if len(found) == skip + most:
            break
    said = await asyncio.gather(*(_last_said(store, one) for one in found[skip:]))
    return list(zip(found[skip:], said, strict=True))


async def _last_said(store: Store, session: Session) -> str:
    async for _, fact in store.journal.read_back(session.id):
        if isinstance(fact, Heard):
            return fact.message.text
    waiting = (await store.inbox.waiting(session.id)).values()
    return next((item.text for item in waiting if isinstance(item, Message)), "")
