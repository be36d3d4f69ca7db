"""OpenAI's chat completions, as that company and many others serve them."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, assert_never

from botyard.bots.model_settings import ModelSettings
from botyard.events import Call, Opaque, Usage
from botyard.models.failures import Failure
from botyard.models.history import EMPTY, Json, data_url
from botyard.models.protocol import (
    AssistantMessage,
    Image,
    ModelError,
    ModelMessage,
    Reply,
    Request,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from botyard.models.remote import Quirks, Reader, RemoteModel, with_tools

_KNOWN_QUIRKS = {
    "gemini": {"signed_calls", "simple_schemas"},
    "deepseek": {"reasoned_calls"},
    "groq": {"max_completion_tokens"},
}
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


@dataclass(slots=True)
class _Draft:
    index: int | None
    id: str
    name: str = ""
    arguments: str = ""
    extra: Json | None = None


class _ThinkTags:
    """Leaves out the `<think>` block with which some servers begin a reply's text."""

    def __init__(self) -> None:
        self._held = ""
        self._past = False

    def visible(self, piece: str) -> str:
        if self._past:
            return piece
        self._held += piece
        start = self._held.lstrip()
        if "<think>".startswith(start):
            return ""
        text = start.partition("</think>")[2].lstrip() if start[:7] == "<think>" else self._held
        self._past = bool(text)
        return text

    def rest(self) -> str:
        """What was held back because it might have become the tag."""
        return "" if self._past or "<think>" in self._held else self._held.strip()


class _ChatReader(Reader):
    def __init__(self, maker: str, on_text: Callable[[str], None]) -> None:
        super().__init__(maker, on_text)
        self._text: list[str] = []
        self._tags = _ThinkTags()
        self._calls: list[_Draft] = []
        self._fields: Json = {}
        self._usage: Json | None = None
        self._ending = ""

    def _feed(self, event: Json) -> None:
        if event.get("error"):
            raise Failure(200, event)
        self._usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or self._usage
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            if piece := _text_of(delta.get("content") or delta.get("refusal")):
                self._say(self._tags.visible(piece))
            for call in delta.get("tool_calls") or ():
                self._add_to_call(call)
            for name in ("reasoning_content", "reasoning"):
                if isinstance(delta.get(name), str):
                    self._fields[name] = self._fields.get(name, "") + delta[name]
            for detail in delta.get("reasoning_details") or ():
                self._add_detail(detail)
            if delta.get("extra_content"):
                self._fields["extra_content"] = delta["extra_content"]
            if ending := choice.get("finish_reason"):
                if ending in ("error", "insufficient_system_resource"):
                    raise Failure(200, choice.get("error") or f"it ended with {ending}")
                self._ending, self.finished = ending, True

    def _as_events(self, body: Json) -> Iterator[Json]:
        choice = body["choices"][0]
        message, ending = choice["message"], choice.get("finish_reason") or "stop"
        calls = [call | {"index": n} for n, call in enumerate(message.get("tool_calls") or ())]
        delta = message | {"tool_calls": calls}
        yield body | {"choices": [choice | {"delta": delta, "finish_reason": ending}]}

    def _say(self, text: str) -> None:
        if text:
            self._text.append(text)
            self._on_text(text)

    def _add_to_call(self, delta: Json) -> None:
        """Servers leave out the index or the id, or give every call the same one."""
        function = delta.get("function") or {}
        index, wire_id, name = delta.get("index"), delta.get("id") or "", function.get("name")
        fitting = (
            call
            for call in reversed(self._calls)
            if index in (None, call.index) and (not wire_id or call.id in ("", wire_id))
        )
        call = next(fitting, None)
        if call is None or (name and call.name and _starts_another(call, function)):
            call = _Draft(index, wire_id)
            self._calls.append(call)
        arguments = function.get("arguments") or ""
        call.id = call.id or wire_id
        call.name = call.name or name or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.extra = delta.get("extra_content") or call.extra

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams the text of one block in pieces, and its signature last."""
        details = self._fields.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(
            detail.get("type", "")
        )
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if field and same and not last.get("signature"):
            joined = (last.get(field) or "") + (detail.get(field) or "")
            last |= {key: value for key, value in detail.items() if value} | {field: joined}
        else:
            details.append(detail)

    def reply(self) -> Reply:
        self._say(self._tags.rest())
        if self._ending == "content_filter" and not self._text:
            raise ModelError("rejected", "The provider's content filter withheld the answer.")
        drafts = [call for call in self._calls if call.name or call.arguments]
        data: Json = {"fields": self._fields} if self._fields else {}
        if any(call.extra for call in drafts):
            data["calls"] = [call.extra for call in drafts]
        return Reply(
            "".join(self._text),
            tuple(Call("", call.name, call.arguments, call.id) for call in drafts),
            _usage(self._usage) if self._usage else None,
            Opaque(self._maker, data) if data else None,
            truncated=self._ending == "length",
        )


def _starts_another(call: _Draft, function: Json) -> bool:
    """Some servers repeat the name in every piece of one call."""
    if function["name"] != call.name:
        return True
    try:
        json.loads(call.arguments)
    except ValueError:
        return False
    return bool(function.get("arguments"))


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _usage(used: Json) -> Usage:
    prompt, output = used.get("prompt_tokens") or 0, used.get("completion_tokens") or 0
    details = used.get("prompt_tokens_details") or {}
    return Usage(
        prompt,
        # Gemini and xAI count reasoning, which is paid for, in the total alone.
        max(output, (used.get("total_tokens") or 0) - prompt),
        details.get("cached_tokens") or used.get("prompt_cache_hit_tokens") or 0,
        details.get("cache_write_tokens") or 0,
    )


class ChatModel(RemoteModel):
    path = "/chat/completions"
    reader = _ChatReader
    mends = {
        "max_completion_tokens": r"max_completion_tokens",
        "no_usage_option": r"stream_options|include_usage",
        "tools_without_reasoning": r"reasoning_effort",
        "signed_calls": r"thought.signature",
        "reasoned_calls": r"reasoning_content",
    }

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self._quirks = frozenset(_KNOWN_QUIRKS.get(settings.provider, ()))
        if settings.vision is None:
            self._sees = settings.provider not in ("deepseek", "local")
        if settings.provider == "xai":
            self.max_tools = 200

    def _tool(self, tool: ToolSpec, schema: Json) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": schema}
        return {"type": "function", "function": function}

    def _body(self, request: Request, quirks: Quirks) -> bytes:
        system = [{"role": "system", "content": request.system}] if request.system else []
        limit = "max_completion_tokens" if "max_completion_tokens" in quirks else "max_tokens"
        body: Json = {
            "model": self.name,
            "messages": [*system, *_messages(request.messages, quirks)],
            limit: request.max_tokens,
            "stream": True,
        }
        if "no_usage_option" not in quirks:
            body["stream_options"] = {"include_usage": True}
        effort = self._settings.reasoning
        if request.tools and "tools_without_reasoning" in quirks:
            effort = "none"
        if self._settings.provider == "openrouter":
            if effort:
                body["reasoning"] = {"effort": effort}
            if "anthropic/" in self.name:
                body["cache_control"] = {"type": "ephemeral"}
        elif effort:
            body["reasoning_effort"] = effort
        return with_tools(body, [self._tool_json(tool, quirks) for tool in request.tools])


def _messages(messages: Sequence[ModelMessage], quirks: Quirks) -> Iterator[Json]:
    images: list[Image] = []  # a tool message holds text only, so they follow a step's last one
    for message in messages:
        if images and not isinstance(message, ToolMessage):
            yield _user("Images from the tool results above:", images)
            images = []
        match message:
            case UserMessage():
                yield _user(message.text, message.images)
            case AssistantMessage():
                if message.text or message.calls:
                    yield _assistant(message, quirks)
            case ToolMessage():
                text = message.text or EMPTY
                yield {"role": "tool", "tool_call_id": message.wire_id, "content": text}
                images += message.images
            case _:
                assert_never(message)
    if images:
        yield _user("Images from the tool results above:", images)


def _user(text: str, images: Sequence[Image]) -> Json:
    if not images:
        return {"role": "user", "content": text or EMPTY}
    parts = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if text else parts}


def _assistant(message: AssistantMessage, quirks: Quirks) -> Json:
    data = message.opaque.data if message.opaque else {}
    wire = {"role": "assistant", "content": message.text or None, **data.get("fields", {})}
    if not message.calls:
        return wire
    calls: list[Json] = [
        {
            "id": call.wire_id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for call in message.calls
    ]
    for call, extra in zip(calls, data.get("calls", ()), strict=False):
        if extra:
            call["extra_content"] = extra
    # These providers want reasoning on every call, also one that another model made.
    if "signed_calls" in quirks:
        calls[0].setdefault("extra_content", _UNSIGNED)
    if "reasoned_calls" in quirks:
        wire.setdefault("reasoning_content", "")
    return wire | {"tool_calls": calls}
