"""The people in the chats: they write, and they decide every request for approval."""

import asyncio
import contextlib
import itertools
import time

from benchmarks.chaos.checker import REQUEST, TAG
from benchmarks.chaos.evidence import Press, Said
from tests.support.discord_world import BOT, DESK

TELEGRAM_ADMIN, DISCORD_ADMIN = 900, 901


class People:
    def __init__(self, telegram, discord):
        self.telegram, self.discord = telegram, discord
        self.said, self.presses = [], []

    def on_telegram(self, kind, user, chat=None):
        self.telegram.say(f"{self._tag} {kind}", user, chat)
        self._note(f"telegram:{chat or user}", user)

    def on_discord(self, kind, user, channel=None):
        """Returns where the answer belongs: a message in the desk gets a thread."""
        id = self.discord.say(f"<@{BOT}> {self._tag} {kind}", user, channel)
        place = id if channel == DESK else self.discord.world.channel_id(channel or f"@{user}")
        self._note(f"discord:{place}", user)
        return place

    async def decide_requests(self):
        seen = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(0.5)
                for platform, admin in (
                    (self.telegram, TELEGRAM_ADMIN),
                    (self.discord, DISCORD_ADMIN),
                ):
                    for chat, message, text in platform.with_buttons():
                        if (found := REQUEST.search(text)) and found[1] not in seen:
                            seen.add(found[1])
                            tasks.create_task(self._decide(platform, admin, chat, message, text))

    async def _decide(self, platform, admin, chat, message, text):
        """Denies one in three, and presses again whenever nothing happens."""
        label = "Approve" if int(TAG.search(text)[0][1:]) % 3 else "Deny"
        data = platform.buttons(message)[label]
        await asyncio.sleep(0.5)  # a write that does not wait for the press has time to show
        self.presses.append(Press(text, label, time.monotonic()))
        for tries in itertools.count(1):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(4 * tries, 30)):
                    await platform.press_on(chat, message, data, admin)
                    break

    @property
    def _tag(self):
        return f"m{len(self.said)}"

    def _note(self, chat, user):
        self.said.append(Said(self._tag, chat, user, time.monotonic()))
