"""What a chat command is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass

from botyard.bots.bot import Bot
from botyard.chat import Chat, Person
from botyard.gateway.channel import Incoming
from botyard.store.connection import Op
from botyard.store.store import Store


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    bot: Bot
    store: Store
    message: Incoming
    role: str

    @property
    def chat(self) -> Chat:
        return self.message.chat

    @property
    def person(self) -> Person:
        return self.message.person

    @property
    def admin(self) -> bool:
        return self.role == "admin"


@dataclass(frozen=True, slots=True)
class Result:
    """A command only reads. Its `ops` are written for it, once however often it is delivered."""

    text: str
    ops: Sequence[Op] = ()
    quiet: bool = False
    """The worker will tell the chat, so `text` is only for a caller that must answer at once."""
