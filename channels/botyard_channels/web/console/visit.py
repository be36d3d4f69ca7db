"""One request of an operator who has logged in."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.chat import Chat, Person
from botyard.store.sessions import Session
from botyard.store.store import Store
from botyard_channels.web.console.render import render

OPERATOR = Person("web:operator", "Operator")
_FLASH = "botyard_flash"


def operator_chat(bot: str) -> Chat:
    return Chat(bot, "web", OPERATOR.user)


def form_token(login: str) -> str:
    """What every form must send back. Only a page of this login can know it."""
    return hashlib.sha256(f"form:{login}".encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Visit:
    project: Project
    store: Store
    request: Request
    login: str
    form: Mapping[str, str]

    def bot(self, name: str) -> Bot:
        if name not in self.project.bots:
            raise HTTPException(404, self.project.problems.get(name, "There is no such bot."))
        return self.project.bots[name]

    async def session(self, session: str) -> Session:
        if found := await self.store.sessions.get(session):
            return found
        raise HTTPException(404, "There is no such session. It may have been erased.")

    def count(self, parameter: str, default: int = 0) -> int:
        """A whole number from the query."""
        text = self.request.query_params.get(parameter, str(default))
        if not (text.isdecimal() and len(text) < 10):
            raise HTTPException(400, f'"{parameter}" in the address must be a number.')
        return int(text)

    def fragment(self, template: str, **context: Any) -> str:
        return render(template, token=form_token(self.login), **context)

    async def page(self, template: str, **context: Any) -> Response:
        flash = unquote(self.request.cookies.get(_FLASH, ""))
        pending = {approval.id: approval for approval in await self.store.approvals.pending()}
        response = HTMLResponse(self.fragment(template, flash=flash, pending=pending, **context))
        if flash:
            response.delete_cookie(_FLASH)
        return response

    def redirect(self, path: str, flash: str = "") -> Response:
        """Sends the browser on, to a page that shows `flash` once."""
        response = RedirectResponse(path, 303)
        if flash:
            response.set_cookie(_FLASH, quote(flash[:300], safe=""), 30, httponly=True)
        return response
