"""A server that runs as our child and speaks on stdio."""

import asyncio
import json
import logging
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from textwrap import shorten
from typing import Self

import anyio
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

from botyard.bots.bot import Server
from botyard.tools.mcp.remote import LARGEST_MESSAGE, Exchange, in_words

log = logging.getLogger(__name__)

# Its input closes when we are done with the child, and also when we are killed.
_REAPER = 'read _; sleep 1; kill -TERM "-$0" && sleep 2 && kill -KILL "-$0"'
_LONGEST_LINE = 2000
_LAST_WORDS = 400


class Child:
    """In place of the SDK's transport, whose child can outlive us and writes to our stderr."""

    recheck_seconds = None

    def __init__(self, server: Server, bot: str) -> None:
        self._server, self._label = server, f"{bot}: {server.name}"
        self._last_words: deque[str] = deque()
        self._hung_up = self._overflowed = False
        self._status: int | None = None

    @property
    def may_be_older(self) -> bool:
        """Some servers exit when the first request is not `initialize`."""
        return self._hung_up

    def explain(self, error: Exception, http: Exchange) -> str:
        if self._overflowed:
            return f"it sent a message of more than {LARGEST_MESSAGE >> 20} MiB"
        if self._status is None:
            return in_words(error)
        why = f"it exited with status {self._status}" if self._hung_up else in_words(error)
        return (
            f"{why}; its last output: {' | '.join(self._last_words)}" if self._last_words else why
        )

    @asynccontextmanager
    async def open(
        self, legacy: bool
    ) -> AsyncIterator[tuple[AsyncIterator[SessionMessage], "_Input"]]:
        self._last_words.clear()
        self._hung_up, self._overflowed, self._status = False, False, None
        process = await self._start()
        assert process.stdin and process.stdout and process.stderr
        logging_stderr = asyncio.create_task(self._log(process.stderr))
        try:
            async with _reaped(process):
                yield self._messages(process.stdout), _Input(process.stdin)
        finally:
            await asyncio.wait([logging_stderr], timeout=1)
            logging_stderr.cancel()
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
                limit=LARGEST_MESSAGE,
                start_new_session=True,
            )
        except OSError as error:
            where = f" in {server.cwd}" if server.cwd else ""
            raise OSError(f'cannot start "{server.command}"{where}: {error.strerror}') from None

    async def _messages(self, stdout: asyncio.StreamReader) -> AsyncIterator[SessionMessage]:
        while line := await self._next_message(stdout):
            try:
                message = types.jsonrpc_message_adapter.validate_python(
                    json.loads(line), by_name=False
                )
            except ValueError:
                self._note(line)
            else:
                yield SessionMessage(message)
        self._hung_up = True

    async def _next_message(self, stdout: asyncio.StreamReader) -> str:
        try:
            return await _read_line(stdout)
        except ValueError:
            self._overflowed = True
            raise

    async def _log(self, stderr: asyncio.StreamReader) -> None:
        while not stderr.at_eof():
            with suppress(ValueError):
                self._note(await _read_line(stderr))

    def _note(self, line: str) -> None:
        if len(line) > _LONGEST_LINE:  # cut between words, since half a secret is not recognised
            line = line[:_LONGEST_LINE].rpartition(" ")[0] + " ..."
        if line := line.strip():
            log.info("%s: %s", self._label, line)
            self._last_words.append(shorten(line, _LAST_WORDS, break_on_hyphens=False))
            while sum(map(len, self._last_words)) > _LAST_WORDS:
                self._last_words.popleft()


class _Input:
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

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def _read_line(stream: asyncio.StreamReader) -> str:
    """Raises ValueError for a line past the limit."""
    try:
        return (await stream.readline()).decode(errors="replace")
    except ConnectionError:
        return ""


@asynccontextmanager
async def _reaped(process: Process) -> AsyncIterator[None]:
    """Ends the process and its own children after the block, even if we never get there."""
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
