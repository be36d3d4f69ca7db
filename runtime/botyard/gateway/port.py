"""The gateway's listening socket."""

import asyncio
import errno
import socket
from collections.abc import Mapping

from botyard.errors import ConfigError

DEFAULT_PORT = 8700


def listen(env: Mapping[str, str]) -> socket.socket:
    host, given = env.get("BOTYARD_HOST") or "127.0.0.1", env.get("BOTYARD_PORT")
    if given and not (given.isdecimal() and int(given) < 65536):
        raise ConfigError(f'BOTYARD_PORT: "{given}" is no port; use a number up to 65535')
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    port = int(given or DEFAULT_PORT)
    while True:
        try:
            listener = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise ConfigError(
                    f'BOTYARD_HOST: cannot listen on "{host}"; use an address of this machine'
                ) from None
            if given or not port:
                why = "is in use" if error.errno == errno.EADDRINUSE else "is not open to this user"
                raise ConfigError(f"BOTYARD_PORT: port {port} {why}; choose another") from None
            port = 0
        else:
            # Connections inherit this. Without it, each answer on a kept connection waits 40 ms.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def first_caller(listener: socket.socket) -> None:
    """Returns when a connection is waiting, without accepting it."""
    loop, knocked = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(listener.fileno(), knocked.set)
    except NotImplementedError:  # Windows
        return
    try:
        await knocked.wait()
    finally:
        loop.remove_reader(listener.fileno())
