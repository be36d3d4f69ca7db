"""The terminal: `botyard chat` and `botyard ask`."""

from typing import ClassVar

from botyard.bots.channel_settings import ChannelSettings
from botyard.chat import Person
from botyard.gateway.channel import Plugin


class TerminalSettings(ChannelSettings):
    implied: ClassVar[bool] = True
    watched: ClassVar[bool] = True
    has_outbox: ClassVar[bool] = False

    def role_of(self, person: Person) -> str:
        return "admin"


plugin = Plugin(settings=TerminalSettings)
