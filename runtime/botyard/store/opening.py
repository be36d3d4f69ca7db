"""Opens the store that a project uses, once it is sure that the data is safe there."""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from redis.exceptions import ResponseError

from botyard.errors import BotyardError, ConfigError
from botyard.store.store import Store

if TYPE_CHECKING:
    from botyard.store.embedded import EmbeddedServer

log = logging.getLogger(__name__)

FORMAT = 1
FORMAT_KEY = "by:format"


@asynccontextmanager
async def open_store(home: Path, url: str | None, *, patient: bool = False) -> AsyncIterator[Store]:
    """The server at `url`, or else the embedded one in `home`.

    A `patient` caller waits for a server that is down; any other gets an error.
    """
    async with AsyncExitStack() as stack:
        server = None
        if not url:
            from botyard.store.embedded import EmbeddedServer

            try:
                server = await asyncio.to_thread(EmbeddedServer, home)
            except OSError as error:
                raise ConfigError(f"{error}; set BOTYARD_HOME to a writable folder") from None
            stack.callback(server.leave)
            await asyncio.to_thread(server.ensure)
            url = server.url
        try:
            store = Store(url)
        except ValueError:
            raise ConfigError("BOTYARD_REDIS_URL: write it like redis://host:6379/0") from None
        stack.push_async_callback(store.close)
        if server:
            stack.callback(asyncio.create_task(_revive(server, store, home)).cancel)
        await _check_format(store, patient or server is not None)
        for risk in [] if server else await risks(store):
            log.warning("BOTYARD_REDIS_URL: %s", risk)
        yield store


async def risks(store: Store) -> list[str]:
    """The server's settings that can lose accepted messages, each with its mend."""
    found = []
    try:
        info = await store.connection.execute("INFO")
        fsync = await _setting(store, "appendfsync")
    except ResponseError:
        return ["its settings cannot be read; see that it never evicts, and that it persists"]
    if "maxmemory_policy:noeviction" not in info:
        found.append("the server may evict data; set maxmemory-policy noeviction")
    if "aof_enabled:1" not in info:
        found.append("the server does not persist each write; set appendonly yes")
    elif fsync not in (None, "always"):
        found.append("the server may not persist its last second; set appendfsync always")
    return found


async def _setting(store: Store, name: str) -> str | None:
    try:
        return str((await store.connection.execute("CONFIG", "GET", name))[1])
    except ResponseError:  # hosted servers turn CONFIG off
        return None


async def _check_format(store: Store, patient: bool) -> None:
    reading = store.connection.execute("GET", FORMAT_KEY)
    while not (await asyncio.wait([reading], timeout=0.5))[0]:
        trouble = store.connection.trouble
        if "password" in trouble.lower() or "auth" in trouble.lower():
            raise ConfigError(f"BOTYARD_REDIS_URL: the server refuses its password ({trouble})")
        if trouble and not patient:
            raise BotyardError(f"cannot reach the store at BOTYARD_REDIS_URL: {trouble}")
    try:
        found = reading.result()
    except ResponseError as error:
        raise ConfigError(f"BOTYARD_REDIS_URL: the server refuses Botyard ({error})") from None
    if found is None:
        await store.connection.execute("SET", FORMAT_KEY, FORMAT, "NX")
    elif not found.isdigit() or int(found) > FORMAT:
        raise ConfigError(
            f"the store holds data of format {found}, newer than this version's {FORMAT}; "
            "nothing was changed. Upgrade Botyard."
        )


async def _revive(server: "EmbeddedServer", store: Store, home: Path) -> None:
    while True:
        await asyncio.sleep(0.5)
        if store.connection.trouble:
            if shutil.disk_usage(home).free < 1 << 16:
                log.error("the disk of %s is full; nothing is taken in until there is room", home)
                await asyncio.sleep(5)
            try:
                await asyncio.to_thread(server.ensure)
            except (BotyardError, OSError) as error:
                log.error("%s", error)
                await asyncio.sleep(5)
