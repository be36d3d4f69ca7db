"""Gets one reply out of a chain of models: within budget, with retries, then fallbacks."""

import asyncio
import logging
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from botyard.agent.budget import reserve
from botyard.agent.scene import Scene
from botyard.events import Usage
from botyard.models.protocol import Model, ModelError, Reply, Request
from botyard.store.connection import Op
from botyard.store.ledger import Amount, Ledger
from botyard.tools.view import BYTES_PER_TOKEN

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 60
_RESTING_SECONDS = 30
_failed_at: WeakKeyDictionary[Model, float] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Size:
    """A request's tokens: as they likely are, and as many as to reserve."""

    likely: int
    at_most: int

    @staticmethod
    def of(size: int, measured: tuple[int, int] = (0, 0)) -> "Size":
        """From its bytes, and the bytes and tokens of an earlier request of much the same."""
        then, tokens = measured if all(measured) else (0, 0)
        known, new = tokens * min(size, then) // max(then, 1), max(0, size - then)
        likely = max(size // BYTES_PER_TOKEN, known + new // BYTES_PER_TOKEN)
        return Size(likely, max(likely, known + new // 2))


@dataclass(frozen=True, slots=True)
class Answered:
    reply: Reply
    model: str
    usage: Usage
    usd: float | None
    duration_ms: int
    settling: Op
    """Belongs in the write that records the reply."""


async def ask(
    scene: Scene,
    models: Sequence[Model],
    request: Request,
    size: Size,
    *,
    seconds: float,
    pieces: list[str],
    retries: int,
) -> Answered:
    """Streams the text into `pieces`. Raises `ModelError`, `OverBudget`, `TimeoutError`."""
    now = time.monotonic()
    chain = sorted(models, key=lambda model: _failed_at.get(model, -1e9) + _RESTING_SECONDS > now)
    attempt = 0
    while True:
        errors = []
        for model in list(chain):
            try:
                return await _attempt(scene, model, request, size, seconds, pieces)
            except ModelError as error:
                if error.kind == "overflow":
                    raise
                log.warning("%s: %s", model.name, error)
                errors.append(error)
                if error.kind != "rejected":
                    _failed_at[model] = time.monotonic()
                if error.kind != "transient":
                    chain.remove(model)
        if not chain or attempt >= retries:
            raise errors[0]
        asked = min(error.retry_after or 0 for error in errors if error.kind == "transient")
        backoff = 0.5 * 2**attempt * random.uniform(0.75, 1.25)
        await asyncio.sleep(min(max(asked, backoff), _LONGEST_PAUSE))
        attempt += 1


async def _attempt(
    scene: Scene, model: Model, request: Request, size: Size, seconds: float, pieces: list[str]
) -> Answered:
    def estimate(written: int) -> Usage:
        return Usage(size.likely, -(-written // BYTES_PER_TOKEN))

    def settling(usage: Usage, usd: float | None) -> Op:
        return Ledger.settling(scene.log.session.id, Amount(usd or 0, usage.total))

    await model.prepare()
    request = replace(request, max_tokens=await reserve(scene, model, size.at_most))
    began = time.monotonic()
    try:
        async with asyncio.timeout(seconds):
            reply = await model.complete(request, pieces.append)
    except (ModelError, TimeoutError, asyncio.CancelledError) as error:
        refused = isinstance(error, ModelError) and not (pieces or error.mid_stream)
        usage = Usage() if refused else estimate(sum(map(len, pieces)))
        pieces.clear()
        await scene.log.record([], [settling(usage, model.cost(usage))])
        raise
    usage = reply.usage or estimate(len(reply.text) + sum(len(c.arguments) for c in reply.calls))
    usd, duration_ms = model.cost(usage), round((time.monotonic() - began) * 1000)
    return Answered(reply, model.name, usage, usd, duration_ms, settling(usage, usd))
