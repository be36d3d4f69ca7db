"""Everything that goes to one chat, in order: its outbox, and signs of work while that is empty."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast

from botyard.chat import Chat, Live, derive_id
from botyard.errors import describe
from botyard.gateway.channel import Channel, Host, NamedPreviews, Previews, TryLater, Undeliverable
from botyard.gateway.pacing import Window
from botyard.gateway.tasks import backoff, rest
from botyard.gateway.tenure import Tenure
from botyard.store.outbox import ChatOutbox, Entry, Stage

log = logging.getLogger(__name__)

GIVE_UP_SECONDS = 86_400
_SEND_SECONDS = 120
_LONGEST_BACKOFF = 300
_PREVIEW_SECONDS = 10
_PREVIEW_GAP = 0.5
_TYPING_GAP = 2.5
"""Under the 3 s between a quiet run's signs, so that each of them renews the typing sign."""


class Lane:
    def __init__(
        self, host: Host, channel: Channel[Any], tenure: Tenure, window: Window, chat: str
    ) -> None:
        self._host, self._channel, self._tenure, self._bot_window = host, channel, tenure, window
        self._outbox = ChatOutbox(host.store.connection, tenure.lease, chat)
        self._window: Window | None = None
        self._wake = asyncio.Event()
        self._mail = False
        self._failures = 0
        self._blocked_until = 0.0
        self._live: Live | None = None
        self._last_shown: Live | None = None
        self._shown_text = ""
        self._next_sign = self._next_typing = 0.0
        self._typing: asyncio.Task[None] | None = None
        self.in_flight = False
        """A request is on its way to the platform, or its outcome to the store."""
        self.closing = False

    def notify(self) -> None:
        """The outbox may have something new."""
        self._mail, self._live = True, None
        self._wake.set()

    def show(self, live: Live) -> None:
        self._live = live
        self._wake.set()

    async def run(self) -> None:
        """Returns once the chat has been quiet for so long that its pace needs no remembering."""
        try:
            while not self.closing:
                self._wake.clear()
                early = max(self._next_sign, self._blocked_until) - time.monotonic()
                if self._mail:
                    self._mail = False
                    await self._deliver()
                elif self._live and early <= 0:
                    live, self._live = self._live, None
                    await self._show(live)
                elif self._live:
                    await rest(self._wake, early)
                else:
                    memory = self._window.seconds if self._window else 0
                    if memory or self._next_sign:
                        await rest(self._wake, max(memory, early, 2 * _TYPING_GAP))
                    if not self._wake.is_set():
                        await self._tidy()
                    if not self._wake.is_set():
                        return
        finally:
            self._stop_typing()

    async def _deliver(self) -> None:
        entry = await self._outbox.first()
        parts: Sequence[Any] = ()
        split = ""
        while entry and not self.closing:
            self._stop_typing()
            self._shown_text, self._next_typing = "", 0
            try:
                if entry.digest != split:
                    parts, split = self._channel.split(entry.message), entry.digest
            except Exception as error:
                entry = await self._give_up(entry, error)
                continue
            if entry.parts_sent < len(parts):
                entry = await self._send(entry, parts)
            else:
                entry = await self._outbox.sent(entry, len(parts))

    async def _send(self, entry: Entry, parts: Sequence[Any]) -> Entry | None:
        """Tries the entry's next part. Returns what is to be tried after it."""
        message, number = entry.message, entry.parts_sent
        if (blocked := self._blocked_until - time.monotonic()) > 0:
            await asyncio.sleep(blocked)
        key = derive_id(message.chat.key, message.id, number)
        async with self._chat_window(message.chat).turn(), self._bot_window.turn():
            await self._tenure.confirm()
            with self._flight():
                try:
                    async with asyncio.timeout(_SEND_SECONDS):
                        await self._channel.send(message.chat, parts[number], key, entry.replacing)
                except Exception as error:
                    return await self._failed(entry, error)
                self._failures = 0
                return await self._outbox.sent(entry, len(parts))

    async def _failed(self, entry: Entry, error: Exception) -> Entry | None:
        if isinstance(error, Undeliverable) or await self._outbox.failing() >= GIVE_UP_SECONDS:
            return await self._give_up(entry, error)
        self._failures += 1
        asked = error.seconds if isinstance(error, TryLater) else None
        wait = asked or backoff(self._failures, _LONGEST_BACKOFF)
        self._blocked_until = time.monotonic() + wait
        chat = entry.message.chat.key
        log.warning("%s: a send failed (%s); trying again in %.1f s", chat, describe(error), wait)
        return await self._outbox.first()

    async def _give_up(self, entry: Entry, error: Exception) -> Entry | None:
        self._failures = 0
        reason = self._host.bot.secrets.scrub(describe(error))
        chat = entry.message.chat.key
        log.warning("%s: a message is undelivered (%s); see `botyard undelivered`", chat, reason)
        return await self._outbox.give_up(entry, reason)

    async def _show(self, live: Live) -> None:
        if self._last_shown and self._last_shown.run != live.run:
            await self._tidy()
        window, now = self._chat_window(live.chat), time.monotonic()
        self._next_sign = now + _PREVIEW_GAP
        news = bool(live.text.strip()) and live.text != self._shown_text
        if not news and now < self._next_typing:
            return
        stage = await self._outbox.stage(live)
        if not stage or self._mail or not self._tenure.certain or not self._bot_window.spare:
            return
        if news and window.spare:
            self._next_sign = now + max(_PREVIEW_GAP, window.seconds / 2)
            async with window.turn(), self._bot_window.turn():
                with self._flight():
                    await self._preview(live, stage)
        elif now >= self._next_typing:
            self._next_typing = now + _TYPING_GAP
            self._stop_typing()
            self._typing = asyncio.create_task(self._type(live.chat))

    async def _preview(self, live: Live, stage: Stage) -> None:
        """A late edit would overwrite the answer: so that waits, and no edit outlasts the lease."""
        previews, known = cast(Previews, self._channel), stage.shown
        self._last_shown = live
        if known is None and isinstance(previews, NamedPreviews):
            await self._outbox.previewed(live, known := previews.name_preview(stage.key))
        try:
            async with asyncio.timeout(_PREVIEW_SECONDS), self._tenure.fenced():
                shown = await previews.preview(live.chat, live.text, stage.key, known)
        except Exception as error:
            log.debug("%s: no preview: %s", live.chat.key, describe(error))
            self._next_sign = time.monotonic() + _TYPING_GAP
            if isinstance(error, TryLater) and error.seconds:
                self._blocked_until = time.monotonic() + error.seconds
            return
        self._shown_text = live.text
        if shown and shown != known:
            await self._outbox.previewed(live, shown)

    async def _tidy(self) -> None:
        """Removes the last preview, if its run has ended with nothing to put in its place."""
        last, self._last_shown = self._last_shown, None
        if last and (shown := await self._outbox.abandoned()):
            self._shown_text = ""
            with suppress(Exception):
                async with asyncio.timeout(_PREVIEW_SECONDS):
                    await cast(Previews, self._channel).retract(last.chat, shown)

    async def _type(self, chat: Chat) -> None:
        with suppress(Exception):
            async with self._bot_window.turn():
                await cast(Previews, self._channel).typing(chat)

    def _stop_typing(self) -> None:
        if self._typing:
            self._typing.cancel()
            self._typing = None

    def _chat_window(self, chat: Chat) -> Window:
        if self._window is None:
            pace = self._channel.pace
            self._window = Window.with_gap(pace.shared_gap if chat.shared else pace.private_gap)
        return self._window

    @contextmanager
    def _flight(self) -> Iterator[None]:
        self.in_flight = True
        try:
            yield
        finally:
            self.in_flight = False
