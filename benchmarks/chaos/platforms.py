"""The emulators with a network's latency, and with what the checker needs to know of each send."""

import asyncio
import time
from contextvars import ContextVar

from benchmarks.chaos.evidence import Post
from tests.support.discord import DiscordEmulator
from tests.support.discord_world import BOT, text_of
from tests.support.telegram import TelegramEmulator

LATENCY = 0.1
"""Between acting on a request and acknowledging it, so that kills do hit sends in flight."""

_request = ContextVar("request")


class Telegram(TelegramEmulator):
    """Each process calls it under a path of its own, which stands for its network address."""

    def __init__(self):
        super().__init__()
        self.callers = []
        self._sends = {}

    async def _serve(self, request):
        _, sender, path = request.path_qs.split("/", 2)
        self.callers.append((time.monotonic(), sender))
        _request.set(send := {"sender": sender, "cut": False})
        response = await super()._serve(request.clone(rel_url=f"/{path}"))
        await asyncio.sleep(LATENCY)
        send["cut"] = request.transport is None or request.transport.is_closing()
        send["acknowledged"] = time.monotonic()
        return response

    def _show(self, params, fields):
        message = super()._show(params, fields)
        self._sends[message["chat"]["id"], message["message_id"]] = _request.get()
        return message

    def posts(self):
        return {
            f"telegram:{chat}": [
                Post(m["text"], m["at"], (*self.buttons(m).values(),), **self._sends[chat, id])
                for id, m in shown.items()
            ]
            for chat, shown in self.shown.items()
        }

    def with_buttons(self):
        for chat, shown in self.shown.items():
            yield from ((chat, m, m["text"]) for m in shown.values() if "reply_markup" in m)

    @staticmethod
    def buttons(message):
        rows = message.get("reply_markup", {}).get("inline_keyboard", ())
        return {button["text"]: button["callback_data"] for row in rows for button in row}

    async def press_on(self, chat, message, data, user):
        await self.press_data(message, data, user)


class Discord(DiscordEmulator):
    async def _serve(self, route, http):
        response = await super()._serve(route, http)
        await asyncio.sleep(LATENCY)
        return response

    def posts(self):
        since_2015 = time.time() - 1_420_070_400 - time.monotonic()
        return {
            f"discord:{channel}": [
                Post(
                    text_of(m),
                    (int(m["id"]) >> 22) / 1000 - since_2015,
                    (*self.buttons(m).values(),),
                )
                for m in self.messages(channel)
            ]
            for channel in self.world.history
        }

    def with_buttons(self):
        for channel, history in self.world.history.items():
            for message in history.values():
                if message.get("components") and message["author"]["id"] == str(BOT):
                    yield channel, message, text_of(message)

    @staticmethod
    def buttons(message):
        rows = message.get("components", ())
        return {
            button["label"]: button["custom_id"] for row in rows for button in row["components"]
        }

    async def press_on(self, channel, message, data, user):
        await self._interact(3, {"custom_id": data, "component_type": 2}, user, channel, message)
