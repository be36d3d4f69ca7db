"""The life of one connection: open a transport, agree on a revision, follow the list of tools."""

import asyncio
import logging
from collections.abc import AsyncIterable, Callable
from contextlib import nullcontext
from importlib.metadata import version
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from mcp import Client, ClientSession, types
from mcp.client import MCPMessage, SendNext
from mcp.client.session import IncomingMessage
from mcp.shared.message import SessionMessage
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from botyard.bots.bot import Server
from botyard.store.oauth import StoredLogin
from botyard.tools.arguments import MAX_DEPTH, too_deep
from botyard.tools.mcp.child import Child
from botyard.tools.mcp.link import Link, Unavailable
from botyard.tools.mcp.oauth import LoginAuth
from botyard.tools.mcp.remote import Remote, exchange, in_words

log = logging.getLogger(__name__)

START_SECONDS = 120
"""Long, because `npx` and `uvx` download the server when they first start it."""

Received = SessionMessage | Exception
OnListed = Callable[[Link, list[types.Tool]], None]


async def stay_connected(server: Server, bot: str, login: StoredLogin, on_listed: OnListed) -> None:
    """Calls `on_listed` with each listing until the connection is lost. Raises `Unavailable`."""
    auth = LoginAuth(login, bot, server.name)
    far = Child(server, bot) if server.transport == "stdio" else Remote(server, auth)
    listed = False

    def note_listing(link: Link, tools: list[types.Tool]) -> None:
        nonlocal listed
        listed = True
        on_listed(link, tools)

    async def attempt(legacy: bool) -> str:
        with exchange() as http:
            try:
                await _serve(far, legacy, note_listing)
            except Exception as error:
                return far.explain(error, http)
            finally:
                await auth.settle()
        return "the connection was closed"

    problem = await attempt(legacy=server.transport == "sse")
    if not listed and far.may_be_older:
        second = await attempt(legacy=True)
        problem = second if listed else problem
    raise Unavailable(problem)


async def _serve(far: Child | Remote, legacy: bool, on_listed: OnListed) -> None:
    link = Link(far.explain, recheck_seconds=far.recheck_seconds)

    async def on_message(message: IncomingMessage) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            link.recheck()

    sink, source = anyio.create_memory_object_stream[Received](0)
    starting = asyncio.timeout(START_SECONDS)
    with sink, source:
        async with starting, far.open(legacy) as (received, writer), asyncio.TaskGroup() as tasks:
            relay = tasks.create_task(_relay(received, sink, link))
            client = Client(
                nullcontext((source, writer)),
                mode="legacy" if legacy else "auto",
                client_info=types.Implementation(name="botyard", version=version("botyard")),
                message_handler=on_message,
                validate_tool_results=False,  # the tool has run by then: its answer is wanted
                middleware=[_keep_valid_tools],
                cache=None,
            )
            async with client:
                starting.reschedule(None)
                await link.follow(client, lambda tools: on_listed(link, tools))
            relay.cancel()


async def _keep_valid_tools(message: MCPMessage[ClientSession], send: SendNext) -> dict[str, Any]:
    """The SDK would refuse a whole listing for one malformed tool."""
    result = await send(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    revision, kept = str(message.context.protocol_version), []
    for tool in filter(lambda entry: isinstance(entry, dict), result["tools"]):
        tool.pop("outputSchema", None)
        if any(map(too_deep, tool.values())):
            name = tool.get("name")
            log.warning("the MCP tool %r is left out: it is over %d deep", name, MAX_DEPTH)
            continue
        if isinstance(schema := tool.setdefault("inputSchema", {}), dict):
            schema.setdefault("type", "object")
        try:
            validate_server_result("tools/list", revision, {**result, "tools": [tool]})
        except ValidationError as error:
            if error.errors()[0]["loc"][0] != "tools":
                raise
            log.warning("the MCP tool %r is left out: %s", tool.get("name"), in_words(error))
        else:
            kept.append(tool)
    return {**result, "tools": kept}


async def _relay(
    received: AsyncIterable[Received], sink: MemoryObjectSendStream[Received], link: Link
) -> None:
    """The SDK tells nobody when a transport ends, so its messages pass through here."""
    with sink:
        try:
            async for message in received:
                await sink.send(message)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            return
        link.lose("the connection was closed")
