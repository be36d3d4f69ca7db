"""Copies everything out of a store and into one, by commands that any Redis or Valkey has.

It has a connection of its own, which repeats nothing and waits as long as a big store takes.
"""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import IO, Any

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from botyard.errors import BotyardError, describe
from botyard.store import archive, user_files
from botyard.store.archive import File, Header, Key
from botyard.store.script import CORE

_SCRIPT = CORE.plus("backup")
_ADD = {
    "string": "SET",
    "hash": "HSET",
    "list": "RPUSH",
    "set": "SADD",
    "zset": "ZADD",
    "stream": "XADD",
}
_BATCH = 500
_ATTEMPTS = 10
_REFUSALS = {
    b"running": "a gateway or worker is using this store; stop them all first "
    "(one that was killed counts for five more seconds)",
    b"occupied": "there is data here already; to discard it for the backup's, add --replace",
    b"evicted": "the server dropped keys while they were loaded; give it room, "
    "set maxmemory-policy noeviction, and run one restore at a time",
}


@dataclass(slots=True)
class Contents:
    created: float = 0
    keys: int = 0
    files: int = 0
    sessions: int = 0
    busy: int = 0
    """The sessions that were queued or at work."""

    def count(self, entry: Key | File) -> Key | File:
        if isinstance(entry, File):
            self.files += 1
        else:
            self.keys += 1
            self.sessions += len(entry.rows) if entry.name == b"by:sessions" else 0
            self.busy += len(entry.rows) if entry.name == b"by:due" else 0
        return entry


def back_up(url: str, home: Path, file: IO[bytes], *, but: Path | None = None) -> Contents:
    """Writes the keys and the files, except the one at `but`, as they were at one instant."""
    with _connected(url) as redis:
        snapshot, files = _snapshot(redis, home, but)
    contents = Contents(time.time())
    entries: Iterable[Key | File] = chain(
        _keys(snapshot), (File(name=bytes(path), data=data) for path, data in files.items())
    )
    archive.write(file, contents.created, map(contents.count, entries))
    return contents


def verify(file: IO[bytes]) -> Contents:
    """Reads a backup through. Raises BotyardError unless it is whole and of a known format."""
    contents = Contents()
    for entry in archive.read(file):
        if isinstance(entry, Header):
            contents.created = entry.created
        else:
            contents.count(entry)
    return contents


def restore(url: str, home: Path, file: IO[bytes], *, replace: bool) -> None:
    """Loads a backup beside what is there, then swaps it in by one atomic write."""
    stage = f"by:restoring:{secrets.token_hex(4)}:".encode()
    with _connected(url) as redis:
        _refuse(_call(redis, "obstacle", int(replace)))
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=user_files.DRAFT_PREFIX, dir=home) as folder:
            try:
                count, paths = _load(redis, archive.read(file), stage, Path(folder))
                for taken in filter(Path.exists, (home / path for path in paths)):
                    if taken.is_dir():
                        raise BotyardError(f"{taken} is a folder, and a file in the backup")
                    _refuse(None if replace else b"occupied")
                _refuse(_call(redis, "adopt", stage, int(replace), count))
            except BaseException:
                with suppress(RedisError):  # the next restore clears it too
                    _call(redis, "unstage", stage)
                raise
            user_files.adopt(Path(folder), home)


def _snapshot(redis: Redis, home: Path, but: Path | None) -> tuple[Any, dict[PurePath, bytes]]:
    """Files that are the same before and after the store is read belong to that instant too."""
    for _attempt in range(_ATTEMPTS):
        before = user_files.read_files(home, but)
        snapshot = _call(redis, "snapshot")
        after = user_files.read_files(home, but)
        if before == after:
            return snapshot, after
        time.sleep(0.2)
    changed, _ = min(before.items() ^ after.items())
    raise BotyardError(
        f"{home / changed} keeps changing, so a backup would not be of one instant; "
        "stop what writes to it, or keep it outside the data folder"
    )


def _keys(snapshot: list[Any]) -> Iterator[Key]:
    for name, kind, ttl, value in snapshot:
        match kind:
            case b"string":
                rows = [[value]]
            case b"hash":
                rows = [value[n : n + 2] for n in range(0, len(value), 2)]
            case b"zset":
                rows = [[value[n + 1], value[n]] for n in range(0, len(value), 2)]
            case b"stream":
                rows = [[number, *fields] for number, fields in value]
            case _:
                rows = [[member] for member in value]
        if rows and ttl:  # else an emptied stream, or a key in its last millisecond
            yield Key(kind=kind.decode(), name=name, ttl_ms=max(ttl, 0), rows=rows)


def _load(
    redis: Redis, entries: Iterable[Header | Key | File], stage: bytes, folder: Path
) -> tuple[int, list[PurePath]]:
    """Returns how many keys it has staged, and which files."""
    count, paths = 0, []
    pipeline: Any = redis.pipeline(transaction=False)
    for entry in entries:
        if isinstance(entry, File):
            paths.append(entry.path)
            user_files.unpack(folder / entry.path, entry.data)
        elif isinstance(entry, Key):
            count += 1
            pipeline.hset(stage, entry.name, entry.ttl_ms)
            for row in entry.rows:
                pipeline.execute_command(_ADD[entry.kind], stage + entry.name, *row)
                if len(pipeline) >= _BATCH:
                    pipeline.execute()
    pipeline.execute()
    return count, paths


def _call(redis: Redis, *procedure_and_args: str | bytes | int) -> Any:
    return redis.eval(_SCRIPT.source, 0, *procedure_and_args)


def _refuse(obstacle: bytes | None) -> None:
    if obstacle:
        raise BotyardError(f"{_REFUSALS[obstacle]}. Nothing was changed.")


@contextmanager
def _connected(url: str) -> Iterator[Redis]:
    options = {"protocol": 2, "socket_timeout": None, "retry": Retry(NoBackoff(), 0)}
    try:
        with Redis.from_url(url, **options) as redis:
            yield redis
    except RedisError as error:
        # A pipeline's error quotes the command, and with it what people wrote.
        cause = describe(error).rpartition("of pipeline caused error: ")[2]
        raise BotyardError(f"the store failed: {cause}") from None
