"""A backup's file: JSON Lines in gzip. It is stored, so every later version must read it.

The first line is a `Header`, each other line an `Entry`, and the last an `End`. The file store
comes first, then SQL, Redis and the data folder. Whatever is large takes several lines.
"""

import base64
import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import IO, Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    model_validator,
)

from botyard.errors import BotyardError, ConfigError
from botyard.store.files.objects import is_key
from botyard.store.opening import FORMAT
from botyard.store.redis.keys import PREFIX
from botyard.store.user_files import is_user_file

_LONGEST_HEADER = 4096
_USUAL_LINE = 1 << 24
"""A true line may be of any length: format 1 has a whole key or file in one, and no format parts a
single value. So a longer line is not refused, but is read only from a file that is known whole."""
_LAST_LINE = re.compile(rb'\n\{"kind": ?"end"\}\n?\Z')


def _from_json(value: object) -> bytes:
    match value:
        case bytes():
            return value
        case str():
            return value.encode()
        case {"base64": str(text)}:
            return base64.b64decode(text, validate=True)
    raise ValueError("neither text nor base64")


def _to_json(data: bytes) -> str | dict[str, str]:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _file_key(text: str) -> str:
    if not is_key(text):
        raise ValueError("not the key of a file")
    return text


FileKey = Annotated[str, AfterValidator(_file_key)]
Data = Annotated[bytes, PlainValidator(_from_json), PlainSerializer(_to_json)]


class Header(BaseModel):
    kind: Literal["botyard-backup"]
    format: int
    created: float


class Key(BaseModel):
    kind: Literal["string", "hash", "list", "set", "zset", "stream"]
    name: Data
    ttl_ms: int = Field(ge=0)
    """The time to live that the key had left, or 0 if it never expires."""
    rows: list[list[Data]]
    """Each is what follows the key in one SET, HSET, RPUSH, SADD, ZADD or XADD."""
    continued: bool = False
    """The line before has earlier rows of the same key."""

    @model_validator(mode="after")
    def _is_ours(self) -> Self:
        if not self.name.startswith(PREFIX.encode()):
            raise ValueError("not a key of Botyard's")
        return self


class File(BaseModel):
    kind: Literal["file"] = "file"
    name: Data
    data: Data
    continued: bool = False

    @property
    def path(self) -> PurePath:
        """The file's path, relative to the data folder."""
        return PurePath(os.fsdecode(self.name))

    @model_validator(mode="after")
    def _stays_inside(self) -> Self:
        if not is_user_file(self.path):
            raise ValueError("no backup holds such a file")
        return self


class Past(BaseModel):
    """A session's facts that only SQL had: those after number `after`, up to number `upto`."""

    kind: Literal["session"] = "session"
    id: str
    fields: dict[str, str]
    """Its record, as Redis had it."""
    whole: bool
    """Redis had nothing of the session. Otherwise its keys hold the record and the later facts."""
    listed: bool
    members: list[tuple[str, float]]
    after: int
    upto: int
    facts: list[tuple[int, str]]


class TableRows(BaseModel):
    """Rows of a table that cannot be made again from facts."""

    kind: Literal["table"] = "table"
    name: str
    rows: list[dict[str, str | int | float | bool | None]]


class Stored(BaseModel):
    """A file of the file store."""

    kind: Literal["stored"] = "stored"
    key: FileKey
    data: Data
    continued: bool = False


class Withdrawn(BaseModel):
    """Takes back a file that was deleted while the backup was made."""

    kind: Literal["withdrawn"] = "withdrawn"
    key: FileKey


class End(BaseModel):
    kind: Literal["end"] = "end"


Entry = Stored | Withdrawn | Past | TableRows | Key | File
_LINE: TypeAdapter[Entry | End] = TypeAdapter(Annotated[Entry | End, Field(discriminator="kind")])


@contextmanager
def writing(file: IO[bytes], created: float) -> Iterator[Callable[[Entry], None]]:
    """Gives a function that adds a line."""
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as packed:

        def add(line: BaseModel) -> None:
            packed.write(line.model_dump_json().encode() + b"\n")

        add(Header(kind="botyard-backup", format=FORMAT, created=created))
        yield add
        add(End())  # gzip closes well after an error too, so only this shows that all is there


def read(file: IO[bytes]) -> Iterator[Header | Entry]:
    """Yields the lines from the file's start. Only reading to the end shows that it is whole."""
    file.seek(0)
    with gzip.GzipFile(mode="rb", fileobj=file) as packed:
        try:
            header = Header.model_validate_json(packed.readline(_LONGEST_HEADER))
        except (ValueError, gzip.BadGzipFile, EOFError, zlib.error):
            raise BotyardError("this is no Botyard backup, or its start is damaged") from None
        if header.format > FORMAT:
            raise ConfigError(
                f"the backup has format {header.format}, newer than this version's {FORMAT}; "
                "upgrade Botyard"
            )
        yield header
        lines = _lines(packed, file)
        try:
            while not isinstance(line := _LINE.validate_json(next(lines)), End):
                yield line
            if packed.read(1):  # this checks the sum
                raise ValueError("data after the end")
        except (ValueError, gzip.BadGzipFile, EOFError, zlib.error):
            raise BotyardError("the backup is damaged or cut short; use another copy") from None
        except MemoryError:
            raise BotyardError(
                "a line of the backup does not fit in this machine's memory"
            ) from None


def _lines(packed: gzip.GzipFile, file: IO[bytes]) -> Iterator[bytes]:
    """Yields lines, and then empty ones. The first that is very long has the file checked."""
    while len(line := packed.readline(_USUAL_LINE)) < _USUAL_LINE or line.endswith(b"\n"):
        yield line
    if not line.startswith(b"{") or b"\0" in line or not _is_whole(file):
        raise ValueError("a line without end")
    yield line + packed.readline()
    while True:
        yield packed.readline()


def _is_whole(file: IO[bytes]) -> bool:
    """Checks the file's sum and its last line in little memory, and leaves it where it was."""
    place, tail = file.tell(), b""
    file.seek(0)
    with gzip.GzipFile(mode="rb", fileobj=file) as packed:
        while piece := packed.read(1 << 20):
            tail = (tail + piece[-100:])[-100:]
    file.seek(place)
    return bool(_LAST_LINE.search(tail))
