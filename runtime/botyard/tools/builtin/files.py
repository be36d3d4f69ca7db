"""A workspace of files for each scope. It lives in the store, so a path never touches a disk."""

import mimetypes
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from botyard.bots.bot import Bot
from botyard.store.memory import Item, Memory
from botyard.tools.builtin.keeping import doubt_about, is_protected, keeping, kept
from botyard.tools.builtin.schema import TEXT, takes
from botyard.tools.tool import CallContext, File, Result, Tool

MOST_FILES = 200
MOST_BYTES = 10_000_000
_PATH_BYTES = 200
_MISSING = Result("The workspace has no such file. list_files shows what it has.", error=True)


def tools(bot: Bot) -> Iterator[Tool]:
    path = takes("path", path=TEXT)
    yield Tool(
        "list_files", "List this chat's workspace files.", takes(), "files", _list, read_only=True
    )
    yield Tool("read_file", "Read a workspace text file.", path, "files", _read, read_only=True)
    yield Tool(
        "write_file",
        "Create or replace a text file in this chat's workspace.",
        takes("path", "text", path=TEXT, text=TEXT),
        "files",
        _write,
        auto=True,
    )
    yield Tool("delete_file", "Delete a workspace file.", path, "files", _delete, auto=True)
    yield Tool(
        "send_file",
        "Attach a workspace file to your answer, for the user to download.",
        path,
        "files",
        _send,
        read_only=True,
    )


def objection(sizes: Mapping[str, int]) -> str:
    """Why a workspace cannot hold files with these paths and sizes. Empty when it can."""
    if len(sizes) > MOST_FILES:
        return f"a workspace holds up to {MOST_FILES} files"
    if (total := sum(sizes.values())) > MOST_BYTES:
        return f"a workspace holds up to {MOST_BYTES} bytes, and this makes {total}"
    for name in sizes:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts:
            return 'a path must stay inside the workspace, like "notes/plan.md"'
        if not name.isprintable() or len(name.encode()) > _PATH_BYTES:
            return f"a path has up to {_PATH_BYTES} bytes, all printable"
        if any(str(folder) in sizes for folder in path.parents):
            return "one name cannot be both a file and a folder"
    return ""


async def _list(args: dict[str, Any], context: CallContext) -> Result:
    files = await kept(context, "file")
    lines = [f"{name} ({file.size} bytes)" for name, file in sorted(files.items())]
    doubt = doubt_about(files.values(), context)
    return Result("\n".join(lines) or "The workspace is empty.", untrusted=doubt)


async def _read(args: dict[str, Any], context: CallContext) -> Result:
    if (file := await _find(args, context)) is None:
        return _MISSING
    data = await Memory(context.store.connection).content(file)
    if b"\0" in data:
        return Result("That file is not text. send_file can send it.", error=True)
    return Result(data.decode(errors="replace"), untrusted=doubt_about([file], context))


async def _write(args: dict[str, Any], context: CallContext) -> Result:
    files, name, data = await kept(context, "file"), _name(args), args["text"].encode()
    if why := objection({one.name: one.size for one in files.values()} | {name: len(data)}):
        return Result(f"Not written: {why}.", error=True)
    if name in files and is_protected(files[name], context):
        return Result("Not written: that file is from someone with more authority.", error=True)
    ops = keeping(context, "file", name, data=data)
    return Result(f"Wrote {len(data)} bytes to {name}.", ops=ops)


async def _delete(args: dict[str, Any], context: CallContext) -> Result:
    if (file := await _find(args, context)) is None:
        return _MISSING
    if is_protected(file, context):
        return Result("Not deleted: that file is from someone with more authority.", error=True)
    return Result(f"Deleted {file.name}.", ops=tuple(Memory.removing(file)))


async def _send(args: dict[str, Any], context: CallContext) -> Result:
    if (file := await _find(args, context)) is None:
        return _MISSING
    if not file.size:
        return Result("That file is empty, and chats take no empty files.", error=True)
    data, name = await Memory(context.store.connection).content(file), PurePosixPath(file.name).name
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    shown = media_type.startswith("image/")  # to the model too
    return Result(
        f"{name} goes out with your answer.",
        files=(File(name, media_type, data),),
        untrusted=doubt_about([file], context) if shown else "",
    )


async def _find(args: dict[str, Any], context: CallContext) -> Item | None:
    return (await kept(context, "file")).get(_name(args))


def _name(args: dict[str, Any]) -> str:
    return str(PurePosixPath(args["path"]))
