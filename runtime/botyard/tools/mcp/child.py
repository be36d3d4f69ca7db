"""The transport to an MCP server that runs as a child process and speaks on stdio."""

import asyncio
import json
import logging
import os
import signal
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from textwrap import shorten

import anyio
from anyio.abc import AsyncResource
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

from botyard.allowance import Allowance
from botyard.bots.bot import Server
from botyard.tools.mcp.bounds import TOO_MANY, has_too_many_values
from botyard.tools.mcp.http import LARGEST_MESSAGE, REST_SECONDS, TOO_LARGE, WORK_SECONDS
from botyard.tools.mcp.remote import Exchange, describe_error

log = logging.getLogger(__name__)

# This script ends the child once its own stdin closes: when we are done, or when we are killed.
_REAPER = 'read _; sleep 1; kill -TERM "-$0" && sleep 2 && kill -KILL "-$0"'
_LONGEST_LINE = 2000
_OUTPUT_CHARS = 400
LINES_A_SECOND = 100
"""The most lines of one server's output that are logged. The first thousand may come at once."""
_CHUNK = 1 << 16
_UNUSED = ("notifications/message", "notifications/progress")


class Child:
    """Replaces the SDK's stdio transport, whose child can outlive us and writes to our stderr."""

    recheck_seconds = None

    def __init__(self, server: Server, bot: str) -> None:
        self._server, self._label = server, f"{bot}: {server.name}"
        self._output: deque[str] = deque()
        self._exited, self._overflow = False, ""
        self._status: int | None = None
        self._stdin: asyncio.StreamWriter | None = None
        self._logged = Allowance(LINES_A_SECOND, burst=1000)

    @property
    def may_be_legacy(self) -> bool:
        """Says whether the server exited, as some do if the first request is not `initialize`."""
        return self._exited

    @property
    def has_hung_up(self) -> bool:
        """Says whether the server reads no more, which may be known long before its output ends."""
        return self._stdin is not None and self._stdin.is_closing()

    def explain(self, error: Exception, http: Exchange) -> str:
        if self._overflow:
            return self._overflow
        if self._status is None:
            return describe_error(error)
        why = f"it exited with status {self._status}" if self._exited else describe_error(error)
        return f"{why}; its last output: {' | '.join(self._output)}" if self._output else why

    @asynccontextmanager
    async def open(
        self, legacy: bool
    ) -> AsyncIterator[tuple[AsyncIterator[SessionMessage], "_Input"]]:
        self._output.clear()
        self._exited, self._overflow, self._status = False, "", None
        process = await self._start()
        assert process.stdin and process.stdout and process.stderr
        self._stdin = process.stdin
        logging_stderr = asyncio.create_task(self._log_stderr(process.stderr))
        try:
            async with _reaped(process):
                yield self._messages(process.stdout), _Input(process.stdin)
        finally:
            draining = asyncio.create_task(_drain(process.stdout))
            await asyncio.wait([logging_stderr, draining], timeout=1)
            logging_stderr.cancel()
            draining.cancel()
            self._status = process.returncode

    async def _start(self) -> Process:
        server = self._server
        try:
            return await asyncio.create_subprocess_exec(
                server.command,
                *server.args,
                env={**get_default_environment(), **server.env},
                cwd=server.cwd,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                limit=_CHUNK,
                start_new_session=True,
            )
        except OSError as error:
            where = f" in {server.cwd}" if server.cwd else ""
            raise OSError(f'cannot start "{server.command}"{where}: {error.strerror}') from None

    async def _messages(self, stdout: asyncio.StreamReader) -> AsyncIterator[SessionMessage]:
        """Yields the server's messages. A flood gets only a share of the event loop's time."""
        async for lines in _lines(stdout, LARGEST_MESSAGE):
            began = time.monotonic()
            if max(map(len, lines), default=0) > LARGEST_MESSAGE:
                self._overflow = TOO_LARGE
            elif any(map(has_too_many_values, lines)):
                self._overflow = TOO_MANY
            if self._overflow:
                raise ValueError("the message is too large")
            if noise := [line for line in lines if b"{" not in line]:
                self._log_lines(noise)
                await asyncio.sleep(REST_SECONDS if len(noise) > 100 else 0)
            for line in (line for line in lines if b"{" in line):
                if message := self._parsed(line):
                    yield SessionMessage(message)
                if time.monotonic() - began > WORK_SECONDS:
                    await asyncio.sleep(REST_SECONDS)
                    began = time.monotonic()
        self._exited = True

    def _parsed(self, line: bytes) -> types.JSONRPCMessage | None:
        try:
            found = json.loads(line.decode(errors="replace"))
            if isinstance(found, dict) and found.get("method") in _UNUSED and "id" not in found:
                return None
            return types.jsonrpc_message_adapter.validate_python(found, by_name=False)
        except RecursionError:
            self._overflow = "it sent a message that is nested too deeply"
            raise
        except ValueError:
            self._log_lines([line])
            return None

    async def _log_stderr(self, stderr: asyncio.StreamReader) -> None:
        async for lines in _lines(stderr, _LONGEST_LINE):
            self._log_lines(lines)
            await asyncio.sleep(REST_SECONDS)

    def _log_lines(self, lines: list[bytes]) -> None:
        """Logs as many lines as are allowed, and keeps the last few to explain an exit."""
        lines = list(filter(bytes.strip, lines))
        allowed = self._logged.take(len(lines))
        if allowed and (left_out := self._logged.refused_lately()):
            log.info("%s: %d lines of its output were left out", self._label, left_out)
        for line in lines[:allowed]:
            log.info("%s: %s", self._label, _as_text(line))
        for line in lines[-20:]:
            self._output.append(shorten(_as_text(line), _OUTPUT_CHARS, break_on_hyphens=False))
            while sum(map(len, self._output)) > _OUTPUT_CHARS:
                self._output.popleft()


class _Input(AsyncResource):
    """The child's stdin, as the stream that the SDK writes to."""

    def __init__(self, stdin: asyncio.StreamWriter) -> None:
        self._stdin = stdin

    async def send(self, item: SessionMessage, /) -> None:
        if self._stdin.is_closing():
            raise anyio.ClosedResourceError
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        self._stdin.write(f"{line}\n".encode())

    async def aclose(self) -> None:
        self._stdin.close()


async def _lines(stream: asyncio.StreamReader, longest: int) -> AsyncIterator[list[bytes]]:
    """Yields lines as they come. Of an overlong one it yields only the start, and at once."""
    partial, skipping = bytearray(), False
    with suppress(ConnectionError):
        while chunk := await stream.read(_CHUNK):
            first, *others = chunk.split(b"\n")
            partial += b"" if skipping else first
            if others:
                lines = [bytes(partial), *others[:-1]]
                partial, skipping = bytearray(others[-1]), False
                yield lines
            elif len(partial) > longest:
                lines, partial, skipping = [bytes(partial)], bytearray(), True
                yield lines
            elif skipping:
                yield []
    if partial:
        yield [bytes(partial)]


async def _drain(stream: asyncio.StreamReader) -> None:
    """Reads to the end, since a pipe that was left full would never be closed."""
    with suppress(ConnectionError, RuntimeError):  # The other reader may still be there.
        while await stream.read(_CHUNK):
            pass


def _as_text(line: bytes) -> str:
    text = line[:_LONGEST_LINE].decode(errors="replace")
    if len(line) > _LONGEST_LINE:  # cut between words, since half a secret is not recognised
        text = text.rpartition(" ")[0] + " ..."
    return text.strip()


@asynccontextmanager
async def _reaped(process: Process) -> AsyncIterator[None]:
    """Ends the process and its children after the block, or when our own process is killed."""
    group = [process]
    try:
        reaper = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _REAPER, str(process.pid)),
            env={"PATH": os.defpath},
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            start_new_session=True,
        )
        group.append(reaper)
        yield
    finally:
        try:
            for member in group:
                assert member.stdin
                member.stdin.close()
            await asyncio.wait([asyncio.create_task(process.wait())], timeout=4)
        finally:
            for member in group:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(member.pid, signal.SIGKILL)
        await asyncio.wait([asyncio.create_task(member.wait()) for member in group], timeout=1)
