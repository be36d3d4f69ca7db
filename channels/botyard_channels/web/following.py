"""Following a session as it happens. Whoever follows has no hold on the run."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import StreamingResponse

from botyard.chat import Live
from botyard.events import Fact, RunEnded, RunMoved, RunStarted
from botyard.store.codec import decode
from botyard.store.journal import Numbered
from botyard.store.keys import REVOKED_TOPIC
from botyard.store.post import live_topic
from botyard.store.sessions import Session
from botyard.store.store import Store

Event = tuple[str, dict[str, Any]]
"""A name and its data."""
Allowed = Callable[[], Awaitable[bool]]

_HEARTBEAT_SECONDS = 15


def event_stream(
    request: Request,
    store: Store,
    session: Session,
    *,
    allowed: Allowed,
    of_fact: Callable[[int, Fact], Event | None],
    of_live: Callable[[Live], Event],
) -> StreamingResponse:
    """Server-sent events, whose ids are fact numbers. It ends as soon as `allowed` is false."""
    last = request.headers.get("last-event-id") or request.query_params.get("after") or "0"
    if not (last.isdecimal() and len(last) < 16):
        raise HTTPException(400, "Last-Event-ID and after take the id of an event: a number.")

    async def frames() -> AsyncIterator[str]:
        yield "retry: 1000\n\n"
        async with aclosing(_follow(store, session, int(last), allowed)) as happenings:
            async for happening in happenings:
                match happening:
                    case None:
                        yield ": still here\n\n"
                    case Live():
                        yield _frame(*of_live(happening))
                    case (number, fact) if event := of_fact(number, fact):
                        yield f"id: {number}\n{_frame(*event)}"

    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(frames(), media_type="text/event-stream", headers=headers)


def _frame(name: str, data: dict[str, Any]) -> str:
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"


async def _follow(
    store: Store, session: Session, after: int, allowed: Allowed
) -> AsyncGenerator[Numbered | Live | None]:
    """Every fact after number `after`, live text between them, and None after a silence."""
    woken = asyncio.Event()
    live: Live | None = None
    resting = ""  # a run that has ended or waits, whose late live text is out of date

    def on_live(text: str | None) -> None:
        nonlocal live
        if text and session.id in text and (sent := decode(Live, text)).session == session.id:
            live = sent
            woken.set()

    def read() -> asyncio.Task[list[Numbered]]:
        task = asyncio.create_task(store.journal.wait(session.id, after, _HEARTBEAT_SECONDS))
        task.add_done_callback(lambda _: woken.set())
        return task

    with (
        store.signals.listen(live_topic(session.chat.bot, session.chat.channel), on_live),
        store.signals.listen(REVOKED_TOPIC, lambda _: woken.set()),
    ):
        reading = read()
        try:
            while await woken.wait():
                woken.clear()
                if not await allowed():
                    return
                if reading.done():
                    for after, fact in reading.result():
                        if isinstance(fact, RunStarted | RunMoved | RunEnded):
                            going = isinstance(fact, RunStarted) or fact.state == "running"
                            resting = "" if going else fact.run
                        yield after, fact
                    if not reading.result():
                        yield None
                    reading = read()
                latest, live = live, None
                if latest and latest.run != resting:
                    yield latest
        finally:
            reading.cancel()


async def wait_until(
    store: Store, session: str, seconds: float, reached: Callable[[Session], Awaitable[bool]]
) -> None:
    """Returns once `reached` holds or the session is gone, and at the latest after `seconds`."""
    pause = 0.002
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while (now := await store.sessions.get(session)) and not await reached(now):
                if now.state == "running":
                    await store.journal.wait(session, now.length, 1)
                    pause = 0.002
                else:  # a worker takes a session up, and lets it go, without a fact
                    await asyncio.sleep(pause)
                    pause = min(2 * pause, 0.25)
