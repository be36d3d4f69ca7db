"""What a model costs and how much it can read: from its settings, else from genai-prices."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from botyard.bots.model_settings import ModelSettings, Price
from botyard.events import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Ollama's is the least that it allots; it drops what does not fit, and reports no error.
_OWN_MACHINE_WINDOWS = {"ollama": 4096, "local": 16_384}
_UNKNOWN_WINDOW = 128_000
_LISTED_AS = {"gemini": "google", "xai": "x-ai"}
_HOSTED_NAME = re.compile(r"(?i)gpt-\d|o\d\b|claude|gemini|grok|deepseek-(chat|reasoner|flash|v)")


def on_loopback(url: str | None) -> bool:
    return urlsplit(url or "").hostname in ("localhost", "127.0.0.1", "::1")


class Tariff:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._listed: ModelInfo | None = None
        self._price = settings.price
        self._window = settings.context_window
        if settings.provider in _OWN_MACHINE_WINDOWS:
            self._price = self._price or Price(input=0, output=0)
            self._window = self._window or _OWN_MACHINE_WINDOWS[settings.provider]

    def look_up(self) -> None:
        """Blocks. The list is slow to load and large, so it is read only where it can help."""
        settings = self._settings
        if self._price and self._window:
            return
        places: list[tuple[str | None, str | None]]
        if settings.provider != "openai-compatible":
            places = [(_LISTED_AS.get(settings.provider, settings.provider), None)]
        elif not on_loopback(settings.base_url) or _HOSTED_NAME.match(settings.name):
            places = [(None, settings.base_url), (None, None)]  # the second is for a proxy
        else:
            return
        from genai_prices.data_snapshot import get_snapshot

        for place in places:
            with suppress(LookupError):
                _, self._listed = get_snapshot().find_provider_model(settings.name, None, *place)
                self._window = self._window or self._listed.context_window
                return

    @property
    def context_window(self) -> int:
        return self._window or _UNKNOWN_WINDOW

    def cost(self, usage: Usage) -> float | None:
        if self._price:
            return (usage.input * self._price.input + usage.output * self._price.output) / 1e6
        if self._listed is None:
            return None
        # The library's own sum takes 0.2 ms, and this runs twice a step.
        prices = self._listed.get_prices(datetime.now(UTC))
        parts = (
            (usage.input - usage.cache_read - usage.cache_write, prices.input_mtok),
            (usage.cache_read, prices.cache_read_mtok or prices.input_mtok),
            (usage.cache_write, prices.cache_write_mtok or prices.input_mtok),
            (usage.output, prices.output_mtok),
        )
        return sum(tokens * _rate(price, usage.input) for tokens, price in parts) / 1e6


def _rate(price: Any, prompt_tokens: int) -> float:
    """A price with tiers depends on the length of the prompt."""
    if hasattr(price, "tiers"):
        reached = [tier.price for tier in price.tiers if prompt_tokens > tier.start]
        price = reached[-1] if reached else price.base
    return float(price or 0)
