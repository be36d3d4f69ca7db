"""The API's operations on bots and sessions. Their docstrings are the OpenAPI summaries."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime
from functools import partial

from starlette.exceptions import HTTPException
from starlette.responses import Response

from botyard.inputs import Cancel, Message
from botyard.store.sessions import Session
from botyard_channels.web import files
from botyard_channels.web.api import shapes
from botyard_channels.web.api.caller import Caller
from botyard_channels.web.api.events import fact_event, live_event
from botyard_channels.web.following import event_stream, wait_until
from botyard_channels.web.taking import take


async def list_bots(caller: Caller, _: shapes.Nothing) -> shapes.Bots:
    """List the bots that the key reaches."""
    bots = caller.project.bots
    return shapes.Bots(
        bots=[
            shapes.Bot(name=name, description=bots[name].settings.description, role=role)
            for name, role in (await caller.roles()).items()
        ]
    )


async def list_sessions(caller: Caller, wanted: shapes.SessionFilter) -> shapes.Sessions:
    """List sessions, the most recently active first."""
    roles = await caller.roles()
    if wanted.bot is not None:
        roles = {(await caller.bot(wanted.bot)).name: roles.get(wanted.bot, "")}
    end = wanted.offset + wanted.limit
    found = []
    async for session in _reached(caller, roles):
        found.append(session)
        if len(found) > end:
            break
    page = [await _shown(caller, session) for session in found[wanted.offset : end]]
    return shapes.Sessions(sessions=page, more=len(found) > end)


async def create_session(caller: Caller, new: shapes.NewSession) -> shapes.Session:
    """Open a session with a bot."""
    bot = await caller.bot(new.bot)
    session = caller.new_id("session", bot.name)
    await caller.store.sessions.open(caller.chat(bot.name), session, fresh=True)
    return await _shown(caller, await caller.session(session))


async def get_session(caller: Caller, _: shapes.Nothing, session: str) -> shapes.Session:
    """See where a session stands."""
    return await _shown(caller, await caller.session(session))


async def wait_for_idle(caller: Caller, patience: shapes.Patience, session: str) -> shapes.Session:
    """Wait until nothing is queued or at work. After the timeout, `idle` is still false."""
    await caller.session(session)
    await wait_until(caller.store, session, patience.timeout, partial(_is_idle, caller))
    return await _shown(caller, await caller.session(session))


async def send_message(caller: Caller, new: shapes.NewMessage, session: str) -> shapes.Accepted:
    """Send, steer, follow up or inject. The message is durable once this answers."""
    found = await caller.session(session)
    if not caller.owns(found):
        raise HTTPException(403, "A key can write only to the sessions that it opened.")
    bot = await caller.bot(found.chat.bot)
    message = Message(caller.new_id("message", session), caller.key.person, new.text, new.mode)
    intake = await take(bot, caller.store, found.chat, message, session)
    return shapes.Accepted(id=message.id, session=session, repeat=intake.outcome == "repeat")


async def cancel(caller: Caller, which: shapes.Cancellation, session: str) -> shapes.Accepted:
    """Cancel the run at work and those queued, or one run."""
    found = await caller.session(session)
    admin = await caller.role(found.chat.bot) == "admin"
    record = await caller.store.journal.run(which.run) if which.run else None
    run = record.id if record else which.run  # a message that steered stands for its run
    order = Cancel(caller.new_id("cancel", session), caller.key.person, admin, run)
    intake = await caller.store.inbox.accept(found.chat, order, session=session)
    return shapes.Accepted(id=order.id, session=session, repeat=intake.outcome == "repeat")


async def stream_events(caller: Caller, _: shapes.Position, session: str) -> Response:
    """Follow a session as server-sent events, from its start or after `Last-Event-ID`."""
    found = await caller.session(session)
    return event_stream(
        caller.request,
        caller.store,
        found,
        allowed=lambda: caller.reaches(found),
        of_fact=fact_event,
        of_live=live_event,
    )


async def download_file(caller: Caller, _: shapes.Nothing, session: str, file: str) -> Response:
    """Download a file that a `call` event names."""
    if not caller.owns(await caller.session(session)):
        raise HTTPException(403, "Files cannot be masked, so only a session's own key gets them.")
    return await files.download(caller.store, session, file)


async def _reached(caller: Caller, roles: dict[str, str]) -> AsyncIterator[Session]:
    sessions = caller.store.sessions
    if "admin" in roles.values():
        async for session in sessions.latest():
            role = roles.get(session.chat.bot)
            if role == "admin" or (role and caller.owns(session)):
                yield session
    else:
        own = [one for bot in roles async for one in sessions.of_room(caller.chat(bot).key)]
        for session in sorted(own, key=lambda one: one.updated, reverse=True):
            yield session


async def _is_idle(caller: Caller, session: Session) -> bool:
    """No worker holds a run that waits for another bot, and yet it is at work."""
    if session.busy or session.state != "waiting":
        return not session.busy
    return any(approval.run == session.run for approval in await caller.store.approvals.pending())


async def _shown(caller: Caller, session: Session) -> shapes.Session:
    return shapes.Session(
        id=session.id,
        bot=session.chat.bot,
        channel=session.chat.channel,
        created=datetime.fromtimestamp(session.created, UTC),
        updated=datetime.fromtimestamp(session.updated, UTC),
        idle=await _is_idle(caller, session),
        run=session.run or None,
        state=session.state,
        last_event=session.length,
    )
