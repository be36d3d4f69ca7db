"""What every wire format shares: the SDK's client, one streamed request, and its failures.

The SDKs carry requests as bytes and events are read as plain JSON, because their typed layers
take most of the CPU of a call and lose fields that they do not know.
"""

import asyncio
import importlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from botyard.bots.model_settings import ModelSettings
from botyard.errors import describe
from botyard.events import Opaque, Usage
from botyard.models.failures import Failure
from botyard.models.history import FRESH_START, Json, has_images, shown
from botyard.models.prices import Tariff, on_loopback
from botyard.models.protocol import ModelError, Reply, Request, ToolSpec
from botyard.models.schemas import simplified, with_plain_root

Quirks = frozenset[str]
"""The ways in which a request departs from the plain form of its wire format."""

_FOR_ONE_REQUEST = frozenset({"no_images", "no_opaque"})
_SHARED_MENDS = {
    "no_opaque": r"signature|encrypted.content|thinking|reasoning",
    "simple_schemas": r"schema|\$ref|\$defs|function.declarations|function\.parameters",
}
_CONNECT_SECONDS = 10
_LINGER_SECONDS = 3
"""How long a whole reply waits for its usage and the end of its stream."""
_LARGEST_EVENT = 32 << 20


class Reader(ABC):
    """Puts one reply together from its events."""

    def __init__(self, maker: str, on_text: Callable[[str], None]) -> None:
        self.begun = self.finished = False
        self._maker = maker
        self._on_text = on_text

    def read(self, data: str) -> None:
        """Raises `Failure` for an error event, and for one that is out of shape."""
        try:
            self._feed(json.loads(data))
            self.begun = True
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Failure(200, f"it sent an event that could not be read: {error!r}") from None

    def read_whole(self, content: bytes) -> None:
        """Some servers answer in one piece, though asked for a stream."""
        try:
            body = json.loads(content)
            if body.get("error"):
                raise Failure(200, body)
            for event in self._as_events(body):
                self._feed(event)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Failure(404, "what the server sent is not a model's answer") from None

    @abstractmethod
    def _feed(self, event: Json) -> None: ...

    @abstractmethod
    def _as_events(self, body: Json) -> Iterator[Json]:
        """The stream that would have given this whole answer."""

    @abstractmethod
    def reply(self) -> Reply: ...


class RemoteModel(ABC):
    """A model behind an HTTP API.

    Servers that claim one format differ in what they accept. When a refusal names something that
    can be done another way, the request goes again at once with that quirk, and a quirk that
    worked is kept.
    """

    sdk: ClassVar[str] = "openai"
    client_class: ClassVar[str] = "AsyncOpenAI"
    path: ClassVar[str]
    reader: ClassVar[type[Reader]]
    mends: ClassVar[Mapping[str, str]] = {}
    """For each quirk, a pattern for the refusals that call for it."""
    max_tools = 128

    def __init__(self, settings: ModelSettings) -> None:
        self.name = settings.name
        self._settings = settings
        self._url = settings.base_url or ""
        self._key = settings.api_key.get_secret_value() if settings.api_key else ""
        self._host = urlsplit(self._url).netloc
        self._maker = f"{settings.provider} {self._host} {settings.name}"
        self._tariff = Tariff(settings)
        self._quirks: Quirks = frozenset()
        self._sees = settings.vision is not False
        self._patience = settings.timeout or (600 if on_loopback(self._url) else 180)
        self._tools: WeakKeyDictionary[ToolSpec, dict[tuple[bool, bool], bytes]]
        self._tools = WeakKeyDictionary()
        self._loading = asyncio.Lock()
        self._client: Any = None
        self._requests = 0
        self._closed = False

    @abstractmethod
    def _body(self, request: Request, quirks: Quirks) -> bytes: ...

    @abstractmethod
    def _tool(self, tool: ToolSpec, schema: Json) -> Json: ...

    @property
    def context_window(self) -> int:
        return self._tariff.context_window

    @property
    def max_tokens(self) -> int:
        if "max_tokens" in self._settings.model_fields_set:
            return self._settings.max_tokens
        return max(1, min(self._settings.max_tokens, self.context_window // 4))

    def cost(self, usage: Usage) -> float | None:
        return self._tariff.cost(usage)

    async def prepare(self) -> None:
        if self._client is None:
            async with self._loading:
                if self._client is None:
                    self._client = await asyncio.to_thread(self._load)

    async def close(self) -> None:
        self._closed = True
        if self._client is not None and not self._requests:
            client, self._client = self._client, None
            await client.close()

    async def complete(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        self._requests += 1
        try:
            await self.prepare()
            return await self._negotiate(request, on_text)
        finally:
            self._requests -= 1
            if self._closed:
                await self.close()

    def _load(self) -> Any:
        import httpx2

        self._tariff.look_up()
        sdk, local = importlib.import_module(self.sdk), on_loopback(self._url)
        return getattr(sdk, self.client_class)(
            base_url=self._url,
            api_key=self._key or "none",  # given none, the SDK would send its own provider's
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=sdk.DefaultAioHttpClient(
                limits=httpx2.Limits(max_connections=0, keepalive_expiry=30),  # 0 is no limit
                trust_env=not local,
                verify=not (local and self._url.startswith("http:")),  # no TLS: load no roots
                follow_redirects=False,
            ),
        )

    async def _negotiate(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        quirks = self._quirks if self._sees else self._quirks | {"no_images"}
        tried, quirk, complaint = quirks, "", ""
        while True:
            maker = None if "no_opaque" in quirks else self._maker
            messages = shown(request.messages, maker, images="no_images" not in quirks)
            reader = self.reader(self._maker, on_text)
            try:
                await self._stream(self._body(replace(request, messages=messages), quirks), reader)
                reply = reader.reply()
            except Failure as failure:
                error = failure.error(self.name, self._key)
                error.mid_stream = reader.begun
                if failure.message == complaint:
                    quirks -= {quirk}  # it made no difference
                quirk, complaint = self._mend(failure, error, request, tried), failure.message
                if failure.in_stream or not quirk:
                    raise error from None
                quirks, tried = quirks | {quirk}, tried | {quirk}
                continue
            self._quirks |= quirks - _FOR_ONE_REQUEST
            if maker is None:
                data = reply.opaque.data if reply.opaque else {}
                reply = replace(reply, opaque=Opaque(self._maker, data | {FRESH_START: True}))
            return reply

    def _mend(self, failure: Failure, error: ModelError, request: Request, tried: Quirks) -> str:
        """The quirk that may get a refused request through, if there is one left."""
        refused = error.kind == "rejected"
        patterns = {**self.mends, **_SHARED_MENDS} if refused else {}
        if not any(getattr(message, "opaque", None) for message in request.messages):
            patterns.pop("no_opaque", None)
        # Refusals of an image have no common status or wording.
        if has_images(request.messages):
            patterns["no_images"] = "" if refused or failure.status == 413 else "image"
        fitting = (quirk for quirk, pattern in patterns.items() if re.search(pattern, failure.text))
        return next((quirk for quirk in fitting if quirk not in tried), "")

    async def _stream(self, body: bytes, reader: Reader) -> None:
        import aiohttp
        import httpx2

        sdk = importlib.import_module(self.sdk)
        clock = asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(self._patience) as deadline:
                async with aclosing(await self._post(body)) as response:
                    if "text/event-stream" not in response.headers.get("content-type", ""):
                        reader.read_whole(await response.aread())
                        return
                    async for event in httpx2.EventSource(response, _LARGEST_EVENT):
                        if event.event != "ping" and event.data.startswith("{"):
                            reader.read(event.data)
                            wait = _LINGER_SECONDS if reader.finished else self._patience
                            deadline.reschedule(clock() + wait)
            trouble = "stopped before the end of its answer"
        except sdk.APIStatusError as error:
            raise Failure(error.status_code, error.body, error.response.headers) from None
        except TimeoutError:
            trouble = f"sent nothing for {self._patience:g} s"
        except (sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError) as error:
            trouble = f"could not be reached at {self._host}: {describe(_root_cause(error))}"
        if not reader.finished:
            cut = ModelError("transient", f"{self.name} {trouble}")
            cut.mid_stream = reader.begun
            raise cut

    async def _post(self, body: bytes, *, again: bool = True) -> Any:
        import aiohttp
        import httpx2

        try:
            return await self._client.post(
                self.path, content=body, cast_to=httpx2.Response, stream=True
            )
        except Exception as error:
            # A server may close a kept connection just as it is reused; llama.cpp often does.
            dropped = (aiohttp.ServerDisconnectedError, ConnectionResetError, BrokenPipeError)
            if not (again and isinstance(_root_cause(error), dropped)):
                raise
        return await self._post(body, again=False)

    def _tool_json(self, tool: ToolSpec, quirks: Quirks, *, deferred: bool = False) -> bytes:
        forms = self._tools.setdefault(tool, {})
        simple = "simple_schemas" in quirks
        if (simple, deferred) not in forms:
            form = self._tool(tool, (simplified if simple else with_plain_root)(tool.schema))
            forms[simple, deferred] = _json(form | {"defer_loading": True} if deferred else form)
        return forms[simple, deferred]


def with_tools(body: Json, tools: list[bytes]) -> bytes:
    """`body` as JSON, with tools that are JSON already."""
    return b'%b,"tools":[%b]}' % (_json(body)[:-1], b",".join(tools)) if tools else _json(body)


def _json(value: Json) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__cause__) if error.__cause__ else error
