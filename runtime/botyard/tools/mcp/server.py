"""One MCP server of a bot: kept connected, and offered as tools."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from botyard.bots.bot import Server
from botyard.errors import describe
from botyard.redaction import SECRET_NAME, Secrets
from botyard.store.oauth import StoredLogin
from botyard.store.store import Store
from botyard.tools.tool import CallContext, OutcomeUnknown, Result, Tool

if TYPE_CHECKING:
    from mcp import types

    from botyard.tools.mcp.link import Link

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0
_STEADY_SECONDS = 10
"""A connection that lasted this long was no crash loop: the pauses start over."""
_CALL_WAIT_SECONDS = 15
"""How long a call waits for a server that is coming back."""


class McpServer:
    """`on_change` is called whenever `tools` or `problem` has changed."""

    def __init__(
        self, server: Server, *, bot: str, store: Store, on_change: Callable[[], None]
    ) -> None:
        self.server = server
        self.tools: tuple[Tool, ...] = ()
        """As last listed, also while the server is down. An unchanged tool stays one object."""
        self.problem = "still starting"
        """Empty while connected."""
        self.settled = asyncio.Event()
        """Set once the first attempt to connect is over."""
        self._bot, self._on_change = bot, on_change
        self._login = StoredLogin(store, bot, server.name, server.url)
        given = {**server.env, **server.headers}
        self._secrets = Secrets(value for key, value in given.items() if SECRET_NAME.search(key))
        self._link: Link | None = None
        self._wanted = asyncio.Event()
        self._attempted = asyncio.Event()

    async def run(self) -> None:
        """Connects, and connects again for ever. Cancelling it ends the server's process."""
        # The SDK takes most of a second to import, and the loop has leases to renew.
        await asyncio.to_thread(import_module, "botyard.tools.mcp.connecting")
        pause = _FIRST_PAUSE
        with self._login.on_login(self._wanted.set) if self.server.url else nullcontext():
            while True:
                began = time.monotonic()
                await _surely_cancellable(asyncio.create_task(self._connect_once()))
                if time.monotonic() - began > _STEADY_SECONDS:
                    pause = _FIRST_PAUSE
                await asyncio.sleep(_FIRST_PAUSE)
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause - _FIRST_PAUSE):
                        await self._wanted.wait()
                pause = min(pause * 2, _LONGEST_PAUSE)

    async def _connect_once(self) -> None:
        from botyard.tools.mcp.connecting import stay_connected

        self._wanted.clear()
        try:
            await stay_connected(self.server, self._bot, self._login, self._listed)
        except Exception as error:
            self._report(self.tools, self._secrets.scrub(describe(error)))
        finally:
            was_connected, self._link = self._link, None
        if not was_connected:
            self._end_attempt()

    def _listed(self, link: "Link", listed: "list[types.Tool]") -> None:
        known = {tool.name: tool for tool in self.tools}
        tools = {tool.name: tool for tool in map(self._tool, listed)}
        for name, tool in tools.items():
            if name in known and _face(known[name]) == _face(tool):
                tools[name] = known[name]
        self._report(tuple(tools.values()), "")
        if link is not self._link:
            self._link = link
            self._wanted.clear()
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
        self.settled.set()
        self._attempted.set()
        self._attempted = asyncio.Event()

    async def _call(self, name: str, args: dict[str, Any], context: CallContext) -> Result:
        from botyard.tools.mcp.link import NotRun

        why = ""
        for _ in range(2):
            link = await self._connected()
            if link is None:
                why = self.problem or why
                break
            try:
                return await link.call(name, args, key=context.call)
            except OutcomeUnknown as error:
                raise OutcomeUnknown(self._secrets.scrub(str(error))) from None
            except NotRun as error:
                why = str(error)
                if not link.lost:
                    break
        text = f'The server "{self.server.name}" is unavailable, so the call was not made: {why}'
        return Result(text, error=True)

    async def _connected(self) -> "Link | None":
        if self._link is None or self._link.lost:
            self._wanted.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CALL_WAIT_SECONDS):
                    await self._attempted.wait()
        return self._link


async def _surely_cancellable(task: asyncio.Task[None]) -> None:
    """Awaits a task whose task groups lose a cancellation that comes together with an error."""
    try:
        await asyncio.wait([task])
    finally:
        while task.cancel():
            await asyncio.wait([task], timeout=6)


def _face(tool: Tool) -> tuple[object, ...]:
    return tool.description, tool.schema, tool.read_only
