"""One MCP server of a bot: kept connected, and offered as tools."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from botyard.bots.bot import Server
from botyard.errors import describe
from botyard.redaction import SECRET_NAME, Secrets
from botyard.store.store import Store
from botyard.tasks import insist_on_stopping, rest
from botyard.tools.tool import CallContext, OutcomeUnknown, Result, Tool

if TYPE_CHECKING:
    from mcp import types

    from botyard.tools.mcp.connection import McpConnection

log = logging.getLogger(__name__)

STARTING = "still starting"
"""A server's problem until its first attempt to connect is over."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0
_STEADY_SECONDS = 10
"""After a connection that lasted this long, the pause before reconnecting is reset."""
_CALL_WAIT_SECONDS = 15
"""How long a call waits for a server that is coming back."""
_CLOSING_SECONDS = 6
"""How long a connection may take to end its server, before it is cancelled again."""


class McpServer:
    """Keeps one server connected, and calls `on_change` when `tools` or `problem` has changed."""

    def __init__(
        self, server: Server, *, bot: str, store: Store, on_change: Callable[[], None]
    ) -> None:
        self.server = server
        self.tools: tuple[Tool, ...] = ()
        """The tools as last listed, kept while the server is down. Unchanged ones are reused."""
        self.problem = STARTING
        """Why the server is not connected, or empty while it is."""
        self.first_attempt_over = asyncio.Event()
        """This is set once the first attempt to connect is over."""
        self._bot, self._on_change = bot, on_change
        self._login = store.oauth_login(bot, server.name, server.url)
        given = {**server.env, **server.headers}
        self._secrets = Secrets(value for key, value in given.items() if SECRET_NAME.search(key))
        self._connection: McpConnection | None = None
        self._retry_now = asyncio.Event()
        self._attempted = asyncio.Event()

    async def run(self) -> None:
        """Connects, and reconnects for ever. Cancelling this ends the server's process."""
        # Importing the SDK takes most of a second, which would hold up the renewal of leases.
        await asyncio.to_thread(import_module, "botyard.tools.mcp.connection")
        pause = _FIRST_PAUSE
        with self._login.on_login(self._retry_now.set) if self.server.url else nullcontext():
            while True:
                began = time.monotonic()
                await _await_cancellably(asyncio.create_task(self._connect_once()))
                if time.monotonic() - began > _STEADY_SECONDS:
                    pause = _FIRST_PAUSE
                await asyncio.sleep(_FIRST_PAUSE)
                await rest(self._retry_now, pause - _FIRST_PAUSE)
                pause = min(pause * 2, _LONGEST_PAUSE)

    async def _connect_once(self) -> None:
        from botyard.tools.mcp.connection import stay_connected

        self._retry_now.clear()
        try:
            await stay_connected(self.server, self._bot, self._login, self._on_listed)
        except Exception as error:
            self._report(self.tools, self._secrets.scrub(describe(error)))
        finally:
            was_connected, self._connection = self._connection, None
        if not was_connected:
            self._end_attempt()

    def _on_listed(self, connection: "McpConnection", listed: "list[types.Tool]") -> None:
        known = {tool.name: tool for tool in self.tools}
        tools = {tool.name: tool for tool in map(self._tool, listed)}
        for name, tool in tools.items():
            if name in known and _definition(known[name]) == _definition(tool):
                tools[name] = known[name]
        self._report(tuple(tools.values()), "")
        if connection is not self._connection:
            self._connection = connection
            self._retry_now.clear()
            self._end_attempt()

    def _tool(self, listed: "types.Tool") -> Tool:
        return Tool(
            name=f"{self.server.name}__{listed.name}",
            description=listed.description or listed.title or "",
            schema=listed.input_schema,
            group=self.server.name,
            run=partial(self._call, listed.name),
            read_only=bool(listed.annotations and listed.annotations.read_only_hint),
        )

    def _report(self, tools: tuple[Tool, ...], problem: str) -> None:
        if (tools, problem) == (self.tools, self.problem):
            return
        if problem:
            log.warning('%s: MCP server "%s": %s', self._bot, self.server.name, problem)
        else:
            log.info('%s: MCP server "%s" has %d tools', self._bot, self.server.name, len(tools))
        self.tools, self.problem = tools, problem
        self._on_change()

    def _end_attempt(self) -> None:
        self.first_attempt_over.set()
        self._attempted.set()
        self._attempted = asyncio.Event()

    async def _call(self, name: str, args: dict[str, Any], context: CallContext) -> Result:
        from botyard.tools.mcp.connection import NotRun
        from botyard.tools.mcp.elicitation import Interview

        why = ""
        for _ in range(2):
            connection = await self._connected()
            if connection is None or connection.lost:
                why = self.problem or why or "it is being started again"
                break
            try:
                interview = Interview(self.server.name, context.ask, context.answered)
                return await connection.call(name, args, interview, key=context.call)
            except OutcomeUnknown as error:
                raise OutcomeUnknown(self._secrets.scrub(str(error))) from None
            except NotRun as error:
                why = str(error)
                if not connection.lost:
                    break
        text = f'The server "{self.server.name}" is unavailable, so the call was not made: {why}'
        return Result(text, error=True)

    async def _connected(self) -> "McpConnection | None":
        if self._connection is None or self._connection.lost:
            if self._connection:
                self._connection.recheck()  # The listing fails, which ends the connection.
            self._retry_now.set()
            await rest(self._attempted, _CALL_WAIT_SECONDS)
        return self._connection


async def _await_cancellably(task: asyncio.Task[None]) -> None:
    """Awaits a task, and cancels it until it ends: its task groups can lose a cancellation."""
    try:
        await asyncio.wait([task])
    finally:
        await insist_on_stopping(task, every=_CLOSING_SECONDS)


def _definition(tool: Tool) -> tuple[object, ...]:
    return tool.description, tool.schema, tool.read_only
