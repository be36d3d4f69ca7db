"""Sends a stored login with each request, and renews it when it runs out."""

import asyncio
import logging
import re
import shlex
import time
from collections.abc import AsyncGenerator

import httpx2
from mcp.client.auth.oauth2 import OAuthContext
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken
from pydantic import BaseModel, ValidationError

from botyard.errors import describe
from botyard.store.oauth import RENEWAL_SECONDS, StoredLogin

log = logging.getLogger(__name__)

_EARLY_SECONDS = 60
_RETRY_SECONDS = 5


class Login(BaseModel):
    """All that is needed to use a login and to renew it."""

    tokens: OAuthToken
    client: OAuthClientInformationFull
    token_url: str
    resource: str | None
    issued_at: float

    @property
    def due(self) -> bool:
        life = self.tokens.expires_in
        return bool(life and time.time() > self.issued_at + max(life / 2, life - _EARLY_SECONDS))


class Scratch:
    """Token storage for the SDK that keeps nothing: only a finished login goes to the store."""

    async def get_tokens(self) -> None: ...
    async def set_tokens(self, tokens: OAuthToken) -> None: ...
    async def get_client_info(self) -> OAuthClientInformationFull | None: ...
    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None: ...


class LoginAuth(httpx2.Auth):
    """In place of the SDK's provider, which sends one request at a time and renews on its own.

    Two workers that present one rotating refresh token can get the whole login revoked.
    """

    def __init__(self, stored: StoredLogin, bot: str, server: str) -> None:
        self._stored, self._label = stored, f"{bot}: {server}"
        self._command = shlex.join(["botyard", "mcp", "login", server, "--bot", bot])
        self._renewal: asyncio.Task[None] | None = None
        self._trouble = ""
        self._retry_at = 0.0

    @property
    def advice(self) -> str:
        """What to do about a 401."""
        if self._trouble:
            return (
                f"its login was not renewed ({self._trouble}); if that lasts, run `{self._command}`"
            )
        return f"it needs a login: run `{self._command}`"

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        text = await self._stored.get()
        if text and Login.model_validate_json(text).due:
            text = await self._renewed(text)
        response = yield _signed(request, text)
        if response.status_code == 401 and text:
            renewed = await self._renewed(text)
            if renewed and renewed != text:
                yield _signed(request, renewed)

    async def settle(self) -> None:
        """Waits for a renewal under way, whose answer holds the only valid refresh token."""
        if self._renewal:
            await asyncio.wait([self._renewal], timeout=5)

    async def _renewed(self, text: str) -> str | None:
        if self._renewal is None and time.monotonic() >= self._retry_at:
            self._renewal = asyncio.create_task(self._renew(text))
        if self._renewal:
            await asyncio.shield(self._renewal)
        return await self._stored.get()

    async def _renew(self, text: str) -> None:
        login = Login.model_validate_json(text)
        try:
            if login.tokens.refresh_token:
                await self._stored.renew(text, lambda: _exchange(login))
            self._trouble = ""
        except (httpx2.HTTPError, TimeoutError) as error:
            self._trouble, self._retry_at = describe(error), time.monotonic() + _RETRY_SECONDS
            log.warning("%s: %s", self._label, self.advice)
        finally:
            self._renewal = None


def _signed(request: httpx2.Request, text: str | None) -> httpx2.Request:
    if text:
        token = Login.model_validate_json(text).tokens.access_token
        request.headers["Authorization"] = f"Bearer {token}"
    return request


async def _exchange(login: Login) -> str | None:
    """The login with fresh tokens, or None when the authorisation server has ended it."""
    old = login.tokens
    form = {
        "grant_type": "refresh_token",
        "refresh_token": old.refresh_token or "",
    }
    if login.resource:
        form["resource"] = login.resource
    metadata = OAuthClientMetadata(redirect_uris=None)
    context = OAuthContext("", metadata, Scratch(), None, None, client_info=login.client)
    form, headers = context.prepare_token_auth(form, {"Accept": "application/json"})
    form["client_id"] = login.client.client_id
    asked_at = time.time()
    async with asyncio.timeout(RENEWAL_SECONDS - 10), httpx2.AsyncClient(timeout=None) as client:
        response = await client.post(login.token_url, data=form, headers=headers)
        if "Authorization" in headers and "invalid_request" in response.text:
            del form["client_id"]  # some servers require it beside the header, others forbid it
            response = await client.post(login.token_url, data=form, headers=headers)
    if response.is_client_error and re.search("invalid_(grant|client)", response.text):
        return None
    try:
        new = OAuthToken.model_validate_json(response.content)
    except ValidationError:
        raise httpx2.HTTPError(f"no token came, but HTTP {response.status_code}") from None
    new.refresh_token = new.refresh_token or old.refresh_token
    return login.model_copy(update={"tokens": new, "issued_at": asked_at}).model_dump_json()
