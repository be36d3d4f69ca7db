"""The API's routes, behind one check of the key."""

import asyncio
from functools import partial
from importlib import import_module

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from botyard.bots.project import Project
from botyard.store.store import Store
from botyard_channels.web.access import BODY_BYTES, from_this_machine, require_store
from botyard_channels.web.api import approvals, runs, sessions
from botyard_channels.web.api.caller import Caller, authenticate
from botyard_channels.web.api.openapi import Operation, document
from botyard_channels.web.api.shapes import problems

_SESSION = "/api/sessions/{session}"
OPERATIONS = (
    Operation("GET", "/api/bots", sessions.list_bots),
    Operation("GET", "/api/sessions", sessions.list_sessions),
    Operation("POST", "/api/sessions", sessions.create_session, 201, idempotent=True),
    Operation("GET", _SESSION, sessions.get_session),
    Operation("POST", f"{_SESSION}/messages", sessions.send_message, 202, idempotent=True),
    Operation("POST", f"{_SESSION}/cancel", sessions.cancel, 202, idempotent=True),
    Operation("GET", f"{_SESSION}/wait", sessions.wait_for_idle),
    Operation("GET", f"{_SESSION}/events", sessions.stream_events, media_type="text/event-stream"),
    Operation(
        "GET",
        _SESSION + "/files/{file}",
        sessions.download_file,
        media_type="application/octet-stream",
    ),
    Operation("GET", "/api/runs/{run}", runs.get_run),
    Operation("GET", "/api/runs/{run}/wait", runs.wait_for_run),
    Operation("GET", "/api/approvals", approvals.list_approvals),
    Operation("POST", "/api/approvals/{approval}", approvals.decide_approval),
)


class Api:
    """Serves /api, /mcp and /metrics. The key is checked before the path is looked up."""

    def __init__(self, project: Project, store: Store) -> None:
        self._project, self._store = project, store
        routes = [Route(op.path, partial(_serve, op), methods=[op.method]) for op in OPERATIONS]
        routes += [
            Route("/api/openapi.json", _openapi),
            Route("/mcp", _Mcp()),
            Route("/metrics", self._metrics),
        ]
        self._app = Starlette(routes=routes, exception_handlers={HTTPException: _refusal})

    def routes(self) -> list[Route]:
        paths = ("/api", "/api/{rest:path}", "/mcp", "/mcp/{rest:path}", "/metrics")
        return [Route(path, self, max_body_size=BODY_BYTES) for path in paths]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope = {**scope, "path_params": {}}
        request = Request(scope)
        try:
            if not (scope["path"] == "/metrics" and from_this_machine(request)):
                key = await authenticate(request, self._store)
                scope["caller"] = Caller(self._project, self._store, request, key)
        except HTTPException as error:
            await _refusal(request, error)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _metrics(self, _: Request) -> Response:
        from botyard_channels.web.metrics import exposition

        require_store(self._store)
        return await exposition(self._project, self._store)


class _Mcp:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The first import takes most of a second, for which the loop must not stand still.
        mcp = await asyncio.to_thread(import_module, "botyard_channels.web.api.mcp")
        await mcp.serve(scope["caller"], scope, receive, send)


async def _serve(operation: Operation, request: Request) -> Response:
    try:
        if operation.method == "GET":
            given = operation.takes.model_validate(dict(request.query_params))
        else:
            given = operation.takes.model_validate_json(await request.body() or b"{}")
    except ValidationError as error:
        raise HTTPException(422, problems(error)) from None
    answer = await operation.handler(request.scope["caller"], given, **request.path_params)
    if isinstance(answer, Response):
        return answer
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(answer.model_dump_json(), operation.status, headers, "application/json")


async def _openapi(_: Request) -> Response:
    return JSONResponse(document(OPERATIONS))


def _refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)
