"""The tables of bot.toml that set up built-in tools."""

from typing import Literal, Self

from pydantic import SecretStr, model_validator

from botyard.bots.table import Duration, Table


class WebSearch(Table):
    provider: Literal["searxng", "brave"]
    base_url: str = ""
    api_key: SecretStr | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.provider == "brave" and not self.api_key:
            raise ValueError('brave needs a key; add api_key = "${BRAVE_API_KEY}"')
        if (self.base_url or self.provider == "searxng") and not self.base_url.startswith(
            ("http://", "https://")
        ):
            raise ValueError('base_url must be an address, like "http://127.0.0.1:8888"')
        return self


class BuiltinSettings(Table):
    shell: bool = False
    web_search: WebSearch | None = None
    audit_retention: Duration = 365 * 86_400
    """The age at which an audit line goes, once erasure or retention has taken its run."""
