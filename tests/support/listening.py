"""A server in a process of its own, for as long as a block lasts."""

import asyncio
import socket
import subprocess
from contextlib import asynccontextmanager

from tests.support.waiting import free_port, until


@asynccontextmanager
async def listening(*command, port=None):
    """Runs `command` with a port as its last argument, gives its address, and kills it."""
    port = port or free_port()
    process = subprocess.Popen([*command, str(port)], stdin=subprocess.DEVNULL)

    def answers():
        assert process.poll() is None, f"{command} exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        await until(answers)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        await asyncio.to_thread(process.wait)
