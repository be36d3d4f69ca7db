"""`botyard backup` and `restore`: everything that the bots know, in one portable file."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Annotated, TypeVar

import typer

from botyard.bots.project import Project
from botyard.cli.common import HERE, ProjectOption, timestamp, with_store
from botyard.errors import BotyardError
from botyard.store import backup as backups
from botyard.store.store import Store
from botyard.store.user_files import DRAFT_PREFIX

T = TypeVar("T")

_PIPE = Path("-")


def backup(
    file: Annotated[Path, typer.Argument(help="The file to write, or - for stdout.")],
    folder: ProjectOption = HERE,
) -> None:
    """Copy the store and the data folder's files into FILE. The bots may keep running."""
    with _naming(file), _writing(file) as out:
        contents = _at_store(folder, partial(backups.back_up, file=out, but=file.resolve()))
    print(f"Backed up {_told(contents)}.", file=sys.stderr if file == _PIPE else sys.stdout)


def restore(
    file: Annotated[Path, typer.Argument(help="A backup, or - to read one from stdin.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard the data that is there already.")
    ] = False,
    folder: ProjectOption = HERE,
) -> None:
    """Load a backup into the store. No gateway or worker may be running."""
    with _naming(file), _reading(file) as source:
        try:
            contents = backups.verify(source)
        except BotyardError as error:
            raise type(error)(f"{file}: {error}. Nothing was changed.") from None
        _at_store(folder, partial(backups.restore, file=source, replace=replace))
    print(f"Restored {_told(contents)}, as of {timestamp(contents.created)}.")
    if contents.busy:
        print(f"{_some(contents.busy, 'session')} had work to do, which the next worker takes up.")


def _at_store(folder: Path, job: Callable[[str, Path], T]) -> T:
    async def work(project: Project, store: Store) -> T:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # asyncio's waits for an await
        return job(store.connection.url, project.home)

    return with_store(folder, work)


def _told(contents: backups.Contents) -> str:
    sessions, keys = _some(contents.sessions, "session"), _some(contents.keys, "key")
    return f"{sessions} ({keys}) and {_some(contents.files, 'file')}"


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BotyardError(f"{error.filename or file}: {error.strerror or error}") from None


@contextmanager
def _writing(file: Path) -> Iterator[IO[bytes]]:
    """A private file, which takes the place of an older one only once it is whole and on disk."""
    if file == _PIPE:
        if sys.stdout.isatty():
            raise BotyardError("a backup is binary; name a file, or redirect the output")
        yield sys.stdout.buffer
        sys.stdout.flush()
        return
    if file.exists() and not file.is_file():
        raise BotyardError(f"{file} is not a regular file; name one, or - for stdout")
    target = file.resolve()
    try:
        handle, name = tempfile.mkstemp(prefix=DRAFT_PREFIX, dir=target.parent)
    except OSError as error:
        raise BotyardError(f"cannot write {file}: {error.strerror}") from None
    try:
        with os.fdopen(handle, "wb") as draft:
            yield draft
            draft.flush()
            os.fsync(handle)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)


@contextmanager
def _reading(file: Path) -> Iterator[IO[bytes]]:
    """A backup is read twice, so what comes from a pipe is put aside first."""
    with sys.stdin.buffer if file == _PIPE else file.open("rb") as source:
        if source.seekable():
            yield source
        else:
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(source, copy)
                yield copy
