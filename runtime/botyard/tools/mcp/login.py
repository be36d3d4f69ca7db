"""The interactive half of OAuth. The SDK does discovery, registration, PKCE and the exchange."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, urljoin, urlsplit

import httpx2
from aiohttp import web
from mcp import Client
from mcp.client.auth import OAuthClientProvider, OAuthFlowError
from mcp.client.auth.utils import build_protected_resource_metadata_discovery_urls
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientInformationFull, OAuthClientMetadata
from pydantic import AnyUrl

from botyard.bots.bot import Server
from botyard.errors import BotyardError, describe
from botyard.tools.mcp.oauth import Login, Scratch
from botyard.tools.mcp.remote import Remote, exchange

WAIT_SECONDS = 600


class Redirect:
    """Where the browser is sent back to, with the code."""

    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}/callback"
        self._query: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    def take(self, address: str) -> bool:
        """Accepts the address that the browser ended at. False if it holds no answer."""
        query = dict(parse_qsl(address.strip().partition("?")[2].partition("#")[0]))
        answered = "code" in query or "error" in query
        if answered and not self._query.done():
            self._query.set_result(query)
        return answered

    async def code(self) -> AuthorizationCodeResult:
        if not (await asyncio.wait([self._query], timeout=WAIT_SECONDS))[0]:
            raise BotyardError(f"nobody logged in within {WAIT_SECONDS // 60} minutes")
        query = self._query.result()
        if "error" in query:
            raise BotyardError(f"it was refused ({query.get('error_description', query['error'])})")
        return AuthorizationCodeResult.model_validate(query)


@asynccontextmanager
async def listening(port: int) -> AsyncIterator[Redirect]:
    """Waits for the browser on a loopback port: any free one, for 0."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BotyardError(f"cannot listen on port {port}: {describe(error)}") from None
    redirect = Redirect(listener.getsockname()[1])

    async def handle(request: web.BaseRequest) -> web.Response:
        if not redirect.take(request.raw_path):
            return web.Response(status=404)
        return web.Response(text="You can close this page and go back to the terminal.")

    runner = web.ServerRunner(web.Server(handle, access_log=None))
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield redirect
    finally:
        await runner.cleanup()


class _Registered(Scratch):
    def __init__(self, client: OAuthClientInformationFull) -> None:
        self._client = client

    async def get_client_info(self) -> OAuthClientInformationFull:
        return self._client


async def log_in(
    server: Server,
    redirect: Redirect,
    visit: Callable[[str], Awaitable[None]],
    *,
    client_id: str = "",
    client_secret: str = "",
) -> Login | None:
    """Has a person `visit` the page of consent. None if the server asks for no login.

    Without a `client_id`, Botyard registers itself with the authorisation server.
    """
    metadata = OAuthClientMetadata(client_name="Botyard", redirect_uris=[AnyUrl(redirect.url)])
    storage = Scratch()
    if client_id:
        client = OAuthClientInformationFull(
            client_id=client_id,
            client_secret=client_secret or None,
            token_endpoint_auth_method="client_secret_post" if client_secret else "none",
        )
        storage = _Registered(client)

    async def visit_page(url: str) -> None:
        if urlsplit(url).scheme not in ("http", "https"):
            raise BotyardError("its page of consent is not a web address")
        await visit(url)

    provider = OAuthClientProvider(server.url, metadata, storage, visit_page, redirect.code)
    context = provider.context
    remote, legacy = Remote(server, provider), server.transport == "sse"
    problem = await _list_tools(remote, legacy)
    if problem and remote.may_be_older and not context.current_tokens:
        problem = await _list_tools(remote, legacy=True) and problem
    if not problem and not context.current_tokens:
        problem = await _volunteer(server, provider)
    if problem:
        raise BotyardError(f'cannot log in to "{server.name}": {problem}')
    if not context.current_tokens or not context.client_info:
        return None
    issuer = context.oauth_metadata
    names_resource = context.should_include_resource_param(context.protocol_version)
    return Login(
        tokens=context.current_tokens,
        client=context.client_info,
        token_url=str(issuer.token_endpoint) if issuer else urljoin(server.url, "/token"),
        resource=context.get_resource_url() if names_resource else None,
        issued_at=time.time(),
    )


async def _list_tools(remote: Remote, legacy: bool) -> str:
    """Makes the server ask for a login, and proves that login. Returns what went wrong."""
    with exchange() as http:
        try:
            mode = "legacy" if legacy else "auto"
            async with Client(remote.open(legacy), mode=mode, read_timeout_seconds=30) as client:
                await client.list_tools()
        except Exception as error:
            return remote.explain(error, http)
    return ""


async def _volunteer(server: Server, provider: OAuthClientProvider) -> str:
    """Logs in to a server that lists its tools to anyone, and wants a login only for a call."""

    async def challenge(response: httpx2.Response) -> None:
        if response.request.method == "HEAD":
            response.status_code = 401  # nothing else starts the SDK's flow

    try:
        async with httpx2.AsyncClient(timeout=30, event_hooks={"response": [challenge]}) as client:
            for url in build_protected_resource_metadata_discovery_urls(None, server.url):
                if "authorization_servers" in (await client.get(url)).text:
                    await client.head(url, auth=provider)
                    break
    except (httpx2.HTTPError, OAuthFlowError, BotyardError) as error:
        return describe(error)
    return ""
