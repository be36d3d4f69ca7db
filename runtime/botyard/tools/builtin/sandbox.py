"""Runs a command with no secrets, inside bubblewrap where that works."""

import asyncio
import contextlib
import logging
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

log = logging.getLogger(__name__)

OUTPUT_BYTES = 1_000_000
_INSIDE = "/workspace"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_WALLS = (
    *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
    *(word for path in _SYSTEM for word in ("--ro-bind-try", path, path)),
    *("--proc", "/proc", "--dev", "/dev", "--size", "100000000", "--tmpfs", "/tmp"),
)


@dataclass(frozen=True, slots=True)
class Ran:
    status: int
    output: str
    confined: bool


async def run(command: str, folder: Path, hidden: Sequence[Path], *, most_bytes: int) -> Ran:
    """No file that it writes grows past `most_bytes`. However this ends, its process group dies."""
    bwrap = await asyncio.to_thread(bubblewrap)
    words = ["/bin/sh", "-c", f'ulimit -f {most_bytes // 512}; exec /bin/sh -c "$0"', command]
    if bwrap:
        inside = ("--bind", str(folder), _INSIDE, "--chdir", _INSIDE)
        words = [bwrap, *_WALLS, *_covers(hidden), *inside, *words]
    home = _INSIDE if bwrap else str(folder)
    with tempfile.TemporaryFile() as output:  # not a pipe, which a background job would hold open
        process = await asyncio.create_subprocess_exec(
            *words,
            cwd=folder,
            env={"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": home, "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status = await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        output.seek(0)
        text = output.read(OUTPUT_BYTES).decode(errors="replace")
        cut = f"\n[The output is cut here, at {OUTPUT_BYTES} bytes.]" if output.read(1) else ""
    return Ran(status, text + cut, confined=bwrap is not None)


@cache
def bubblewrap() -> str | None:
    """Its path, if it is installed and may make namespaces here."""
    path = shutil.which("bwrap")
    trial = [path or "", *_WALLS, "/bin/sh", "-c", ":"]
    if path and subprocess.run(trial, env={}, capture_output=True).returncode == 0:
        return path
    log.warning("bubblewrap is missing or does not work here: the shell runs without a sandbox")
    return None


def _covers(hidden: Sequence[Path]) -> list[str]:
    """A project may lie inside a system folder, as in /usr/src/app."""
    paths = sorted({path.resolve() for path in hidden if path.is_dir()})
    visible = [path for path in paths if any(map(path.is_relative_to, _SYSTEM))]
    return [word for path in visible for word in ("--tmpfs", str(path))]
