"""A gateway's hold on one route: winning the lease, keeping it, and knowing when it is in doubt."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from itertools import count
from pathlib import Path

from botyard.chat import derive_id
from botyard.gateway.tasks import rest
from botyard.store.routes import LEASE_SECONDS, RouteLease
from botyard.store.store import Store

log = logging.getLogger(__name__)

_TRUSTED_SECONDS = LEASE_SECONDS - 1


@contextmanager
def take_seat(home: Path) -> Iterator[str]:
    """A name that no other living gateway has, and that a restart in the same folder gets again.

    It is that of a locked file. Without one, the name is new and a restart waits for the lease.
    """
    with ExitStack() as stack:
        seat = secrets.token_hex(8)
        with suppress(OSError, ImportError):
            import fcntl

            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            for number in count():
                file = stack.enter_context((home / f"gateway-{number}.lock").open("a+"))
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if not file.tell():
                        file.write(seat)
                    file.seek(0)
                    seat = derive_id(socket.gethostname(), file.read())
                    break
        yield seat


class Tenure:
    def __init__(self, store: Store, bot: str, channel: str) -> None:
        self._store = store
        self.lease = RouteLease(store.connection, bot, channel)
        self._sure_until = 0.0
        self._renewed = asyncio.Event()
        self._fences: set[asyncio.Timeout] = set()

    async def win(self, seat: str, *, succeed: bool) -> None:
        """Stands by until the route is free."""
        vacant = asyncio.Event()
        with self._store.signals.listen(self.lease.vacancy_topic, lambda _: vacant.set()):
            for attempt in count():
                vacant.clear()
                asked = time.monotonic()
                if await self.lease.take(seat, succeed=succeed and not attempt):
                    self._sure_until = asked + _TRUSTED_SECONDS
                    return
                if not attempt:
                    log.info("%s: another gateway has it; standing by", self.lease.route)
                await rest(vacant, _until_next_second())

    async def keep(self) -> None:
        """Returns when another gateway has the route."""
        while True:
            await asyncio.sleep(_until_next_second())
            asked = time.monotonic()
            if not await self.lease.renew():
                self._sure_until = 0
                return
            self._sure_until = asked + _TRUSTED_SECONDS
            self._renewed.set()
            for fence in self._fences:
                if not fence.expired():
                    fence.reschedule(self._doubt_begins())

    @property
    def certain(self) -> bool:
        """False after a freeze or while the store is away: another gateway may have the route."""
        return time.monotonic() < self._sure_until

    async def confirm(self) -> None:
        """Returns once the route is certainly ours, which is never if it is lost."""
        while not self.certain:
            self._renewed.clear()
            await self._renewed.wait()

    @asynccontextmanager
    async def fenced(self) -> AsyncIterator[None]:
        """Ends its block with TimeoutError as soon as the route may be another's."""
        if not self.certain:
            raise TimeoutError
        async with asyncio.timeout_at(self._doubt_begins()) as fence:
            self._fences.add(fence)
            try:
                yield
            finally:
                self._fences.discard(fence)

    def _doubt_begins(self) -> float:
        """On the event loop's clock."""
        return asyncio.get_running_loop().time() + self._sure_until - time.monotonic()


def _until_next_second() -> float:
    """Every route wakes on the same beat, so their calls share one round trip."""
    return 1.05 - (time.monotonic() + 0.05) % 1
