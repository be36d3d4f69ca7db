"""Converts an MCP tool's answer into text for the model and files for the chat."""

import base64
import json
import mimetypes
import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, assert_never
from urllib.parse import unquote

from mcp import types

from botyard.tools.mcp.bounds import has_too_many_values
from botyard.tools.tool import File, Result

_SHORT = 20
"""A text of up to this length may be equal to a field by chance."""
_MOST_COMPARISONS = 5_000_000


def wraps_its_value(output_schema: object) -> bool:
    """Tells whether a tool's structured content has the form `{"result": value}`.

    The Python SDK and FastMCP put that around each value that is not an object. It is not in the
    text that a model reads, so the model's script would not expect it.
    """
    fields = isinstance(output_schema, dict) and output_schema.get("properties")
    return isinstance(fields, dict) and list(fields) == ["result"]


def to_result(tool: str, answer: types.CallToolResult, *, wrapped: bool = False) -> Result:
    lines: list[str] = []
    files: list[File] = []

    def attach(data: str, media_type: str, name: str = "") -> None:
        name = name or f"{tool}-{len(files) + 1}{mimetypes.guess_extension(media_type) or ''}"
        name = re.sub(r"[^\w. -]", "_", name)[-100:]
        try:
            files.append(File(name, media_type, base64.b64decode(data)))
        except ValueError:
            lines.append(f"[{name} was left out: its data is not base64]")
        else:
            lines.append(f"[{name}: {media_type}, {len(files[-1].data)} bytes]")

    for block in answer.content:
        match block:
            case types.TextContent():
                lines.append(block.text)
            case types.ImageContent() | types.AudioContent():
                attach(block.data, block.mime_type)
            case types.ResourceLink():
                lines.append(f"[{block.name}]({block.uri}) {block.description or ''}".rstrip())
            case types.EmbeddedResource():
                resource = block.resource
                if isinstance(resource, types.TextResourceContents):
                    lines.append(f"{resource.uri}:\n{resource.text}")
                else:
                    name = PurePosixPath(unquote(resource.uri.partition("?")[0])).name
                    attach(resource.blob, resource.mime_type or "application/octet-stream", name)
            case _:
                assert_never(block)
    if (data := _not_yet_said(answer)) is not None:
        lines.append(json.dumps(data, ensure_ascii=False))
    text = "\n".join(filter(None, lines)) or "(no content)"
    whole = None if answer.is_error else answer.structured_content
    value = whole
    if wrapped and isinstance(whole, dict) and whole not in _values_said(answer.content):
        value = whole.get("result", whole)
    structured = "" if whole is None else json.dumps(value, ensure_ascii=False)
    return Result(text, error=bool(answer.is_error), files=tuple(files), data=structured)


def _not_yet_said(answer: types.CallToolResult) -> Any:
    """Returns what `structuredContent` holds beyond the content, or None if that is nothing.

    Servers repeat it as JSON text, wrap their text in it, or send a summary and keep the data here.
    """
    data = answer.structured_content
    if data is None or not answer.content:
        return data
    said = _values_said(answer.content)
    if data in said:
        return None
    if not isinstance(data, dict) or len(data) * len(said) > _MOST_COMPARISONS:
        return data
    objects = [value for value in said if isinstance(value, dict)]

    def repeated(key: str, value: Any) -> bool:
        if any(key in one and one[key] == value for one in objects):
            return True
        telling = len(value) > _SHORT if isinstance(value, str) else isinstance(value, dict | list)
        return (telling or len(data) == 1) and value in said

    return {key: value for key, value in data.items() if not repeated(key, value)} or None


def _values_said(content: list[types.ContentBlock]) -> list[Any]:
    """Returns each value that the content spells out: block by block, and as a list of blocks."""
    blocks = [block.model_dump(by_alias=True, exclude_none=True) for block in content]
    bodies = [block.get("resource", block) for block in blocks]
    texts = [body["text"] for body in bodies if body.get("text")]
    values = [_json_in(text) for text in texts]
    files = [body.get("data") or body.get("blob") for body in bodies if "text" not in body]
    return [blocks, *filter(None, files), *texts, *values, *([texts, values] if texts else [])]


def _json_in(text: str) -> Any:
    """Returns the JSON that a text is, or holds after a heading. Else it returns the text."""
    if has_too_many_values(text.encode(errors="replace")):
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if start := re.search(r"[\[{]", text):
        with suppress(ValueError, RecursionError):
            return json.JSONDecoder().raw_decode(text, start.start())[0]
    return text
