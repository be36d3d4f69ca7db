"""One stretch of work on one session, from claiming its lease to giving it up."""

import asyncio
import logging
import time
from collections.abc import Callable

from pydantic import ValidationError

from botyard.agent.loop import Loop
from botyard.agent.state import IllegalFact, State
from botyard.chat import Live
from botyard.store.queue import LeaseLost

log = logging.getLogger(__name__)

_QUIET_SECONDS = 0.5
"""A run that is over sooner shows nothing but its answer."""
_ALIVE_SECONDS = 3


class Turn:
    def __init__(self, loop: Loop) -> None:
        self.loop, self.lease = loop, loop.log.lease
        self.draining = False
        """Hand the session over at the next move."""
        self._news = asyncio.Event()
        self._poked = False
        self._shown: tuple[str, int, float] = ("", 0, 0)

    def poke(self) -> None:
        """There may be new input."""
        self._poked = True
        self._news.set()

    @property
    def is_writing(self) -> bool:
        run = self.loop.log.state.run
        return run is not None and any(
            h.started and h.started.write for h in run.histories.values()
        )

    async def catch_up(self) -> bool:
        """False for a damaged journal. It is left as it is, and whoever waits is told."""
        try:
            await self.loop.log.catch_up()
        except (ValidationError, IllegalFact):
            log.exception("the journal of session %s cannot be read", self.lease.session.id)
            await self.loop.turn_away()
            while not await self.lease.release():
                await self.loop.turn_away()
            return False
        return True

    async def work(self) -> None:
        """Returns once the lease is given up. Raises `LeaseLost`."""
        while True:
            await self._moves(until=lambda: False)
            if self.loop.has_work:
                return await self.lease.hand_over()
            if await self.lease.release():
                return None

    async def work_until_progress(self) -> None:
        await self._moves(until=lambda: self.loop.log.progressed)

    async def _moves(self, until: Callable[[], bool]) -> None:
        while self.loop.has_work and not (self.draining or until()):
            try:
                await self._move()
            except Exception as error:
                if ExceptionGroup("", [error]).subgroup(LeaseLost):
                    raise LeaseLost from None
                log.exception("the run failed")
                await self.fail("error", "Something went wrong inside the bot; it is logged.")

    async def fail(self, reason: str, notice: str) -> None:
        self.loop.log.state = State()
        await self.loop.log.catch_up()
        await self.loop.fail(reason, notice)

    def live(self) -> Live | None:
        """What the chat should be shown now, if anything."""
        run, pieces, now = self.loop.log.state.run, self.loop.pieces, time.monotonic()
        if run is None or run.state != "running" or run.scheduled or run.lineage.sessions:
            return None
        shown_run, count, due = self._shown
        if shown_run != run.id:
            age = time.time() - run.start.at
            self._shown = shown_run, count, due = run.id, -1, now + _QUIET_SECONDS - age
        if now < due and count in (-1, len(pieces)):
            return None
        self._shown = run.id, len(pieces), now + _ALIVE_SECONDS
        session = self.lease.session
        return Live(session.chat, session.id, run.id, "".join(pieces))

    def describe(self) -> dict[str, str]:
        run, session = self.loop.log.state.run, self.lease.session
        return {"bot": session.chat.bot, "session": session.id, "run": run.id if run else ""}

    async def _move(self) -> None:
        """One move of the loop, cut off at once by a cancel."""
        cancelling = self.loop.is_cancelled
        move = asyncio.create_task(self.loop.advance())
        move.add_done_callback(lambda _: self._news.set())
        try:
            while not move.done():
                await self._news.wait()
                self._news.clear()
                if self._poked:
                    self._poked = False
                    await self.lease.refresh()
                    if self.loop.is_cancelled and not cancelling:
                        break
        finally:
            if move.cancel():
                await asyncio.wait([move])
            failure = None if move.cancelled() else move.exception()
        if failure:
            raise failure
