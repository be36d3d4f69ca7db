"""An MCP server made with the official SDK, of the 2026-07-28 generation."""

import asyncio
import contextlib
import socket

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

from tests.support.waiting import until


def sdk_server(**settings):
    server = MCPServer("sdk", log_level="WARNING", **settings)
    barriers = {}

    @server.tool()
    async def add(a: int, b: int) -> dict[str, int]:
        """Add two numbers."""
        return {"sum": a + b}

    @server.tool()
    async def revision(context: Context) -> str:
        return context.request_context.protocol_version

    @server.tool()
    async def grow(name: str, context: Context) -> str:
        server.add_tool(add, name=name)
        await context.notify_tools_changed()
        return "grown"

    @server.tool()
    async def meet(parties: int) -> str:
        """Answers once that many calls are under way."""
        await barriers.setdefault(parties, asyncio.Barrier(parties)).wait()
        return "met"

    @server.tool()
    async def big(size: int) -> str:
        return "x" * size

    return server


class _Quiet(uvicorn.Server):
    capture_signals = staticmethod(contextlib.nullcontext)


@contextlib.asynccontextmanager
async def serving(make_app):
    """Serves the ASGI app `make_app(address)` on loopback, and gives that address."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = _Quiet(uvicorn.Config(make_app(address), log_config=None, timeout_graceful_shutdown=0))
    task = asyncio.create_task(server.serve([listener]))
    try:
        await until(lambda: server.started)
        yield address
    finally:
        server.should_exit = True
        await task
