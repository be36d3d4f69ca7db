"""A worker's chores for history: copying to SQL, archiving idle sessions, and waking them."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from botyard.bots.project import Project
from botyard.bots.settings import Settings
from botyard.errors import BotyardError, describe
from botyard.store.history.history import History
from botyard.store.redis import keys
from botyard.store.redis.outbox import alert_op
from botyard.store.store import Store
from botyard.tasks import rest

log = logging.getLogger(__name__)

_COPY_SECONDS = 1.5
"""Each copy has a fixed cost, and a turn that ends meanwhile is copied once and not twice."""
_LAST_COPY_SECONDS = 3
_PROGRESS_SECONDS = 5
_REPORT_SECONDS = 10
_ALERT_SECONDS = 30


class Archivist:
    def __init__(self, project: Project, store: Store, history: History) -> None:
        self._project, self._store, self._history = project, store, history
        self._trouble = ""
        self._reported = ("", 0.0, -math.inf)
        """What health was last told, since when that has been so, and when it was told."""
        self._archived_at = self._told_at = time.monotonic()

    async def run(self) -> None:
        """Runs until it is cancelled, and then copies what is left, if that is quick."""
        wanted = asyncio.Event()
        try:
            with self._store.signals.listen(keys.WAKING, lambda _: wanted.set()):
                await asyncio.gather(self._keep_copying(), self._keep_waking(wanted))
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                async with asyncio.timeout(0 if self._is_hopeless else _LAST_COPY_SECONDS):
                    if await self._history.archive.backlog():
                        await self._try(self._history.catch_up)
            raise

    @property
    def _is_hopeless(self) -> bool:
        return bool(self._trouble or self._store.connection.trouble)

    async def _keep_copying(self) -> None:
        while True:
            await asyncio.sleep(_COPY_SECONDS)
            if await self._try(self._copy_and_archive) and self._trouble:
                log.info("the database is back")
                self._trouble = ""
            await self._report()

    async def _report(self) -> None:
        """Tells health of each change, and the admins of trouble that lasts."""
        trouble, now = self._project.secrets.scrub(self._trouble), time.monotonic()
        said, since, at = self._reported
        if trouble != said or now - at > _REPORT_SECONDS:
            since = since if said and trouble else now
            self._reported = (trouble, since, now)
            await self._store.status.report("", "database", trouble, valid_for=3 * _REPORT_SECONDS)
            if now - since > _ALERT_SECONDS:
                text = f"chats that were idle wait, and history stays in Redis: {trouble}"
                await self._store.apply(
                    alert_op(bot, "database", text, quiet_for=21_600, cause=str(time.time()))
                    for bot in self._project.bots.values()
                )

    async def _keep_waking(self, wanted: asyncio.Event) -> None:
        while True:
            wanted.clear()
            await self._try(self._history.wake_wanted)
            await rest(wanted, 1)

    async def _copy_and_archive(self) -> None:
        history = self._history
        await history.database.open()
        self._told_at = time.monotonic()
        while (left := await history.archive.backlog()) and await history.copy(at_leisure=True):
            if time.monotonic() - self._told_at > _PROGRESS_SECONDS:
                self._told_at = time.monotonic()
                log.info("copying history to the database: %d sessions are left", left)
            await self._archive_if_due()
            await self._report()
        await self._archive_if_due()

    async def _archive_if_due(self) -> None:
        periods = {name: bot.settings.archive_after for name, bot in self._project.bots.items()}
        default = Settings.model_fields["archive_after"].default
        soonest = min([default, *periods.values()])
        if time.monotonic() - self._archived_at >= min(soonest / 2, 30):
            self._archived_at = time.monotonic()
            await self._history.archive_idle(soonest, lambda bot: periods.get(bot, default))

    async def _try(self, chore: Callable[[], Awaitable[None]]) -> bool:
        """Returns whether the chore worked. Each kind of trouble is logged once."""
        try:
            await chore()
        except Exception as error:
            if self._trouble != describe(error):
                self._trouble, is_bug = describe(error), not isinstance(error, BotyardError)
                log.error("history stays in Redis for now: %s", self._trouble, exc_info=is_bug)
            return False
        return True
