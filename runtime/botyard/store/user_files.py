"""What MCP servers and hooks keep in the data folder, such as a SQLite file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path, PurePath

DRAFT_PREFIX = ".botyard-draft-"
_LEFT_OUT = ("store", "models", "gateway-*.lock", "lost+found", "*-shm", f"*{DRAFT_PREFIX}*")
"""The embedded server's files, downloads, and what is made anew when it is missing."""


def is_user_file(path: PurePath) -> bool:
    """`path` starts from the data folder."""
    inside = bool(path.parts) and not path.is_absolute() and ".." not in path.parts
    return inside and not any(
        fnmatch(str(place), pattern) for place in (path, *path.parents) for pattern in _LEFT_OUT
    )


def read_files(home: Path, but: Path | None) -> dict[PurePath, bytes]:
    files: dict[PurePath, bytes] = {}
    for file in _listed(home, home):
        if file.resolve() != but:
            with suppress(FileNotFoundError):
                files[file.relative_to(home)] = file.read_bytes()
    return files


def _listed(folder: Path, home: Path) -> Iterator[Path]:
    with suppress(FileNotFoundError):
        for path in sorted(folder.iterdir()):
            if not is_user_file(path.relative_to(home)):
                continue
            if path.is_file():
                yield path
            elif path.is_dir() and not path.is_symlink():
                yield from _listed(path, home)


def unpack(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(0o600)
    with file.open("wb") as out:
        out.write(data)
        out.flush()
        os.fsync(out.fileno())


def adopt(stage: Path, home: Path) -> None:
    """Moves what was unpacked into place. Other files stay."""
    paths = [file.relative_to(stage) for file in _listed(stage, stage)]
    for path in paths:
        for ending in ("-wal", "-shm", "-journal"):  # SQLite would apply them to the new file
            Path(f"{home / path}{ending}").unlink(missing_ok=True)
    for path in paths:
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (stage / path).replace(home / path)
