"""The transport to an MCP server that is reached over HTTP."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.auth import OAuthFlowError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError

from botyard.bots.bot import Server
from botyard.errors import BotyardError, describe, innermost
from botyard.tools.mcp.http import LARGEST_MESSAGE, Transport
from botyard.tools.mcp.oauth import LoginAuth, missing_scope

_UNREACHABLE = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


@dataclass(slots=True)
class Exchange:
    """Holds the HTTP status of the latest request, which the SDK's errors leave out."""

    status: int = 0
    missing_scope: str | None = None
    """What a 403 said that the token lacks."""

    def never_sent(self, error: Exception) -> bool:
        return not self.status and isinstance(error.__cause__, _UNREACHABLE)


_exchange: ContextVar[Exchange] = ContextVar("exchange")


@contextmanager
def exchange() -> Iterator[Exchange]:
    """Observes the requests made in the block. The SDK sends each in its caller's context."""
    token = _exchange.set(seen := Exchange())
    try:
        yield seen
    finally:
        _exchange.reset(token)


class Remote:
    recheck_seconds = 30
    """Only listing the tools shows that an idle server has gone, or has changed unannounced."""
    has_hung_up = False
    """Each request shows for itself whether it was sent."""

    def __init__(self, server: Server, auth: httpx2.Auth) -> None:
        self._server = server
        self._auth = None if has_credentials(server) else auth
        self.may_be_legacy = False
        """Whether the server refused a POST as one with the older HTTP+SSE transport does."""

    def explain(self, error: Exception, http: Exchange) -> str:
        cause = innermost(error)
        status = cause.response.status_code if isinstance(cause, httpx2.HTTPStatusError) else 0
        status = status or http.status
        self.may_be_legacy = self._server.transport == "http" and status in (400, 404, 405)
        if isinstance(cause.__cause__, httpx2.RequestError):
            cause = cause.__cause__
        if isinstance(cause, BotyardError | OAuthFlowError):
            return describe(cause)
        if isinstance(cause, _UNREACHABLE):
            return f"cannot reach {httpx2.URL(self._server.url).netloc.decode()}: {describe(cause)}"
        if status == 401:
            if isinstance(self._auth, LoginAuth):
                return f"HTTP 401: {self._auth.advice}"
            if self._auth is None:
                return "HTTP 401: check its headers in mcp.json"
        if status == 403 and (scope := http.missing_scope) is not None:
            if isinstance(self._auth, LoginAuth):
                return f"HTTP 403: {self._auth.advice_on_scope(scope)}"
            return f"HTTP 403: its token lacks a scope that this needs: {scope or 'not named'}"
        if isinstance(cause, httpx2.HTTPStatusError):  # its text would reveal a key in the URL
            return f"HTTP {status}"
        return f"HTTP {status}: {describe_error(cause)}" if status >= 400 else describe_error(cause)

    @asynccontextmanager
    async def open(self, legacy: bool) -> AsyncIterator[tuple[Any, Any]]:
        url = self._server.url
        if legacy:
            async with sse_client(
                url, httpx_client_factory=self._client, max_sse_event_size=LARGEST_MESSAGE
            ) as streams:
                yield streams
            return
        async with (
            self._client() as client,
            streamable_http_client(
                url,
                http_client=client,
                max_sse_event_size=LARGEST_MESSAGE,
                keep_open_on_network_error=True,  # or one failed request would end all the others
            ) as streams,
        ):
            yield streams

    def _client(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(self._server.headers),
            auth=self._auth,
            timeout=httpx2.Timeout(None, connect=10),
            transport=Transport(),
            event_hooks={"request": [_on_request], "response": [_on_response]},
        )


def has_credentials(server: Server) -> bool:
    """Says whether mcp.json holds credentials for the server, in which case no login is used."""
    return "authorization" in map(str.lower, server.headers) or bool(urlsplit(server.url).username)


async def _on_request(request: httpx2.Request) -> None:
    if request.method == "POST" and (seen := _exchange.get(None)):
        seen.status = 0  # the 401 before a renewal says nothing about the second try
    if request.method == "DELETE":  # ending the MCP session must not hold up a shutdown
        request.extensions["timeout"] = httpx2.Timeout(2).as_dict()


async def _on_response(response: httpx2.Response) -> None:
    if response.request.method == "POST" and (seen := _exchange.get(None)):
        seen.status, seen.missing_scope = response.status_code, missing_scope(response)


def describe_error(error: BaseException) -> str:
    match innermost(error):
        case TimeoutError():
            return "it does not answer"
        case ValidationError() as invalid:
            first = invalid.errors()[0]
            place = ".".join(map(str, first["loc"]))
            return f"its answer is not valid MCP ({place}: {first['msg']})"
    return describe(error)
