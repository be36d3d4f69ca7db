"""What every channel's table in bot.toml has in common. A channel adds its keys in a subclass."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from botyard.bots.settings import Limits
from botyard.bots.table import Table
from botyard.chat import Chat, Person

if TYPE_CHECKING:
    from botyard.bots.bot import Bot

Exposure = Literal["discover", "all", "auto"]
"""A base set plus `discover_tools`; the whole catalog; or the whole catalog while it fits."""


@dataclass(frozen=True, slots=True)
class Profile:
    """How a bot presents itself in one chat."""

    exposure: Exposure = "discover"
    base: tuple[str, ...] | None = None
    """Stands in for `[tools] base`."""
    tools: tuple[str, ...] = ("*",)
    """Narrows the tools of every role."""
    skills: tuple[str, ...] = ("*",)
    instructions: str = ""
    """Added to AGENTS.md."""


class ChannelSettings(Table):
    implied: ClassVar[bool] = False
    """The channel exists for every bot, with or without its table."""
    watched: ClassVar[bool] = False
    """Someone watches its runs, so `hard_stop` applies and not `non_interactive_hard_stop`."""
    has_outbox: ClassVar[bool] = True
    """False for a channel that shows replies by following the journal."""

    allow: tuple[str, ...] = ()
    admins: tuple[str, ...] = ()
    allow_bots: bool = False
    base: tuple[str, ...] | None = None
    exposure: Exposure = "discover"

    @property
    def off(self) -> str:
        """Why the channel is left off, such as a token that is not set. Empty when it is on."""
        return ""

    def verify(self, bot: "Bot") -> None:
        """Checks what refers to the rest of the bot. Raises `ValueError("key: problem")`."""

    def role_of(self, person: Person) -> str | None:
        """The role that this table gives to one of the channel's own people."""
        names = {person.user, *person.groups}
        if not names.isdisjoint(self.admins):
            return "admin"
        return "member" if "*" in self.allow or not names.isdisjoint(self.allow) else None

    def limits_for(self, person: Person, limits: Limits) -> Limits:
        """The limits of a run that one of the channel's own people begins."""
        return limits

    def profile(self, desk: str) -> Profile:
        return Profile(self.exposure, self.base)

    def chat(self, bot: str, channel: str, target: str) -> Chat:
        """The chat that configuration means by `channel:target`. Raises ValueError for none."""
        return Chat(bot, channel, target)

    def admin_chats(self, bot: str, channel: str) -> list[Chat]:
        """Where the admins can be reached in private."""
        return [self.chat(bot, channel, admin) for admin in self.admins]
