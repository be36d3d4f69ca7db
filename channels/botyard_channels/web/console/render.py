"""The templates and their filters. Everything that a template prints is escaped."""

import json
import time
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from botyard.agent.wording import exact_arguments
from botyard.redaction import mask, mask_args

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from botyard_channels.web.console.markdown import markdown

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    texts = (mask, mask_args, exact_arguments, inline, markdown)
    figures = (ago, utc, usd, number, plural, duration)
    environment.filters.update({one.__name__: one for one in texts + figures})
    return environment


def inline(args: dict[str, Any]) -> str:
    return ", ".join(f"{name}: {json.dumps(arg, ensure_ascii=False)}" for name, arg in args.items())


def ago(at: float) -> str:
    seconds = time.time() - at
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if count := int(abs(seconds) / size + 0.02):
            return f"{count} {unit} ago" if seconds > 0 else f"in {count} {unit}"
    return "just now" if seconds > -1 else f"in {-seconds:.0f} s"


def utc(at: float, shape: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(shape)


def usd(amount: float | None) -> str:
    if amount is None:
        return "no price"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def number(count: float) -> str:
    return f"{count:,.0f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, size, least in (("h", 3600, 5400), ("min", 60, 90), ("s", 1, 1)):
        if seconds >= least:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"
