"""The workers that are alive, as RQ lists them."""

import asyncio

from botyard.store.connection import Connection
from botyard.store.queue import QUEUE_NAME


async def worker_hosts(connection: Connection) -> set[str]:
    """A worker's entry expires a few seconds after its last heartbeat."""
    keys = await connection.execute("SMEMBERS", f"rq:workers:{QUEUE_NAME}")
    hosts = await asyncio.gather(*(connection.execute("HGET", key, "hostname") for key in keys))
    return set(filter(None, hosts))
