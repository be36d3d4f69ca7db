"""The templates and their filters. Everything that a template prints is escaped."""

import json
import time
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from botyard.agent.outbound import exact_arguments
from botyard.facts import WaitReason
from botyard.redaction import mask, mask_args
from botyard.text import counted, elapsed
from botyard.web.console.direction import joined
from botyard.web.console.excerpt import excerpt
from botyard.web.console.labels import (
    LABELS,
    REORDERING,
    Labels,
    clock,
    person,
    person_path,
    room,
    shown_name,
)

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, labels: Labels | None = None, **context: Any) -> str:
    LABELS.set(labels or Labels())
    return _environment().get_template(template).render(context)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from botyard.web.console.markdown import markdown, plain

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    texts = (mask, mask_args, exact_arguments, inline, excerpt, joined, markdown, plain, waiting)
    figures = (ago, utc, usd, number)
    labels = (person, person_path, shown_name, room, clock)
    environment.filters.update({one.__name__: one for one in texts + figures + labels})
    environment.filters.update(plural=counted, duration=elapsed)
    return environment


def waiting(reason: WaitReason | None) -> str:
    """Says in words what a run waits for. It is empty for a run that does not wait."""
    words = {
        "approval": "an approval",
        "question": "an answer",
        "delegation": "delegated work",
        "model": "the model",
        "server": "a server to start",
    }
    return f"waiting for {words.get(reason, reason)}" if reason else ""


def inline(args: dict[str, Any]) -> str:
    """Returns arguments on one line. Characters that would reorder it are spelled out."""
    line = ", ".join(f"{name}: {json.dumps(arg, ensure_ascii=False)}" for name, arg in args.items())
    return REORDERING.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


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
    amount = round(amount, 9)  # A sum that was reached in two ways must round to the same cent.
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def number(count: float) -> str:
    return f"{count:,.0f}"
