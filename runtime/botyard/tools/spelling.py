"""How a tool's name is spelled for a provider and in a script."""

import re

from botyard.messages import derive_id


def wire_name(name: str) -> str:
    """Returns a stable name that every provider accepts: `name` itself wherever that is legal."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    return f"{_legal_start(name)}_{derive_id(name)[:8]}"


def _legal_start(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)[:55]


def function_name(name: str) -> str:
    """Returns how a script spells a name."""
    return re.sub(r"\W|^(?=\d)", "_", name)


def is_of_server(name: str, server: str) -> bool:
    """Whether a name is one of a server's, as configuration, a model or a script spells it."""
    prefix = f"{server}__"
    return name.startswith((prefix, _legal_start(prefix), function_name(prefix)))
