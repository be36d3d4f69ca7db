"""The web chat. It is the operator's own conversation, so its words are not masked."""

import re
import secrets

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from botyard.chat import Live, derive_id
from botyard.events import ApprovalAsked, Fact, Replied, RunEnded, RunMoved, RunStarted
from botyard.gateway.channel import Incoming
from botyard.gateway.commands import run_command
from botyard.inputs import Message
from botyard.store.keys import Logins
from botyard.store.sessions import Session
from botyard_channels.web import files
from botyard_channels.web.console.transcript import (
    Transcript,
    entry_of,
    queued_entry,
    read_transcript,
)
from botyard_channels.web.console.visit import OPERATOR, Visit, operator_chat
from botyard_channels.web.following import Event, event_stream
from botyard_channels.web.taking import take

_COMMAND = re.compile(r"/(\w+)(?:\s+(.*))?", re.DOTALL)


async def choose(visit: Visit) -> Response:
    if not visit.project.bots:
        return visit.redirect("/")
    return visit.redirect(f"/chat/{min(visit.project.bots)}")


async def show(visit: Visit, bot: str) -> Response:
    found = visit.bot(bot)
    session = await visit.store.sessions.current(operator_chat(bot))
    transcript = Transcript([], [], 1, 0)
    if session:
        transcript = await read_transcript(visit.store, session, session.length)
    bots = sorted(visit.project.bots)
    return await visit.page(
        "chat.html", bot=found, bots=bots, session=session, transcript=transcript
    )


async def send(visit: Visit, bot: str) -> Response:
    """Takes a message or a command. Answers with the chat's session, and an entry to show."""
    found, chat, store = visit.bot(bot), operator_chat(bot), visit.store
    text = visit.form.get("text", "").replace("\r\n", "\n").strip()
    key = derive_id(chat.key, visit.form.get("key") or secrets.token_hex(16))
    if command := _COMMAND.fullmatch(text):
        asked = Incoming(key, chat, OPERATOR, command[2] or "", command=command[1].lower())
        answer = await run_command(found, store, asked)
        session = await store.sessions.current(chat)
        return JSONResponse({"session": session.id if session else "", "answer": answer.text})
    intake = await take(found, store, chat, Message(key, OPERATOR, text))
    entry = queued_entry(Message(key, OPERATOR, found.secrets.scrub(text)))
    html = visit.fragment("entry.html", entry=entry, own=True)
    return JSONResponse({"session": intake.session, "queued": html})


async def follow(visit: Visit, bot: str) -> Response:
    session = await _own(visit, bot, visit.request.query_params.get("session", ""))

    def of_fact(number: int, fact: Fact) -> Event:
        update: dict[str, object] = {}
        if entry := entry_of(number, fact):
            pending = {fact.approval.id} if isinstance(fact, ApprovalAsked) else ()
            shown = {"entry": entry, "session": session, "pending": pending, "own": True}
            update["html"] = visit.fragment("entry.html", **shown)
        if isinstance(fact, RunStarted | RunMoved | RunEnded):
            update["state"] = "running" if isinstance(fact, RunStarted) else fact.state
        if isinstance(fact, Replied | RunEnded):
            update["live"] = ""
        return "message", update

    def of_live(live: Live) -> Event:
        return "message", {"live": live.text}

    return event_stream(
        visit.request,
        visit.store,
        session,
        allowed=lambda: Logins(visit.store.connection).valid(visit.login),
        of_fact=of_fact,
        of_live=of_live,
    )


async def download(visit: Visit, bot: str, session: str, file: str) -> Response:
    return await files.download(visit.store, (await _own(visit, bot, session)).id, file)


async def _own(visit: Visit, bot: str, session: str) -> Session:
    found = await visit.session(session)
    if found.chat != operator_chat(bot):
        raise HTTPException(404, "That is not a session of the web chat.")
    return found
