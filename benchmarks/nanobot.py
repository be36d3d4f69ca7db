"""Starts the peer nanobot, with its default settings, against the same emulators."""

import json
import os
import subprocess
from pathlib import Path

from benchmarks.rig import Rig
from tests.support.waiting import free_port

# nanobot has no setting for Telegram's address. Nothing but loopback may be looked up.
SITE = """
import os, socket
from telegram.ext import ApplicationBuilder

build, look_up = ApplicationBuilder.build, socket.getaddrinfo
ApplicationBuilder.build = lambda self: build(self.base_url(os.environ["TELEGRAM_API"] + "/bot"))

def loopback_only(host, *args, **more):
    if host not in ("127.0.0.1", b"127.0.0.1", "localhost", b"localhost"):
        raise socket.gaierror(f"{host} is not loopback")
    return look_up(host, *args, **more)

socket.getaddrinfo = loopback_only
"""


def start(rig: Rig, command: Path) -> subprocess.Popen:
    home = rig.folder / "nanobot"
    config = {
        "agents": {"defaults": {"model": "mock", "provider": "custom"}},
        "providers": {"custom": {"apiKey": "mock", "apiBase": rig.model.url}},
        "channels": {
            "telegram": {"enabled": True, "token": rig.telegram.token, "allowFrom": ["*"]}
        },
        "gateway": {"host": "127.0.0.1", "port": free_port()},
    }
    (home / ".nanobot").mkdir(parents=True, exist_ok=True)
    (home / ".nanobot/config.json").write_text(json.dumps(config))
    (home / "sitecustomize.py").write_text(SITE)
    kept = {key: os.environ[key] for key in ("PATH", "TIKTOKEN_CACHE_DIR") if key in os.environ}
    env = {**kept, "HOME": str(home), "PYTHONPATH": str(home), "TELEGRAM_API": rig.telegram.url}
    with (home / "log").open("w") as log:
        return subprocess.Popen(
            [command, "gateway"],
            cwd=home,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
