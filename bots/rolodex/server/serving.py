"""The book as an MCP server. Over HTTP, the key decides which tools there are."""

import hmac
import json
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from functools import wraps
from socket import socket
from typing import Any

import uvicorn
from book import Book, Problem
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send


def mcp_server(book: Book, *, writes: bool) -> MCPServer:
    reading: list[Callable[..., object]] = [
        book.find_people,
        book.brief,
        book.search_notes,
        book.overdue,
        book.to_review,
    ]
    writing: list[Callable[..., object]] = [
        book.add_person,
        book.update_person,
        book.forget_person,
        book.add_note,
        book.add_promise,
        book.close_promise,
        book.propose_fact,
        book.confirm_fact,
        book.drop_fact,
        book.draft_opener,
    ]
    server = MCPServer("rolodex", log_level="WARNING")
    for method in [*reading, *writing] if writes else reading:
        marks = ToolAnnotations(read_only_hint=method in reading, open_world_hint=False)
        server.add_tool(_as_tool(method), annotations=marks, structured_output=False)
    return server


def _as_tool(method: Callable[..., object]) -> Callable[..., str]:
    @wraps(method)
    def tool(**args: Any) -> str:
        try:
            return json.dumps(method(**args), ensure_ascii=False)
        except Problem as problem:
            raise ToolError(str(problem)) from None

    return tool


async def serve_http(servers: Mapping[str, MCPServer], listener: socket, host: str) -> None:
    """`servers` are by key. Nothing is kept between requests, so keys cannot share a session."""
    apps = {
        f"Bearer {key}".encode(): server.streamable_http_app(
            stateless_http=True, json_response=True, host=host
        )
        for key, server in servers.items()
    }

    async def by_key(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(b"authorization", b"")
        refusal = PlainTextResponse("A key is needed.", 401, {"WWW-Authenticate": "Bearer"})
        app = next((app for key, app in apps.items() if hmac.compare_digest(key, given)), refusal)
        await app(scope, receive, send)

    config = uvicorn.Config(
        by_key, lifespan="off", log_level="warning", timeout_graceful_shutdown=2
    )
    async with AsyncExitStack() as stack:
        for server in servers.values():
            await stack.enter_async_context(server.session_manager.run())
        await uvicorn.Server(config).serve([listener])
