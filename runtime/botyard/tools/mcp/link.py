"""Requests on an open connection, and what each way of failing says about a call."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from mcp import Client, MCPError, types
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from botyard.tools.mcp.remote import Exchange, exchange
from botyard.tools.mcp.results import to_result
from botyard.tools.tool import OutcomeUnknown, Result

IDEMPOTENCY_KEY = "botyard/idempotencyKey"
LIST_SECONDS = 30
_MOST_PAGES = 1000

# The SDK reports these faults of the transport as if they were the server's own errors.
_NO_ANSWER = (
    "Connection closed",
    "SSE stream",
    "Failed to parse",
    "Unexpected content type",
    "server answered a request with 202",
)


class Unavailable(Exception):
    """The connection cannot be made, or cannot go on."""


class NotRun(Exception):
    """The call certainly did not reach the tool."""


class Link:
    def __init__(
        self, explain: Callable[[Exception, Exchange], str], *, recheck_seconds: float | None
    ) -> None:
        self._explain, self._recheck_seconds = explain, recheck_seconds
        self._client: Client
        self._stale = asyncio.Event()
        self._lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._calls: set[asyncio.Future[None]] = set()

    @property
    def lost(self) -> bool:
        return self._lost.done()

    def lose(self, why: str) -> None:
        if not self.lost:
            self._lost.set_result(why)

    def recheck(self) -> None:
        """Lists the tools again, which also shows whether the server still answers."""
        self._stale.set()

    async def follow(self, client: Client, on_listed: Callable[[list[types.Tool]], None]) -> None:
        """Lists the tools, and again whenever they may have changed. Raises when that ends."""
        self._client = client
        try:
            on_listed(await self._list())
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._listen())
                tasks.create_task(self._relist(on_listed))
                why = await self._lost
                await self._drain(seconds=1)
                raise Unavailable(why)
        finally:
            self.lose("the connection was closed")

    async def call(self, name: str, args: dict[str, Any], *, key: str) -> Result:
        """Raises `NotRun` or `OutcomeUnknown` when the server itself gave no answer."""
        if self.lost:
            raise NotRun("the connection was closed")
        meta = cast(types.RequestParamsMeta, {IDEMPOTENCY_KEY: key})
        self._calls.add(over := asyncio.get_running_loop().create_future())
        with exchange() as http:
            try:
                return to_result(name, await self._client.call_tool(name, args, meta=meta))
            except asyncio.CancelledError:
                self.recheck()
                raise
            except Exception as error:
                self.recheck()
                return self._failure(error, http)
            finally:
                self._calls.remove(over)
                over.set_result(None)

    def _failure(self, error: Exception, http: Exchange) -> Result:
        why = self._explain(error, http)
        if isinstance(error, SessionNotFoundError):
            self.lose("the server has forgotten the session")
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
        try:
            return await self._pages()
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and not self._client.server_capabilities.tools:
                return []  # it has only prompts or resources
            raise

    async def _pages(self) -> list[types.Tool]:
        tools, cursor = [], None
        async with asyncio.timeout(LIST_SECONDS):
            for _ in range(_MOST_PAGES):
                page = await self._client.list_tools(cursor=cursor)
                tools += page.tools
                if (cursor := page.next_cursor) is None:
                    return tools
        raise Unavailable(f"its list of tools has more than {_MOST_PAGES} pages")

    async def _relist(self, on_listed: Callable[[list[types.Tool]], None]) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._recheck_seconds):
                    await self._stale.wait()
            self._stale.clear()
            try:
                tools = await self._list()
            except (MCPError, TimeoutError):
                # It may only be busy, and giving up now would cut off the calls that it works on.
                await self._drain()
                tools = await self._list()
            on_listed(tools)
            await asyncio.sleep(0.2)

    async def _listen(self) -> None:
        """Subscribes to changes. Revisions before 2026-07-28 send them unasked."""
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
