"""An MCP tool's answer, as text for the model and files for the chat."""

import base64
import json
import mimetypes
import re
from pathlib import PurePosixPath
from typing import assert_never
from urllib.parse import unquote

from mcp import types

from botyard.tools.tool import File, Result


def to_result(tool: str, answer: types.CallToolResult) -> Result:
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
    has_text = any(isinstance(block, types.TextContent) and block.text for block in answer.content)
    if answer.structured_content is not None and not has_text:
        lines.append(json.dumps(answer.structured_content, ensure_ascii=False))
    text = "\n".join(filter(None, lines)) or "(no content)"
    return Result(text, error=bool(answer.is_error), files=tuple(files))
