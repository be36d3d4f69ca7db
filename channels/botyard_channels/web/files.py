"""Downloads of the files that tools made in a session."""

from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response

from botyard.events import CallEnded
from botyard.store.store import Store


async def download(store: Store, session: str, blob: str) -> Response:
    """Always as bytes to save, whatever the file claims to be: a page would run as the console."""
    async for _, fact in store.journal.read_back(session):
        for file in fact.files if isinstance(fact, CallEnded) else ():
            if file.blob == blob and (data := await store.blobs.get(blob)) is not None:
                saving = f"attachment; filename*=utf-8''{quote(file.name, safe='')}"
                headers = {"Content-Disposition": saving, "X-Content-Type-Options": "nosniff"}
                return Response(data, media_type="application/octet-stream", headers=headers)
    raise HTTPException(404, "This session has no such file. Files are kept for seven days.")
