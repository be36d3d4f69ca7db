"""The tables of bot.toml that belong to no channel, with their defaults."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr

from botyard.bots.builtin_settings import BuiltinSettings
from botyard.bots.model_settings import ModelSettings
from botyard.bots.table import Address, Duration, Table, TimeZone

Patterns = tuple[str, ...]


class ToolRules(Table):
    base: Patterns = ()
    deny: Patterns = ()
    auto: Patterns = ()
    ask: Patterns = ()
    repeatable: Patterns = ()
    private: Patterns = ()
    untrusted: Patterns = ()
    distrust: Patterns = ()
    """MCP servers whose own read-only marks are not believed."""
    aliases: dict[str, dict[str, dict[str, str]]] = {}
    """Tool pattern, then argument, then what models write and what it stands for."""
    timeout: Duration = 120
    max_loaded: PositiveInt = 40
    catalog_tokens: PositiveInt = 20_000
    """With exposure `auto`, a catalog up to this size is shown whole."""
    search: Literal["lexical", "semantic"] = "lexical"


class Role(Table):
    tools: Patterns = ("*",)
    approve: Patterns = ()
    read_only: bool = False
    members: tuple[Address, ...] = ()


BUILT_IN_ROLES: dict[str, dict[str, object]] = {
    "admin": {"approve": ("*",)},
    "member": {},
    "reader": {"read_only": True},
}


class WarnAfter(Table):
    failures: PositiveInt = 3
    no_progress: PositiveInt = 2


class StopAfter(Table):
    failures: PositiveInt = 8
    no_progress: PositiveInt = 5


class Guardrails(Table):
    warn_after: WarnAfter = Field(default_factory=WarnAfter)
    stop_after: StopAfter = Field(default_factory=StopAfter)
    hard_stop: bool = False
    non_interactive_hard_stop: bool = True


class Limits(Table):
    steps: PositiveInt = 30
    seconds: PositiveFloat = 600
    result_bytes: int = Field(default=32_000, ge=200)
    usd_per_run: NonNegativeFloat = 1.0
    usd_per_user_day: NonNegativeFloat = 5.0
    usd_per_day: NonNegativeFloat = 50.0
    tokens_per_run: NonNegativeInt | None = None
    """Unset, a token limit applies only to a model whose price is unknown."""
    tokens_per_user_day: NonNegativeInt | None = None
    tokens_per_day: NonNegativeInt | None = None
    messages_per_minute: PositiveInt = 240
    """From one person."""
    runs_per_user: PositiveInt = 10
    """Model requests at once for one person; more wait their turn."""
    inbox: PositiveInt = 100
    message_chars: PositiveInt = 100_000
    attachment_bytes: PositiveInt = 20_000_000
    reminders: NonNegativeInt = 20
    """Of one person."""
    reminder_interval: Duration = 300
    """The shortest time between two runs of one reminder."""
    model_retries: NonNegativeInt = 5
    delegation_depth: NonNegativeInt = 2


class Compaction(Table):
    threshold: float = Field(default=0.5, gt=0, le=1)
    max_tokens: PositiveInt = 60_000
    target_ratio: float = Field(default=0.2, gt=0, lt=1)
    protect_last: NonNegativeInt = 20
    model: ModelSettings | None = None


class Approvals(Table):
    expire_after: Duration = 86_400


class Transcription(Table):
    base_url: str = "https://api.openai.com/v1"
    api_key: SecretStr | None = None
    name: str = "whisper-1"


class Settings(BuiltinSettings):
    description: str = ""
    timezone: TimeZone = "UTC"
    alerts: tuple[Address, ...] = ()
    """Chats that get alerts and approval requests in place of the admins' private chats."""
    secrets: tuple[SecretStr, ...] = ()
    delegates: tuple[str, ...] = ()
    """The bots that this one may hand work to."""
    retention: Duration | None = None
    model: ModelSettings | None = None
    transcription: Transcription | None = None
    tools: ToolRules = Field(default_factory=ToolRules)
    roles: dict[str, Role] = {}
    guardrails: Guardrails = Field(default_factory=Guardrails)
    limits: Limits = Field(default_factory=Limits)
    compaction: Compaction = Field(default_factory=Compaction)
    approvals: Approvals = Field(default_factory=Approvals)

    def all_roles(self) -> dict[str, Role]:
        """The configured roles laid over the built-in ones."""
        given = {name: role.model_dump(exclude_unset=True) for name, role in self.roles.items()}
        return {
            name: Role.model_validate({**BUILT_IN_ROLES.get(name, {}), **given.get(name, {})})
            for name in {**given, **BUILT_IN_ROLES}
        }
