"""`shell`: runs a command on a copy of the workspace, and stores the files that it changed."""

import asyncio
import contextlib
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from botyard.bots.bot import Bot
from botyard.store.memory import Memory
from botyard.tools.builtin import sandbox
from botyard.tools.builtin.files import MOST_BYTES, MOST_FILES, objection
from botyard.tools.builtin.keeping import doubt_about, is_protected, keeping, kept
from botyard.tools.builtin.schema import TEXT, takes
from botyard.tools.tool import CallContext, Result, Tool


def tools(bot: Bot) -> Iterator[Tool]:
    if bot.settings.shell:
        yield Tool(
            "shell",
            "Run a shell command or script in this chat's workspace. Only its files last; "
            "expect no network.",
            takes("command", command=TEXT),
            "shell",
            _shell,
        )


async def _shell(args: dict[str, Any], context: CallContext) -> Result:
    files, memory = await kept(context, "file"), Memory(context.store.connection)
    before = {name: await memory.content(file) for name, file in files.items()}
    with tempfile.TemporaryDirectory(prefix="botyard-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, "workspace")
        await asyncio.to_thread(_lay_out, before, folder)
        hidden = (context.bot.folder.parent.parent, context.home)
        try:
            ran = await sandbox.run(args["command"], folder, hidden, most_bytes=2 * MOST_BYTES)
        except (OSError, ValueError) as error:
            return Result(f"The command could not be started: {error}", error=True)
        after = await asyncio.to_thread(_gather, folder)

    doubt = doubt_about(files.values(), context)
    lines = [f"Exit status {ran.status}.", ran.output]
    if not ran.confined:
        lines.insert(0, "[It ran without a sandbox: bubblewrap does not work on this machine.]")
    touched = [name for name in before | after if before.get(name) != after.get(name)]
    why = objection({name: len(data) for name, data in after.items()})
    if any(name in files and is_protected(files[name], context) for name in touched):
        why = "it changed a file from someone with more authority"
    if why:
        lines.append(f"[No change to the files was kept: {why}.]")
        return Result("\n".join(lines), error=True, untrusted=doubt)
    ops = [op for name in touched if name not in after for op in Memory.removing(files[name])]
    for name in after.keys() & touched:
        data = context.bot.secrets.scrub_bytes(after[name])
        ops += keeping(context, "file", name, data=data, doubt=doubt)
    return Result("\n".join(lines), error=ran.status != 0, untrusted=doubt, ops=tuple(ops))


def _lay_out(files: Mapping[str, bytes], folder: Path) -> None:
    folder.mkdir()
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _gather(folder: Path) -> dict[str, bytes]:
    """The regular files, until one is past the quota. No link is followed."""
    found: dict[str, bytes] = {}
    room = MOST_BYTES
    for parent, _, names, parent_fd in os.fwalk(folder):
        for name in names:
            if room < 0 or len(found) > MOST_FILES:
                return found
            with contextlib.suppress(OSError):
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                with os.fdopen(os.open(name, flags, dir_fd=parent_fd), "rb") as file:
                    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                        data = file.read(room + 1)
                        found[str(Path(parent, name).relative_to(folder))] = data
                        room -= len(data)
    return found
