"""The console's routes, behind one check of the host, the login and the request's origin."""

from collections.abc import Awaitable, Callable
from hmac import compare_digest
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from botyard.bots.project import Project
from botyard.store.keys import LOGIN_SECONDS, Logins
from botyard.store.store import Store
from botyard_channels.web.access import BODY_BYTES, cross_site, known_host, require_store
from botyard_channels.web.console import chat, history, operations, overview, usage
from botyard_channels.web.console.render import render
from botyard_channels.web.console.visit import Visit, form_token

Endpoint = Callable[[Request], Awaitable[Response]]
Page = Callable[..., Awaitable[Response]]
"""Gets a `Visit`, and the path's parameters by name."""

_COOKIE = "botyard_login"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


async def _log_out(visit: Visit) -> Response:
    await Logins(visit.store.connection).log_out(visit.login)
    return visit.redirect("/")


PAGES: tuple[tuple[str, str, Page], ...] = (
    ("GET", "/", overview.show),
    ("GET", "/chat", chat.choose),
    ("GET", "/chat/{bot}", chat.show),
    ("POST", "/chat/{bot}", chat.send),
    ("GET", "/chat/{bot}/events", chat.follow),
    ("GET", "/chat/{bot}/files/{session}/{file}", chat.download),
    ("GET", "/sessions", history.sessions),
    ("GET", "/sessions/{session}", history.session),
    ("POST", "/sessions/{session}/cancel", history.cancel),
    ("GET", "/runs/{run}", history.run),
    ("GET", "/approvals", operations.approvals),
    ("POST", "/approvals/{approval}", operations.decide),
    ("GET", "/cron", operations.cron),
    ("GET", "/undelivered", operations.undelivered),
    ("POST", "/undelivered/{message}", operations.settle),
    ("GET", "/usage", usage.show),
    ("POST", "/logout", _log_out),
)


class Console:
    def __init__(self, project: Project, store: Store) -> None:
        self._project, self._store, self._logins = project, store, Logins(store.connection)

    def routes(self) -> list[BaseRoute]:
        pages = [
            Route(path, self._guarded(self._visit(page)), methods=[verb], max_body_size=BODY_BYTES)
            for verb, path, page in PAGES
        ]
        static = StaticFiles(directory=Path(__file__).with_name("static"))
        return [*pages, Route("/login", self._guarded(self._log_in)), Mount("/static", static)]

    def _guarded(self, endpoint: Endpoint) -> Endpoint:
        async def guarded(request: Request) -> Response:
            try:
                if not known_host(request, self._project.env):
                    mend = "To serve it under this name, set BOTYARD_URL to its address."
                    raise HTTPException(421, f"The console does not know this host name. {mend}")
                require_store(self._store)
                response = await endpoint(request)
            except HTTPException as error:
                page = render("refusal.html", status=error.status_code, problem=error.detail)
                response = HTMLResponse(page, error.status_code, error.headers)
            response.headers.update(_HEADERS)
            return response

        return guarded

    def _visit(self, page: Page) -> Endpoint:
        async def visit(request: Request) -> Response:
            login, form = await self._login_of(request), {}
            if request.method == "POST":
                async with request.form(max_files=0, max_part_size=BODY_BYTES) as sent:
                    form = {name: str(value) for name, value in sent.items()}
                ours = compare_digest(form.get("token", "").encode(), form_token(login).encode())
                if cross_site(request) or not ours:
                    raise HTTPException(403, "That form is not from this login. Reload the page.")
            visit = Visit(self._project, self._store, request, login, form)
            return await page(visit, **request.path_params)

        return visit

    async def _login_of(self, request: Request) -> str:
        for name, login in request.cookies.items():
            if name.startswith(_COOKIE) and await self._logins.valid(login):
                return login
        raise HTTPException(401, "The console needs a login.")

    async def _log_in(self, request: Request) -> Response:
        login = await self._logins.log_in(request.query_params.get("code", ""))
        if login is None:
            raise HTTPException(401, "That link is wrong, or more than 30 minutes old.")
        response = RedirectResponse("/", 303)
        # Browsers share cookies between ports, so each port names its own: two projects on one
        # machine then keep out of each other's way.
        name = f"{_COOKIE}_{request.url.port or ''}".rstrip("_")
        public = self._project.env.get("BOTYARD_URL", "")
        secure = request.url.scheme == "https" or public.startswith(f"https://{request.url.netloc}")
        response.set_cookie(name, login, LOGIN_SECONDS, httponly=True, secure=secure)
        return response
