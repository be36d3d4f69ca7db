"""One connection to an MCP server: opening it, following its list of tools, and calling them."""

import asyncio
import logging
from collections.abc import AsyncIterable, Callable
from contextlib import nullcontext, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, cast

import anyio
from mcp import Client, ClientSession, MCPError, types
from mcp.client import MCPMessage, SendNext
from mcp.client.session import IncomingMessage
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from botyard.bots.bot import Server
from botyard.store.redis.oauth import StoredLogin
from botyard.tasks import rest
from botyard.tools.arguments import MAX_DEPTH, too_deep
from botyard.tools.mcp.bounds import with_few_blocks
from botyard.tools.mcp.child import Child
from botyard.tools.mcp.elicitation import (
    FORMS_ONLY,
    InputNeeded,
    Interview,
    Interviews,
    raise_for_forms,
)
from botyard.tools.mcp.http import LARGEST_MESSAGE
from botyard.tools.mcp.oauth import LoginAuth
from botyard.tools.mcp.remote import Exchange, Remote, describe_error, exchange
from botyard.tools.mcp.results import to_result, wraps_its_value
from botyard.tools.tool import OutcomeUnknown, Result

log = logging.getLogger(__name__)

START_SECONDS = 120
"""The time to start is long because `npx` and `uvx` download a server on its first start."""
IDEMPOTENCY_KEY = "botyard/idempotencyKey"
LIST_SECONDS = 30
_LAST_ANSWERS_SECONDS = 8
"""How long the answers of a server that has hung up are still waited for."""
_MAX_PAGES = 1000
_MOST_TOOLS = 20_000
_LONG_LIST = f"its list of tools has over {_MOST_TOOLS:,} tools or {LARGEST_MESSAGE >> 20} MiB"
_CLOSED = "the connection was closed"

# The SDK reports these faults of the transport as if they were the server's own errors.
_NO_ANSWER = (
    "Connection closed",
    "SSE stream",
    "Failed to parse",
    "Unexpected content type",
    "server answered a request with 202",
)

Received = SessionMessage | Exception
OnListed = Callable[["McpConnection", list[types.Tool]], None]


class Unavailable(Exception):
    """The connection cannot be made, or cannot go on."""


class NotRun(Exception):
    """The call certainly did not reach the tool."""


class McpConnection:
    """Makes requests on an open connection, and tells from a failure whether a call ran."""

    def __init__(self, transport: Child | Remote, on_listed: OnListed) -> None:
        self._transport, self._on_listed = transport, on_listed
        self._client: Client
        self._stale = asyncio.Event()
        self._lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._calls: set[asyncio.Future[None]] = set()
        self.wrapped: dict[str, bool] = {}
        """For each listed tool, whether an SDK wraps its value."""
        self.interviews = Interviews()

    @property
    def lost(self) -> bool:
        """Whether no new call can be sent. The answers to earlier ones may still come."""
        return self._lost.done() or self._transport.has_hung_up

    def mark_lost(self, why: str) -> None:
        if not self._lost.done():
            self._lost.set_result(why)

    def recheck(self) -> None:
        """Lists the tools again, which also shows whether the server still answers."""
        self._stale.set()

    async def follow(self, client: Client) -> None:
        """Lists the tools, again after each possible change, and raises once disconnected."""
        self._client = client
        try:
            self._on_listed(self, await self._list())
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._listen())
                tasks.create_task(self._relist())
                why = await self._lost
                await self._drain(seconds=1)
                raise Unavailable(why)
        finally:
            self.mark_lost(_CLOSED)

    async def call(
        self, name: str, args: dict[str, Any], interview: Interview, *, key: str
    ) -> Result:
        """Raises `NotRun` or `OutcomeUnknown` when the server itself gave no answer."""
        async with self.interviews.during(interview):
            return await interview.conduct(partial(self._send, name, args, key))

    async def _send(
        self,
        name: str,
        args: dict[str, Any],
        key: str,
        responses: types.InputResponses | None,
        state: str | None,
    ) -> Result:
        if self.lost:
            raise NotRun(_CLOSED)
        meta = cast(types.RequestParamsMeta, {IDEMPOTENCY_KEY: key})
        self._calls.add(finished := asyncio.get_running_loop().create_future())
        with exchange() as http:
            try:
                result = await self._client.call_tool(
                    name, args, input_responses=responses, request_state=state, meta=meta
                )
                return to_result(name, result, wrapped=self.wrapped.get(name, False))
            except InputNeeded:
                raise
            except asyncio.CancelledError:
                self.recheck()
                raise
            except Exception as error:
                self.recheck()
                return self._failure(error, http)
            finally:
                self._calls.remove(finished)
                finished.set_result(None)

    def _failure(self, error: Exception, http: Exchange) -> Result:
        why = self._transport.explain(error, http)
        if isinstance(error, SessionNotFoundError):
            self.mark_lost("the server has forgotten the session")
            raise NotRun(why)
        if http.never_sent(error) or http.status in (401, 403, 429):
            raise NotRun(why)
        answered = (
            isinstance(error, MCPError)
            and not isinstance(error, ConnectionClosedError)
            and not error.message.startswith(_NO_ANSWER)
            and http.status < 500
        )
        if not answered:
            raise OutcomeUnknown(why)
        return Result(f"The server refused the call: {why}", error=True)

    async def _list(self) -> list[types.Tool]:
        tools, cursor, size = [], None, 0
        try:
            async with asyncio.timeout(LIST_SECONDS):
                for _ in range(_MAX_PAGES):
                    page = await self._client.list_tools(cursor=cursor)
                    tools += page.tools
                    if (cursor := page.next_cursor) is not None:
                        size += len(page.model_dump_json(exclude_none=True))
                    if len(tools) > _MOST_TOOLS or size > LARGEST_MESSAGE:
                        raise Unavailable(_LONG_LIST)
                    if cursor is None:
                        return tools
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and not self._client.server_capabilities.tools:
                return []  # the server has only prompts or resources
            raise
        raise Unavailable(f"its list of tools has more than {_MAX_PAGES} pages")

    async def _relist(self) -> None:
        while True:
            await rest(self._stale, self._transport.recheck_seconds)
            self._stale.clear()
            try:
                tools = await self._list()
            except (MCPError, TimeoutError):
                # The server may only be busy, and giving up now would cut off its running calls.
                await self._drain(_LAST_ANSWERS_SECONDS if self.lost else None)
                tools = await self._list()
            self._on_listed(self, tools)
            await asyncio.sleep(0.2)

    async def _listen(self) -> None:
        """Subscribes to changes of the tools. Revisions before 2026-07-28 send them unasked."""
        offered = self._client.server_capabilities.tools
        pause = 1
        while offered and offered.list_changed:
            try:
                async with self._client.listen(tools_list_changed=True) as changes:
                    self.recheck()
                    async for _ in changes:
                        self.recheck()
                        pause = 1
            except ListenNotSupportedError:
                return
            except (SubscriptionLost, MCPError):
                self.recheck()
            await asyncio.sleep(pause)
            pause = min(pause * 2, 30)

    async def _drain(self, seconds: float | None = None) -> None:
        if self._calls:
            await asyncio.wait(self._calls, timeout=seconds)


async def stay_connected(server: Server, bot: str, login: StoredLogin, on_listed: OnListed) -> None:
    """Calls `on_listed` with each listing until the connection is lost. Raises `Unavailable`."""
    auth = LoginAuth(login, bot, server.name)
    transport = Child(server, bot) if server.transport == "stdio" else Remote(server, auth)
    listed = False

    def record_listing(connection: McpConnection, tools: list[types.Tool]) -> None:
        nonlocal listed
        listed = True
        on_listed(connection, tools)

    async def attempt(legacy: bool) -> str:
        with exchange() as http:
            try:
                await _serve(transport, legacy, record_listing)
            except Exception as error:
                return transport.explain(error, http)
            finally:
                await auth.finish_renewal()
        return _CLOSED

    problem = await attempt(legacy=server.transport == "sse")
    if not listed and transport.may_be_legacy:
        second = await attempt(legacy=True)
        problem = second if listed else problem
    raise Unavailable(problem)


async def _serve(transport: Child | Remote, legacy: bool, on_listed: OnListed) -> None:
    connection = McpConnection(transport, on_listed)

    async def on_message(message: IncomingMessage) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            connection.recheck()

    async def relay(received: AsyncIterable[Received]) -> None:
        """Passes the transport's messages on and reports when it ends, which the SDK does not."""
        with sink, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in received:
                await sink.send(message)
            connection.mark_lost(_CLOSED)

    sink, source = anyio.create_memory_object_stream[Received](0)
    starting = asyncio.timeout(START_SECONDS)
    with sink, source:
        async with starting, transport.open(legacy) as (read, write), asyncio.TaskGroup() as tasks:
            relaying = tasks.create_task(relay(read))
            client = Client(
                nullcontext((source, write)),
                mode="legacy" if legacy else "auto",
                client_info=types.Implementation(name="botyard", version=version("botyard")),
                message_handler=on_message,
                elicitation_callback=connection.interviews.on_request,
                elicitation_capabilities=FORMS_ONLY,
                validate_tool_results=False,  # the tool has already run, so keep its answer
                # The last one sees a result first, before the SDK can refuse it for its depth.
                middleware=[
                    raise_for_forms,
                    _bound_blocks,
                    partial(_keep_usable_tools, connection, set()),
                ],
                cache=None,
            )
            async with client:
                starting.reschedule(None)
                await connection.follow(client)
            relaying.cancel()


async def _bound_blocks(message: MCPMessage[ClientSession], send: SendNext) -> dict[str, Any]:
    return with_few_blocks(await send(message))


async def _keep_usable_tools(
    connection: McpConnection, warned: set[str], message: MCPMessage[ClientSession], send: SendNext
) -> dict[str, Any]:
    """Drops the tools that cannot be used. The SDK would refuse a listing for one malformed."""
    result = await send(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    if len(result["tools"]) > _MOST_TOOLS:
        raise Unavailable(_LONG_LIST)
    revision, kept = str(message.context.protocol_version), []
    for tool in filter(lambda entry: isinstance(entry, dict), result["tools"]):
        output_schema = tool.pop("outputSchema", None)
        if isinstance(schema := tool.setdefault("inputSchema", {}), dict):
            schema.setdefault("type", "object")
        if not (fault := _fault(tool, result, revision)):
            kept.append(tool)
            connection.wrapped[tool["name"]] = wraps_its_value(output_schema)
        elif (warning := f"the MCP tool {tool.get('name')!r} is left out: {fault}") not in warned:
            warned.add(warning)
            log.warning("%s", warning)
    return {**result, "tools": kept}


def _fault(tool: dict[str, Any], listing: dict[str, Any], revision: str) -> str:
    if any(map(too_deep, tool.values())):
        return f"it is over {MAX_DEPTH} deep"
    match tool:
        case {"execution": {"taskSupport": "required"}}:
            return "it runs only as an MCP task, and Botyard makes plain calls"
    try:
        validate_server_result("tools/list", revision, {**listing, "tools": [tool]})
    except ValidationError as error:
        if error.errors()[0]["loc"][0] != "tools":
            raise
        return describe_error(error)
    return ""
