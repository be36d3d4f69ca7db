"""The events of a session's stream. All are masked, and none holds a tool's result."""

from datetime import UTC, datetime
from string import ascii_letters, digits

from botyard.chat import Live
from botyard.events import CallEnded, Fact
from botyard.redaction import mask
from botyard_channels.web.following import Event
from botyard_channels.web.rows import row_of


def fact_event(_: int, fact: Fact) -> Event | None:
    if (row := row_of(fact)) is None:
        return None
    if isinstance(fact, CallEnded):
        del row["text"]
    time = datetime.fromtimestamp(fact.at, UTC).isoformat(timespec="milliseconds")
    return row["type"], {"time": time, "run": fact.run or None, **row}


def live_event(live: Live) -> Event:
    """Holds the last word or number back: half of an address or a card would not be masked."""
    whole = live.text.rstrip(ascii_letters + digits + "._+-@:~/=").rstrip(digits + " -")
    return "live", {"run": live.run, "type": "live", "text": mask(whole)}
