"""The `[model]` table."""

from pydantic import NonNegativeFloat, PositiveInt, SecretStr

from botyard.bots.table import Table


class Price(Table):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat


class ModelSettings(Table):
    provider: str
    name: str = ""
    base_url: str | None = None
    api_key: SecretStr | None = None
    context_window: PositiveInt | None = None
    max_tokens: PositiveInt = 4096
    price: Price | None = None
    fallback: tuple["ModelSettings", ...] = ()
