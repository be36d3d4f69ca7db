"""Long polling that confirms an update only once the store has it."""

import asyncio
import time
from typing import NoReturn

from telegram.error import Conflict, InvalidToken, RetryAfter, TelegramError

from botyard.gateway.channel import Host
from botyard_channels.telegram import webhook
from botyard_channels.telegram.api import Api, seconds_to_wait
from botyard_channels.telegram.updates import KINDS, Updates

POLL_SECONDS = 25
GRACE_SECONDS = 10
HEALTH_EVERY = 5
RIVAL_SECONDS = 10
"""Two pollers take turns to succeed, so health stays red until this long after a conflict."""
RIVAL = (
    "another program polls Telegram with this token (409 Conflict); "
    "stop it, or revoke the token with @BotFather and set the new one"
)


async def poll(host: Host, api: Api, updates: Updates) -> NoReturn:
    """An offset is sent once, to confirm the batch just taken, and is never stored.

    Telegram returns all that is unconfirmed to a poll without one. A stored offset would discard
    another bot's updates after a change of token, and this bot's when its ids start again lower.
    """
    health = _Health(host)
    await health.working()
    offset, wait, pause = None, POLL_SECONDS, 0.0
    taken: set[int] = set()
    async with updates:
        while True:
            try:
                batch = await api.call(
                    "getUpdates",
                    wait + GRACE_SECONDS,
                    offset=offset,
                    timeout=wait,
                    allowed_updates=KINDS,
                )
            except InvalidToken:
                raise
            except TelegramError as error:
                offset, pause = None, min(2 * pause or 0.25, 5)
                wait = RIVAL_SECONDS if _is_rival(error) else 0
                if not (_is_webhook(error) and await webhook.remove_own(host, api)):
                    await health.failing(error)
                flooded = isinstance(error, RetryAfter) and seconds_to_wait(error)
                await asyncio.sleep(flooded or pause)
                continue
            await updates.take([update for update in batch if update["update_id"] not in taken])
            taken = {update["update_id"] for update in batch}
            offset = batch[-1]["update_id"] + 1 if batch else None
            wait, pause = POLL_SECONDS if await health.working() else RIVAL_SECONDS, 0


class _Health:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._report_at = 0.0
        self._red_until = 0.0

    async def working(self) -> bool:
        """Returns whether health is green."""
        now = time.monotonic()
        if now < self._red_until:
            return False
        if now >= self._report_at:
            self._report_at = now + HEALTH_EVERY
            await self._host.healthy(HEALTH_EVERY + POLL_SECONDS + GRACE_SECONDS)
        return True

    async def failing(self, error: TelegramError) -> None:
        self._report_at = 0
        if _is_rival(error):
            self._red_until = time.monotonic() + RIVAL_SECONDS
            await self._host.unhealthy(RIVAL)
        elif _is_webhook(error):
            await self._host.unhealthy(webhook.FOREIGN)
        else:
            await self._host.unhealthy(f"polling Telegram failed: {error.message}")


def _is_webhook(error: TelegramError) -> bool:
    return isinstance(error, Conflict) and "webhook" in error.message.lower()


def _is_rival(error: TelegramError) -> bool:
    return isinstance(error, Conflict) and not _is_webhook(error)
