"""Lua procedures, assembled from the files in `lua/`."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files


@dataclass(frozen=True)
class Script:
    """Each file adds procedures to the table `P`; a call names one of them.

    A lost connection repeats a call, so every procedure must be safe to run twice.
    """

    parts: tuple[str, ...]

    def plus(self, part: str) -> "Script":
        return Script((*self.parts, part))

    @cached_property
    def source(self) -> str:
        folder = files("botyard.store") / "lua"
        texts = [(folder / f"{part}.lua").read_text("utf-8") for part in self.parts]
        return "\n".join([*texts, "return P[ARGV[1]](unpack(ARGV, 2))"])

    @cached_property
    def sha(self) -> str:
        return hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()


CORE = Script(("base", "ledger", "queue", "inbox", "post", "journal"))
"""The procedures that can also be ops."""
