"""What every wire format shares: one streamed request, and its failures.

Requests are written as bytes and events are read as plain JSON, because the SDKs' typed layers
take most of the CPU of a call and lose fields that they do not know.
"""

import asyncio
import importlib
import json
import logging
import re
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from botyard.bodies import ANSWER_BYTES, AnswerTooLarge, body_of
from botyard.bots.model_settings import ModelSettings
from botyard.errors import describe
from botyard.facts import Opaque, Usage
from botyard.messages import derive_id
from botyard.models.failures import Failure
from botyard.models.history import FRESH_START, Json, adapt
from botyard.models.images import blames_an_image, images_in, suspects
from botyard.models.prices import Pricing, on_loopback
from botyard.models.profiles import SHORT_REPLY, Quirks, profile_of
from botyard.models.protocol import Image, ModelError, Reply, Request, ToolSpec
from botyard.models.reader import Reader
from botyard.models.reasoning import Words
from botyard.models.schemas import simplified, with_plain_root
from botyard.models.turns import with_prompts

if TYPE_CHECKING:
    from botyard.models.endpoint import Endpoint

log = logging.getLogger(__name__)

_FOR_ONE_REQUEST = frozenset({"no_opaque", "short_reply"})
_EFFORT = r"effort|thinking\.type|adaptive|not support thinking|reasoning is mandatory"
_SHARED_QUIRK_PATTERNS = {
    "always_reasons": _EFFORT,
    "no_effort": _EFFORT,
    "no_opaque": r"signature|encrypted.content|thinking|reasoning",
    "simple_schemas": r"schema|\$ref|\$defs|function.declarations|function\.parameters",
}
_REFUSED_IMAGES = 16
"""How many images a model remembers not to send again."""
_LINGER_SECONDS = 3
"""How long to wait for the usage and the end of the stream once a reply is complete."""
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_CUT = "stopped before the end of its answer"
_AT_WORK_SECONDS = 5
"""A request that was lost after this long has probably reached the model."""
_TIMEOUTS = (408, 502, 504, 524)
"""The statuses with which a proxy gives up on a model that may still be at work."""


class RemoteModel(ABC):
    """A model behind an HTTP API.

    Servers that claim one format differ in what they accept. When a refusal names something that
    can be done another way, the request goes again at once with that quirk, and a quirk that
    worked is logged and kept.
    """

    sdk: ClassVar[str] = "openai"
    client_class: ClassVar[str] = "OpenAI"
    path: ClassVar[str]
    reader: ClassVar[type[Reader]]
    quirk_patterns: ClassVar[Mapping[str, str]] = {}
    """Maps each quirk to a pattern that matches the refusals it may avoid."""

    def __init__(self, settings: ModelSettings) -> None:
        self.name = settings.name
        self._settings = settings
        self._url = settings.base_url or ""
        self._key = settings.api_key.get_secret_value() if settings.api_key else ""
        self._host = urlsplit(self._url).netloc
        self._model_id = f"{settings.provider} {self._host} {settings.name}"
        self.account = derive_id(self._model_id, self._url, self._key)
        self._pricing = Pricing(settings)
        self._profile = profile_of(settings)
        self.max_tools = self._profile.max_tools
        self._quirks = self._profile.quirks
        self._vision = self._profile.vision if settings.vision is None else settings.vision
        self._refused_images: deque[Image] = deque(maxlen=_REFUSED_IMAGES)
        self._timeout = settings.timeout or (600 if on_loopback(self._url) else 180)
        self._tools: WeakKeyDictionary[ToolSpec, dict[tuple[bool, bool], bytes]]
        self._tools = WeakKeyDictionary()
        self._loading = asyncio.Lock()
        self._endpoint: Endpoint | None = None
        self._requests = 0
        self._has_answered = False
        self._closed = False

    @abstractmethod
    def _body(self, request: Request, quirks: Quirks) -> bytes: ...

    @abstractmethod
    def _tool(self, tool: ToolSpec, schema: Json) -> Json: ...

    @property
    def context_window(self) -> int:
        return self._pricing.context_window

    @property
    def max_tokens(self) -> int:
        usual = SHORT_REPLY if "short_replies" in self._quirks else self._profile.max_tokens
        return self._settings.max_tokens or max(1, min(usual, self.context_window // 4))

    @property
    def assured_tokens(self) -> int:
        return self._settings.max_tokens or min(SHORT_REPLY, self.max_tokens)

    def cost(self, usage: Usage) -> float | None:
        return self._pricing.cost(usage)

    async def prepare(self) -> None:
        if self._endpoint is None:
            async with self._loading:
                if self._endpoint is None:
                    self._endpoint = await asyncio.to_thread(self._load)

    async def close(self) -> None:
        self._closed = True
        if self._endpoint is not None and not self._requests:
            endpoint, self._endpoint = self._endpoint, None
            await endpoint.close()

    async def complete(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        self._requests += 1
        try:
            await self.prepare()
            return await self._negotiate(request, on_text)
        finally:
            self._requests -= 1
            if self._closed:
                await self.close()

    def _load(self) -> "Endpoint":
        from botyard.models.endpoint import Endpoint

        self._pricing.look_up()
        client_class = getattr(importlib.import_module(self.sdk), self.client_class)
        return Endpoint(client_class, self._url, self.path, self._key)

    async def _negotiate(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        images = images_in(request.messages)
        hidden = {image for image in images if not self._vision or image in self._refused_images}
        quirks = tried = self._quirks
        quirk, last_error, lessons = "", "", dict[str, str]()
        unseen, trials, image_failure = hidden, list[set[Image]](), None
        while True:
            body = self._encode(request, quirks, unseen)
            reader = self.reader(self._model_id, Words(on_text, hold=self._holds_text), quirks)
            began = time.monotonic()
            try:
                await self._stream(body, reader)
                reply = replace(reader.reply(), written=reader.written)
                break
            except ModelError as lost:
                lost.billable |= reader.begun or reader.finished
                lost.usage = reader.usage if reader.finished else None
                raise
            except Failure as failure:
                error = failure.error(self.name, self._key)
                # A provider bills nothing for its own error, unless the model had set to work.
                slow = time.monotonic() - began > _AT_WORK_SECONDS
                error.billable = bool(reader.written) or (slow and failure.status in _TIMEOUTS)
                if error.billable:
                    error.written = reader.written or None
                    raise error from None
                if failure.is_misrouted and self._has_answered:  # A proxy does this in a restart.
                    raise ModelError("transient", f"{self.name} is not at its address") from None
                if failure.message == last_error:
                    quirks -= {quirk}  # the last quirk made no difference
                last_error, body = failure.message, self._encode(request, quirks, unseen)
                changing = (
                    each
                    for each in self._remedies(failure, error, request)
                    if each not in tried and self._encode(request, quirks | {each}, unseen) != body
                )
                if quirk := next(changing, ""):
                    quirks, tried, lessons[quirk] = quirks | {quirk}, tried | {quirk}, str(error)
                    continue
                refused = error.kind == "rejected"
                found = suspects([i for i in images if i not in hidden], failure, refused=refused)
                if found and not image_failure:
                    trials, image_failure, lessons[""] = found, failure, str(error)
                if not (found and trials):
                    raise error from None
                unseen = hidden | trials.pop(0)
        self._has_answered = True
        for quirk in sorted(quirks & lessons.keys()):
            self._learn(quirk, lessons[quirk])
        if image_failure:
            left_out = unseen - hidden
            log.warning("%d of %d images left out. %s", len(left_out), len(images), lessons[""])
            if len(left_out) == 1 and blames_an_image(image_failure):
                self._refused_images.extend(left_out)
        if reader.words.unopened:
            self._learn("unopened_reasoning", "Its reasoning had only a closing tag.")
        if "no_opaque" in quirks:
            data = reply.opaque.data if reply.opaque else {}
            reply = replace(reply, opaque=Opaque(self._model_id, data | {FRESH_START: True}))
        trusted = self._profile.states_cost and not self._settings.price
        return reply if trusted else replace(reply, usd=None)

    @property
    def _holds_text(self) -> bool:
        """Says whether a reply's first words may be reasoning that no tag announces."""
        return "unopened_reasoning" in self._quirks

    def _encode(self, request: Request, quirks: Quirks, unseen: set[Image]) -> bytes:
        model_id = None if "no_opaque" in quirks else self._model_id
        messages = with_prompts(adapt(request.messages, model_id, unseen))
        short = quirks & {"short_reply", "short_replies"}
        cap = min(request.max_tokens, SHORT_REPLY) if short else request.max_tokens
        return self._body(replace(request, messages=messages, max_tokens=cap), quirks)

    def _remedies(self, failure: Failure, error: ModelError, request: Request) -> Iterator[str]:
        """Yields the quirks that the words of a refusal point to."""
        if error.cause == "unexplained":  # A chat template's complaint may come as a 500.
            patterns = {**self.quirk_patterns, **_SHARED_QUIRK_PATTERNS}
            yield from (
                quirk for quirk, words in patterns.items() if re.search(words, failure.text)
            )
        if self._settings.max_tokens:
            return
        about_cap = rf"max.{{0,12}}tokens|\b{request.max_tokens}\b"
        if failure.excess:
            if failure.excess <= request.max_tokens - SHORT_REPLY:
                yield "short_replies"
        elif not error.rate_limited and re.search(about_cap, failure.text):
            # A full context or a low balance says nothing about later requests.
            yield "short_replies" if error.kind == "rejected" else "short_reply"

    def _learn(self, quirk: str, why: str) -> None:
        if quirk in _FOR_ONE_REQUEST:
            log.info('%s needed "%s" for one request. %s', self.name, quirk, why)
        elif quirk not in self._quirks:
            log.warning('%s gets "%s" until the worker stops. %s', self.name, quirk, why)
            self._quirks |= {quirk}

    async def _stream(self, body: bytes, reader: Reader) -> None:
        import aiohttp
        import httpx2

        from botyard.models.endpoint import events, root_cause

        assert self._endpoint
        clock = asyncio.get_running_loop().time
        began, billable = clock(), True

        def alive() -> None:
            due = clock() + self._timeout
            # A timer is costly, so it is not moved for every piece.
            if not (reader.finished or deadline.expired()) and due - (deadline.when() or 0) > 0.05:
                deadline.reschedule(due)

        try:
            async with asyncio.timeout(self._timeout) as deadline:
                async with await self._endpoint.post(body) as response:
                    if "text/event-stream" not in response.headers.get("content-type", ""):
                        reader.read_whole(await body_of(response))
                        return
                    async for event in events(response, alive):
                        was_finished = reader.finished
                        if event.event != "ping":
                            reader.read(event.data)
                        if reader.written > ANSWER_BYTES:
                            raise AnswerTooLarge
                        if reader.finished and not (was_finished or deadline.expired()):
                            deadline.reschedule(clock() + _LINGER_SECONDS)
            trouble = _CUT
        except (AnswerTooLarge, httpx2.SSEError):  # The second is for one event that is too large.
            raise ModelError("unusable", f"{self.name} failed: {AnswerTooLarge()}") from None
        except (aiohttp.ClientError, OSError) as error:
            if deadline.expired():
                trouble = f"sent nothing for {self._timeout:g} s"
            else:
                unconnected = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
                billable = not isinstance(error, unconnected) and clock() - began > _AT_WORK_SECONDS
                unreached = f"could not be reached at {self._host}: {describe(root_cause(error))}"
                trouble = _CUT if reader.begun else unreached
        if not reader.finished:
            cut = ModelError("transient", f"{self.name} {trouble}")
            cut.billable, cut.written = billable, reader.written if trouble == _CUT else None
            raise cut

    def _tool_json(self, tool: ToolSpec, quirks: Quirks, *, deferred: bool = False) -> bytes:
        forms = self._tools.setdefault(tool, {})
        simple = "simple_schemas" in quirks
        if (simple, deferred) not in forms:
            form = self._tool(tool, (simplified if simple else with_plain_root)(tool.schema))
            forms[simple, deferred] = _json(form | {"defer_loading": True} if deferred else form)
        return forms[simple, deferred]


def with_tools(body: Json, tools: list[bytes]) -> bytes:
    """Returns `body` as JSON, together with tools that are already encoded."""
    return b'%b,"tools":[%b]}' % (_json(body)[:-1], b",".join(tools)) if tools else _json(body)


def _json(value: Json) -> bytes:
    return _to_json(value).encode(errors="replace")
