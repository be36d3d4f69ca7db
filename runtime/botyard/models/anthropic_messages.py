"""Anthropic's Messages API, with a cached prefix that loading a tool leaves as it is."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import assert_never

from botyard.events import Call, Opaque, Usage
from botyard.models.failures import Failure
from botyard.models.history import EMPTY, Json, in_order
from botyard.models.protocol import (
    AssistantMessage,
    ModelError,
    ModelMessage,
    Reply,
    Request,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from botyard.models.remote import Quirks, Reader, RemoteModel, with_tools

_CACHED = {"type": "ephemeral"}
_DELTA_FIELDS = ("text", "thinking", "signature", "partial_json")


class _MessagesReader(Reader):
    def __init__(self, maker: str, on_text: Callable[[str], None]) -> None:
        super().__init__(maker, on_text)
        self._blocks: dict[int, Json] = {}
        self._usage: Json = {}
        self._ending = ""

    def _feed(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._usage = event["message"].get("usage") or {}
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                block, delta = self._blocks[event["index"]], event["delta"]
                for field in delta.keys() & _DELTA_FIELDS:
                    block[field] = (block.get(field) or "") + delta[field]
                if delta.get("text"):
                    self._on_text(delta["text"])
            case "message_delta":
                self._usage |= {k: n for k, n in (event.get("usage") or {}).items() if n}
                self._ending = event["delta"].get("stop_reason") or self._ending
                self.finished = bool(self._ending)
            case "error":
                raise Failure(200, event)

    def _as_events(self, body: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": body}
        for index, block in enumerate(body["content"]):
            yield {"type": "content_block_start", "index": index, "content_block": block}
        ending = body.get("stop_reason") or "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": ending}}

    def reply(self) -> Reply:
        if self._ending == "refusal":
            raise ModelError("rejected", "The model declined to answer.")
        if self._ending == "model_context_window_exceeded":
            raise ModelError("overflow", "The conversation left the model no room to answer.")
        calls, texts = [], []
        layout: list[Json] = []
        for block in self._blocks.values():
            if block["type"] == "text":
                texts.append(block["text"])
                layout.append({"text": len(block["text"])})
            elif block["type"] == "tool_use":
                arguments = block.get("partial_json") or json.dumps(block.get("input") or {})
                calls.append(Call("", block["name"], arguments, block["id"]))
                layout.append({"call": True})
            elif block["type"] == "redacted_thinking" or block.get("signature"):
                layout.append({"keep": block})
        thought = any("keep" in slot for slot in layout)
        return Reply(
            "".join(texts),
            tuple(calls),
            _usage(self._usage) if self._usage else None,
            Opaque(self._maker, {"layout": layout}) if thought else None,
            truncated=self._ending in ("max_tokens", "pause_turn"),
        )


def _usage(used: Json) -> Usage:
    read = used.get("cache_read_input_tokens") or 0
    written = used.get("cache_creation_input_tokens") or 0
    fresh = used.get("input_tokens") or 0
    return Usage(fresh + read + written, used.get("output_tokens") or 0, read, written)


class AnthropicModel(RemoteModel):
    sdk = "anthropic"
    client_class = "AsyncAnthropic"
    path = "/v1/messages"
    reader = _MessagesReader
    mends = {"no_deferral": r"defer_loading|tool.reference", "no_cache": r"cache_control"}
    max_tools = 512

    def _tool(self, tool: ToolSpec, schema: Json) -> Json:
        return {"name": tool.name, "description": tool.description, "input_schema": schema}

    def _body(self, request: Request, quirks: Quirks) -> bytes:
        references = {} if "no_deferral" in quirks else _references(request)
        deferred = {name for names in references.values() for name in names}
        # One mark after the tools and the system prompt, which sessions share; one at the end.
        cached = {} if "no_cache" in quirks else {"cache_control": _CACHED}
        body: Json = {
            "model": self.name,
            "messages": _messages(request.messages, references),
            "max_tokens": request.max_tokens,
            "stream": True,
            **cached,
        }
        if request.system.strip():
            body["system"] = [_text(request.system) | cached]
        if self._settings.reasoning == "none":
            body["thinking"] = {"type": "disabled"}
        elif self._settings.reasoning:
            body["thinking"] = {"type": "adaptive"}
            body["output_config"] = {"effort": self._settings.reasoning}
        tools = request.tools or _tools_called(request.messages)
        if tools and not request.tools:
            body["tool_choice"] = {"type": "none"}
        return with_tools(
            body, [self._tool_json(tool, quirks, deferred=tool.name in deferred) for tool in tools]
        )


def _references(request: Request) -> dict[str, list[str]]:
    """For each result that loaded tools, by its call's id, the ones that it may refer to."""
    waiting = {tool.name for tool in request.tools if tool.discovered}
    if len(waiting) == len(request.tools):  # at least one tool must not be deferred
        return {}
    references = {}
    for message in request.messages:
        if isinstance(message, AssistantMessage):
            # A tool that was called before it was loaded goes as a plain one: its result may be
            # a stranger's text, which must stay inside the result.
            waiting.difference_update(call.name for call in message.calls)
        elif isinstance(message, ToolMessage):
            names = [name for name in message.loaded if name in waiting]
            if names and not message.error:
                references[message.wire_id] = names
                waiting.difference_update(names)
    return references


def _tools_called(messages: Sequence[ModelMessage]) -> list[ToolSpec]:
    """A history with calls needs tools to be declared, even when none may be called."""
    replies = (message for message in messages if isinstance(message, AssistantMessage))
    names = dict.fromkeys(call.name for reply in replies for call in reply.calls)
    return [ToolSpec(name, "Not available now.", {}) for name in names]


def _messages(messages: Sequence[ModelMessage], references: Mapping[str, list[str]]) -> list[Json]:
    turns: list[Json] = []

    def turn(role: str) -> list[Json]:
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        blocks: list[Json] = turns[-1]["content"]
        return blocks

    for message in messages:
        match message:
            case UserMessage():
                turn("user").extend(_content(message))
            case AssistantMessage():
                if message.text.strip() or message.calls:
                    turn("assistant").extend(in_order(message, _text, _tool_use))
            case ToolMessage():
                blocks = turn("user")
                result, beside = _result(message, references.get(message.wire_id, []))
                blocks.insert(sum(block["type"] == "tool_result" for block in blocks), result)
                blocks.extend(beside)
            case _:
                assert_never(message)
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, {"role": "user", "content": [_text("[start of the conversation]")]})
    if turns[-1]["role"] != "user":
        turn("user").append(_text("[continue]"))
    return turns


def _result(message: ToolMessage, references: list[str]) -> tuple[Json, list[Json]]:
    """A result, and what must go beside it: one that holds references may hold nothing else."""
    result: Json = {"type": "tool_result", "tool_use_id": message.wire_id}
    if message.error:
        result["is_error"] = True
    if not references:
        return result | {"content": _content(message)}, []
    content = [{"type": "tool_reference", "tool_name": name} for name in references]
    label = _text(f"[The result of call {message.wire_id} continues.]")
    return result | {"content": content}, [label, *_content(message)]


def _content(message: UserMessage | ToolMessage) -> list[Json]:
    blocks = [_text(message.text)] if message.text.strip() else []
    for image in message.images:
        data = b64encode(image.data).decode()
        source = {"type": "base64", "media_type": image.media_type, "data": data}
        blocks.append({"type": "image", "source": source})
    return blocks or [_text(EMPTY)]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _tool_use(call: Call) -> Json:
    arguments = json.loads(call.arguments)
    return {"type": "tool_use", "id": call.wire_id, "name": call.name, "input": arguments}
