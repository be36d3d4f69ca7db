"""Updates that a poll has fetched, so that one chat's download holds up no other chat."""

import asyncio
from collections.abc import Sequence

from botyard.gateway.tasks import stop
from botyard_channels.telegram.api import Json
from botyard_channels.telegram.content import has_files
from botyard_channels.telegram.updates import Updates

ALBUM_SECONDS = 0.5
"""An album has no end marker. It counts as whole once nothing has come for this long."""
_POLL_GAP = 0.1
"""Telegram answers a poll at once while anything is unconfirmed."""


class Backlog:
    """A chat with a file to fetch gets a lane, in which its later messages wait too."""

    def __init__(self, updates: Updates) -> None:
        self._updates = updates
        self._fetched: dict[int, Json] = {}
        self._lanes: dict[int, list[Json]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def take(self, batch: Sequence[Json]) -> int | None:
        """Takes what is new in a batch. Returns the offset that confirms only what is stored."""
        fresh = [update for update in batch if self._fetched.get(update["update_id"]) != update]
        self._fetched = {update["update_id"]: update for update in batch}
        quick, slow = list[Json](), []
        for update in fresh:
            chat, has_file = _about(update)
            if has_file and chat not in self._lanes:
                self._lanes[chat] = []
                slow.append(chat)
            self._lanes.get(chat, quick).append(update)
        await self._updates.take(quick)
        self._tasks |= {asyncio.create_task(self._empty(chat)) for chat in slow}
        if self._tasks:
            done, self._tasks = await asyncio.wait(self._tasks, timeout=_POLL_GAP)
            for task in done:
                task.result()
        if self._lanes:
            return min(int(lane[0]["update_id"]) for lane in self._lanes.values())
        return max(self._fetched) + 1 if batch else None

    async def aclose(self) -> None:
        await stop(*self._tasks)

    async def _empty(self, chat: int) -> None:
        lane = self._lanes[chat]
        while lane:
            count = len(lane)
            if "media_group_id" in lane[-1].get("message", ()):
                await asyncio.sleep(ALBUM_SECONDS)
            if len(lane) == count:
                await self._updates.take(lane[:count])
                del lane[:count]
        del self._lanes[chat]


def _about(update: Json) -> tuple[int, bool]:
    """A message's chat, and whether it may bring a file. A button press waits for nothing."""
    message: Json = update.get("message") or update.get("edited_message") or {}
    match message:
        case {"chat": {"id": int(chat)}}:
            return chat, has_files(message) or has_files(message.get("reply_to_message") or {})
    return 0, False
