"""A backup's file: JSON Lines in gzip. It is stored, so every later version must read it.

The first line is a `Header`, each other line a `Key` or a `File`, and the last an `End`.
"""

import base64
import gzip
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import IO, Annotated, Literal, Self

from pydantic import BaseModel, Field, PlainSerializer, PlainValidator, TypeAdapter, model_validator

from botyard.errors import BotyardError, ConfigError
from botyard.store.opening import FORMAT
from botyard.store.user_files import is_user_file

_LONGEST_HEADER = 4096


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


Data = Annotated[bytes, PlainValidator(_from_json), PlainSerializer(_to_json)]


class Header(BaseModel):
    kind: Literal["botyard-backup"]
    format: int
    created: float


class Key(BaseModel):
    kind: Literal["string", "hash", "list", "set", "zset", "stream"]
    name: Data
    ttl_ms: int = Field(ge=0)
    """What was left of its life. 0 is for ever."""
    rows: list[list[Data]]
    """Each is what follows the key in one SET, HSET, RPUSH, SADD, ZADD or XADD."""

    @model_validator(mode="after")
    def _is_ours(self) -> Self:
        if not self.name.startswith(b"by:"):
            raise ValueError("not a key of Botyard's")
        return self


class File(BaseModel):
    kind: Literal["file"] = "file"
    name: Data
    data: Data

    @property
    def path(self) -> PurePath:
        """From the data folder."""
        return PurePath(os.fsdecode(self.name))

    @model_validator(mode="after")
    def _stays_inside(self) -> Self:
        if not is_user_file(self.path):
            raise ValueError("no backup holds such a file")
        return self


class End(BaseModel):
    kind: Literal["end"] = "end"


_LINE: TypeAdapter[Key | File | End] = TypeAdapter(
    Annotated[Key | File | End, Field(discriminator="kind")]
)


def write(file: IO[bytes], created: float, entries: Iterable[Key | File]) -> None:
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file) as packed:

        def add(line: BaseModel) -> None:
            packed.write(line.model_dump_json().encode() + b"\n")

        add(Header(kind="botyard-backup", format=FORMAT, created=created))
        for entry in entries:
            add(entry)
        add(End())  # gzip closes well after an error too, so only this shows that all is there


def read(file: IO[bytes]) -> Iterator[Header | Key | File]:
    """From the file's start. Only reading to the end shows that it is whole."""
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
        try:
            while not isinstance(line := _LINE.validate_json(packed.readline()), End):
                yield line
            if packed.read(1):  # this checks the sum
                raise ValueError("data after the end")
        except (ValueError, gzip.BadGzipFile, EOFError, zlib.error):
            raise BotyardError("the backup is damaged or cut short; use another copy") from None
