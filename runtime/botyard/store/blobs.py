"""Attachments and oversized results, where any worker can read them."""

from botyard.chat import Attachment
from botyard.store.connection import Connection

KEPT_SECONDS = 7 * 86_400


class Blobs:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def put(self, blob: str, data: bytes) -> None:
        await self._redis.execute("SET", f"by:blob:{blob}", data, "EX", KEPT_SECONDS)

    async def attach(self, blob: str, name: str, media_type: str, data: bytes) -> Attachment:
        await self.put(blob, data)
        return Attachment(blob, name, media_type, len(data))

    async def get(self, blob: str) -> bytes | None:
        data: bytes | None = await self._redis.execute("GET", f"by:blob:{blob}", raw=True)
        return data
