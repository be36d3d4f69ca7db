"""How far a channel has read in each place, for a platform that replays nothing."""

from dataclasses import dataclass

from botyard.store.codec import decode, encode, pairs
from botyard.store.connection import Connection


@dataclass(frozen=True, slots=True)
class Bookmark:
    after: int
    """The last message that was taken in."""
    server: int = 0
    parent: int = 0
    """The channel that holds this place, if it is a thread."""
    user: int = 0
    """Who the bot talks with here, if it is a direct chat."""


class Bookmarks:
    def __init__(self, connection: Connection, bot: str, channel: str) -> None:
        self._redis = connection
        self._key = f"by:bookmarks:{bot}:{channel}"

    async def all(self) -> dict[int, Bookmark]:
        stored = pairs(await self._redis.execute("HGETALL", self._key))
        return {int(place): decode(Bookmark, text) for place, text in stored.items()}

    async def put(self, place: int, bookmark: Bookmark) -> None:
        await self._redis.execute("HSET", self._key, place, encode(bookmark))
