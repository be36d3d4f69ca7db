"""OpenAI's Responses API, used without state: every request carries its whole history."""

from collections.abc import Callable, Iterator, Sequence
from typing import assert_never

from botyard.events import Call, Opaque, Usage
from botyard.models.failures import Failure
from botyard.models.history import EMPTY, Json, data_url, in_order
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

_FEWEST_TOKENS = 16
"""The API refuses a lower limit."""


class _ResponsesReader(Reader):
    def __init__(self, maker: str, on_text: Callable[[str], None]) -> None:
        super().__init__(maker, on_text)
        self._text: list[str] = []
        self._items: list[Json] = []
        self._response: Json = {}

    def _feed(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._text.append(event["delta"])
                self._on_text(event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete":
                self._response, self.finished = event["response"], True
            case "response.failed":
                raise Failure(200, event["response"].get("error"))
            case "error" | None if event.get("error") or event.get("message"):
                raise Failure(200, event)

    def _as_events(self, body: Json) -> Iterator[Json]:
        yield from ({"type": "response.output_item.done", "item": item} for item in body["output"])
        yield {"type": "response.completed", "response": body}

    def reply(self) -> Reply:
        cut_by = (self._response.get("incomplete_details") or {}).get("reason")
        calls, texts = [], []
        layout: list[Json] = []
        for item in self._response.get("output") or self._items:
            if item["type"] == "function_call":
                calls.append(Call("", item["name"], item["arguments"], item["call_id"]))
                layout.append({"call": True})
            elif item["type"] == "message":
                parts = (part.get("text") or part.get("refusal") or "" for part in item["content"])
                texts.append("".join(parts))
                phase = {"phase": item["phase"]} if item.get("phase") else {}
                layout.append({"text": len(texts[-1]), "with": phase})
            elif item["type"] == "reasoning" and item.get("encrypted_content"):
                layout.append({"keep": {k: v for k, v in item.items() if k != "status"}})
        while layout and "keep" in layout[-1]:  # reasoning that led to nothing is refused
            layout.pop()
        text = "".join(texts) or "".join(self._text)
        if cut_by == "content_filter" and not text:
            raise ModelError("rejected", "The provider's content filter withheld the answer.")
        worth_keeping = any("keep" in slot or slot.get("with") for slot in layout)
        return Reply(
            text,
            tuple(calls),
            _usage(used) if (used := self._response.get("usage")) else None,
            Opaque(self._maker, {"layout": layout}) if worth_keeping else None,
            truncated=cut_by == "max_output_tokens",
        )


def _usage(used: Json) -> Usage:
    details = used.get("input_tokens_details") or {}
    return Usage(
        used.get("input_tokens") or 0,
        used.get("output_tokens") or 0,
        details.get("cached_tokens") or 0,
        details.get("cache_write_tokens") or 0,
    )


class ResponsesModel(RemoteModel):
    path = "/responses"
    reader = _ResponsesReader
    mends = {"does_not_reason": r"encrypted content is not supported"}

    def _tool(self, tool: ToolSpec, schema: Json) -> Json:
        return {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": schema,
            "strict": False,  # else every optional argument becomes a required one
        }

    def _body(self, request: Request, quirks: Quirks) -> bytes:
        body: Json = {
            "model": self.name,
            "input": list(_items(request.messages)),
            "max_output_tokens": max(request.max_tokens, _FEWEST_TOKENS),
            "store": False,
            "stream": True,
        }
        if request.system:
            body["instructions"] = request.system
        if "does_not_reason" not in quirks:
            body["include"] = ["reasoning.encrypted_content"]
        if self._settings.reasoning:
            body["reasoning"] = {"effort": self._settings.reasoning}
        return with_tools(body, [self._tool_json(tool, quirks) for tool in request.tools])


def _items(messages: Sequence[ModelMessage]) -> Iterator[Json]:
    for message in messages:
        match message:
            case UserMessage():
                yield {"role": "user", "content": _content(message)}
            case AssistantMessage():
                if message.text.strip() or message.calls:
                    yield from in_order(message, _text_item, _call_item)
            case ToolMessage():
                output = _content(message)
                yield {"type": "function_call_output", "call_id": message.wire_id, "output": output}
            case _:
                assert_never(message)


def _content(message: UserMessage | ToolMessage) -> str | list[Json]:
    if not message.images:
        return message.text or EMPTY
    text = [{"type": "input_text", "text": message.text}] if message.text else []
    return text + [{"type": "input_image", "image_url": data_url(i)} for i in message.images]


def _text_item(text: str) -> Json:
    return {"role": "assistant", "content": text}


def _call_item(call: Call) -> Json:
    return {
        "type": "function_call",
        "call_id": call.wire_id,
        "name": call.name,
        "arguments": call.arguments,
    }
