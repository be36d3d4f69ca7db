"""The HTTP transport under MCP and its logins: it finds the proxy, and bounds what comes back."""

import asyncio
import time
from collections.abc import AsyncIterator

import httpx2

from botyard.proxies import proxy_for
from botyard.tools.mcp.bounds import TOO_MANY, ValueCount

LARGEST_MESSAGE = 64 << 20
TOO_LARGE = f"it sent a message of more than {LARGEST_MESSAGE >> 20} MiB"
WORK_SECONDS, REST_SECONDS = 0.001, 0.003
"""A server that writes without pause is read for the first time, and then left for the second."""
_LINES_AT_ONCE = 32
_EVENT_ENDS = (b"\n\n", b"\r\r", b"\n\r")
# Common servers close an idle connection after 5 s; a call sent just then is lost.
_LIMITS = httpx2.Limits(max_connections=None, keepalive_expiry=2)


class Transport(httpx2.AsyncBaseTransport):
    """Chooses the way for each request, since a login visits other hosts than its server."""

    def __init__(self) -> None:
        self._by_proxy: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(str(request.url))
        if proxy not in self._by_proxy:
            self._by_proxy[proxy] = httpx2.AsyncHTTPTransport(proxy=proxy, limits=_LIMITS)
        response = await self._by_proxy[proxy].handle_async_request(request)
        events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        # The bounds are on what is unpacked, so the client is given that and unpacks nothing.
        headers = response.headers.copy()
        headers.pop("content-encoding", None)
        body = (_Paced if events else _Bounded)(response)
        return httpx2.Response(
            response.status_code, headers=headers, stream=body, extensions=response.extensions
        )

    async def aclose(self) -> None:
        for transport in self._by_proxy.values():
            await transport.aclose()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def aclose(self) -> None:
        await self._response.aclose()


class _Bounded(_Body):
    """A body that is one message. The SDK bounds only the events of a stream."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size, values = 0, ValueCount()
        async for chunk in self._response.aiter_bytes():
            if (size := size + len(chunk)) > LARGEST_MESSAGE:
                raise httpx2.ReadError(TOO_LARGE)
            if values.overflows(chunk):
                raise httpx2.ReadError(TOO_MANY)
            yield chunk


class _Paced(_Body):
    """A stream of events, whose reader gets only a share of the event loop's time."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        worked, values, before = 0.0, ValueCount(), b""
        async for chunk in self._response.aiter_bytes():
            # Only the count of an event that goes on from one chunk to the next can grow large.
            seen = before + chunk
            last_end = max(map(seen.rfind, _EVENT_ENDS))
            if last_end >= 0:
                values = ValueCount()
            if values.overflows(chunk if last_end < 0 else seen[last_end:]):
                raise httpx2.SSEError(TOO_MANY)
            before = seen[-2:]
            lines = chunk.splitlines(keepends=True)
            for start in range(0, len(lines), _LINES_AT_ONCE):
                began = time.monotonic()
                yield b"".join(lines[start : start + _LINES_AT_ONCE])
                if (worked := worked + time.monotonic() - began) > WORK_SECONDS:
                    await asyncio.sleep(REST_SECONDS)
                    worked = 0
