"""python-telegram-bot's `Bot`, on aiohttp and speaking plain dicts."""

import warnings
from datetime import timedelta
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import telegram
from telegram.error import NetworkError, RetryAfter, TimedOut
from telegram.request import BaseRequest, RequestData
from telegram.warnings import PTBDeprecationWarning

from botyard.errors import describe
from botyard.redaction import Secrets
from botyard_channels.telegram.settings import TelegramSettings

Json = dict[str, Any]

CALL_SECONDS = 30
"""Generous, because a send that is given up on may have arrived, and is then seen twice."""
FILE_SECONDS = 120
BAD_TOKEN = "Telegram refuses the token; get a new one from @BotFather and set [telegram] token"


class Api(telegram.Bot):
    """Raises the errors of `telegram.error`, none of which holds the token."""

    __slots__ = ()

    def __init__(self, settings: TelegramSettings) -> None:
        # Every 429 warns that its wait will become a timedelta; `seconds_to_wait` takes both.
        warnings.filterwarnings("ignore", ".*`retry_after`", PTBDeprecationWarning)
        transport = _Transport(settings)
        super().__init__(
            settings.token.get_secret_value(),
            base_url=f"{settings.api_url}/bot",
            base_file_url=f"{settings.api_url}/file/bot",
            request=transport,
            get_updates_request=transport,
        )

    async def call(self, method: str, seconds: float = CALL_SECONDS, /, **params: Any) -> Any:
        """Calls a method without building the library's objects, which cost more than the call.

        This is `do_api_request` without its warning about methods that the library wraps.
        """
        return await self._post(method, params, read_timeout=seconds)

    async def download(self, file_id: str) -> bytes:
        file = await self.call("getFile", file_id=file_id)
        url = f"{self.base_file_url}/{quote(file['file_path'])}"
        return await self.request.retrieve(url, read_timeout=FILE_SECONDS)

    async def initialize(self) -> None:
        """Leaves out the library's login, whose error quotes the token."""

    async def shutdown(self) -> None:
        await self.request.shutdown()


def seconds_to_wait(error: RetryAfter) -> float:
    wait = error.retry_after
    return wait.total_seconds() if isinstance(wait, timedelta) else wait


class _Transport(BaseRequest):
    """Has no cap on connections, so that a slow chat delays no other."""

    def __init__(self, settings: TelegramSettings) -> None:
        self._secrets = Secrets([settings.token.get_secret_value()])
        self._server = urlsplit(settings.api_url)
        self._session: aiohttp.ClientSession | None = None
        self._closed = False

    @property
    def read_timeout(self) -> float:
        return CALL_SECONDS

    async def initialize(self) -> None:
        """The first request connects."""

    async def shutdown(self) -> None:
        self._closed = True
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        if self._closed:
            raise NetworkError("the connection to Telegram is closed")
        if self._session is None:
            # aiohttp's `trust_env` would look the proxy up anew, in a thread, for every request.
            host = self._server.hostname or ""
            direct = host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host)
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                proxy=None if direct else getproxies().get(self._server.scheme),
            )
        return self._session

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: Any = None,
        write_timeout: Any = None,
        connect_timeout: Any = None,
        pool_timeout: Any = None,
    ) -> tuple[int, bytes]:
        body = _body(request_data) if request_data else None
        timeout = aiohttp.ClientTimeout(total=read_timeout or CALL_SECONDS, sock_connect=10)
        try:
            async with self._open().request(method, url, data=body, timeout=timeout) as response:
                return response.status, await response.read()
        except TimeoutError:
            raise TimedOut("Telegram did not answer in time") from None
        except aiohttp.ClientError as error:
            raise NetworkError(self._secrets.scrub(describe(error))) from None


def _body(data: RequestData) -> aiohttp.FormData | aiohttp.BytesPayload:
    if not data.contains_files:
        encoded = data.url_encoded_parameters().encode()
        return aiohttp.BytesPayload(encoded, content_type="application/x-www-form-urlencoded")
    form = aiohttp.FormData(data.json_parameters, quote_fields=False)
    for field, (name, content, media_type) in data.multipart_data.items():
        form.add_field(field, content, filename=name, content_type=media_type)
    return form
