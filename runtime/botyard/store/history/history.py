"""Copies facts from Redis to SQL, lets idle sessions leave Redis, and brings them back.

Any number of processes may do each of these at once, and be killed at any point.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from botyard.errors import ConfigError
from botyard.store import sql
from botyard.store.history.database import Database
from botyard.store.redis import keys
from botyard.store.redis.archive import SESSIONS_AT_ONCE, Archive, Copy, Mark, Return, Spans
from botyard.store.redis.connection import Connection
from botyard.store.redis.ops import sadd_op, set_op
from botyard.store.redis.scanning import key_pages
from botyard.store.redis.totals import Batch, Totals

if TYPE_CHECKING:
    import sqlalchemy

log = logging.getLogger(__name__)

WRONG_DATABASE = (
    "this is not the database that holds the store's history. Stop the bots, and put that one back "
    "or load a backup with `botyard restore FILE --replace`. To go on without the history that has "
    "left Redis, run `botyard restore --no-backup`"
)
_REDIS_SECONDS = 5
"""How long a copy waits for Redis while it holds the database's lock."""


class History:
    def __init__(self, connection: Connection, url: str) -> None:
        self._redis, self.archive = connection, Archive(connection)
        self.database = Database(url, self._attach)
        self._totals = Totals(connection)
        self._has_archived = False

    async def has_archived(self) -> bool:
        """Returns whether anything has left Redis. Until then Redis alone can answer everything."""
        if not self._has_archived:
            self._has_archived = bool(await self._redis.execute("EXISTS", keys.ARCHIVED))
        return self._has_archived

    async def catch_up(self) -> None:
        """Copies what SQL lacks, so that a query shows what happened a moment ago."""
        await self.database.open()
        # Under load there is always something new, so a batch that is not full is the last.
        while await self.archive.backlog() and await self.copy():
            pass

    async def copy(self, *, at_leisure: bool = False) -> bool:
        """Copies one batch, and returns whether more was waiting. Raises `DatabaseDown`.

        `at_leisure` leaves out the sessions that are still at work, if a whole batch is waiting.
        """
        loop = asyncio.get_running_loop()

        async def uncopied() -> tuple[list[str], list[Copy], bool, Batch]:
            return (*await self.archive.uncopied(at_leisure), await self._totals.uncopied())

        def change(db: "sqlalchemy.Connection") -> tuple[list[str], list[Mark], bool, Batch]:
            # Redis is read under the lock, or a slow copy could bring back what was erased.
            asked = asyncio.run_coroutine_threadsafe(uncopied(), loop)
            try:
                deleted, copies, more, totals = asked.result(_REDIS_SECONDS)
            except TimeoutError:
                asked.cancel()
                return [], [], True, Batch({}, [])
            sql.copying.remove_sessions(db, deleted)
            marks = sql.copying.write_copies(db, copies)
            sql.totals.write_totals(db, totals)
            behind = any(m.copied < c.upto for m, c in zip(marks, copies, strict=True))
            return deleted, marks, more or behind or totals.is_full, totals

        deleted, marks, more, totals = await self.database.write(change)
        await self._totals.mark_copied(totals)
        for session, span in (await self.archive.mark_copied(deleted, marks)).items():
            await self._let_go({session: span})
        return more

    async def rebuild_views(self) -> int:
        """Builds the views again from the facts, a few sessions at a time. Returns how many."""
        count, last = 0, ""
        while done := await self.database.write(
            lambda db: sql.rebuilding.rebuild_views(db, last)  # noqa: B023
        ):
            count, last = count + len(done), done[-1]
        return count

    async def drop_slots(self, bot: str, before: float) -> None:
        await self.database.write(lambda db: sql.totals.drop_slots(db, bot, before))

    async def archive_idle(self, soonest: float, after: Callable[[str], float]) -> None:
        """Lets go of the sessions idle for `after(bot)` seconds. `soonest` is its least value."""
        kept = 0
        while page := await self.archive.idle(soonest, kept):
            due = [one for one in page if one.seconds >= after(one.bot)]
            await self._let_go({one.session: (one.floor, None) for one in due})
            kept += len(page) - len(due)
            if len(page) < SESSIONS_AT_ONCE:
                return

    async def wake_wanted(self) -> None:
        """Brings back every archived session that input waits for."""
        while wanted := await self.archive.wanted():
            await self._wake(wanted)

    async def wake(self, session: str) -> bool:
        """Brings a session back if it is archived. Returns False if there is no such session."""
        if request := await self.archive.ask_to_wake(session):
            return all(await self._wake({session: request}))
        return bool(await self._redis.execute("EXISTS", keys.session(session)))

    async def _wake(self, wanted: dict[str, str]) -> list[Return | None]:
        found = await self.database.read(
            lambda db: [sql.reading.returning(db, one) for one in wanted]
        )
        await asyncio.gather(*map(self.archive.wake, wanted, wanted.values(), found))
        return found

    async def _let_go(self, spans: Spans) -> None:
        if spans:
            await self.archive.depart(
                await self.database.read(lambda db: sql.reading.departures(db, spans))
            )

    async def _attach(self, engine: "sql.engine.Engine") -> None:
        """Ties Redis to its database at first, and refuses any other once facts have left.

        It writes through procedures, so that an erasure gets past it while memory is full.
        """
        execute, apply = self._redis.execute, self._redis.apply
        known = await execute("GET", keys.DATABASE)
        if known == engine.id:
            return
        if known and await self.has_archived():
            raise ConfigError(WRONG_DATABASE)
        await self._redis.call("set_new", keys.DATABASE, "")  # Now spend and slots are queued.
        await self._totals.copy_all()
        async for found in key_pages(self._redis, keys.session("*")):
            await apply(sadd_op(keys.UNCOPIED, key.removeprefix(keys.session(""))) for key in found)
        if not engine.was_empty:  # Redis was lost or replaced, and the history is still there.
            await apply([set_op(keys.ARCHIVED, "1")])
        await apply([set_op(keys.DATABASE, engine.id)])
