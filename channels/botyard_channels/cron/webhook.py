"""POST /hooks/<bot>/webhook/<name>: starts a job, or adds context to a chat."""

import hmac
import secrets

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from botyard.chat import Person, derive_id
from botyard.gateway.channel import Host
from botyard.inputs import Message
from botyard_channels.cron.job import framed
from botyard_channels.cron.scheduler import Scheduler
from botyard_channels.cron.settings import HookSettings, hooks_of

_REFUSALS = {
    "paused": (409, "the job is paused"),
    "full": (429, "too many earlier requests are still waiting; try again later"),
    "flood": (429, "too many requests this minute; try again later"),
}


async def serve(host: Host, request: Request, name: str) -> Response:
    """Answers 2xx only once the request is stored. A refused one does not use up its key."""
    bot, headers = host.bot, request.headers
    hook = next((hook for hook in hooks_of(bot) if hook.name == name), None)
    if hook is None:
        return _error(404, "there is no such webhook")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > hook.max_bytes:
            return _error(413, f"the body may hold at most {hook.max_bytes} bytes")
    if not _authentic(hook, request, bytes(body)):
        return _error(401, "send `Authorization: Bearer <secret>` or `X-Hub-Signature-256`")

    key = headers.get("idempotency-key") or headers.get("x-github-delivery") or secrets.token_hex()
    source, payload = f'webhook "{name}"', bot.secrets.scrub(body.decode(errors="replace"))
    outcome: str
    if hook.chat:
        message = Message(
            derive_id(bot.name, source, key),
            Person(f"webhook:{name}", source),
            framed(source, payload),
            mode="inject",
            untrusted=f"the payload of {source}",
        )
        limits = bot.settings.limits
        intake = await host.store.inbox.accept(bot.chat(hook.chat), message, limits=limits)
        outcome, found = intake.outcome, {"session": intake.session}
    else:
        scheduler = Scheduler(host.store)
        outcome, run = await scheduler.trigger(bot, hook.job or "", source, key, payload)
        found = {"run": run}
    if outcome in _REFUSALS:
        return _error(*_REFUSALS[outcome])
    return JSONResponse({"status": outcome, **found}, 202 if outcome == "accepted" else 200)


def _authentic(hook: HookSettings, request: Request, body: bytes) -> bool:
    secret = hook.secret.get_secret_value().encode()
    if signature := request.headers.get("x-hub-signature-256"):
        expected = f"sha256={hmac.digest(secret, body, 'sha256').hex()}"
        return hmac.compare_digest(signature.encode(), expected.encode())
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(token.encode("latin-1"), secret)


def _error(status: int, text: str) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "30"}}.get(status)
    return JSONResponse({"error": text}, status, headers)
