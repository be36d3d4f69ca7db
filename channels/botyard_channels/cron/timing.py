"""When a job is due."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from botyard.store.schedules import Timing
from botyard_channels.cron.expressions import instant, next_match, wall


@dataclass(frozen=True, slots=True)
class Span:
    """Slots in a row."""

    first: float
    last: float
    count: int


def first(timing: Timing, now: float) -> float | None:
    """The first slot of a schedule that begins now. Only a single time may lie in the past."""
    if timing.at is None:
        return following(timing, math.floor(now))
    if timing.every and timing.at < now:
        return following(timing, due(timing, timing.at, now)[1])
    return timing.at


def following(timing: Timing, slot: float) -> float | None:
    zone = ZoneInfo(timing.zone)
    if timing.schedule:
        return next_match(timing.schedule, zone, slot)
    if timing.every and timing.at and _keeps_time_of_day(timing):
        steps = round((slot - timing.at) / timing.every) + 1
        return instant(wall(timing.at, zone) + timedelta(seconds=steps * timing.every), zone)
    return slot + timing.every if timing.every else None


def due(timing: Timing, start: float, now: float) -> tuple[Span | None, float]:
    """Of the slots from `start` up to `now`: all but the latest, and the latest."""
    count, previous, latest = 0, start, start
    if timing.every and not _keeps_time_of_day(timing):
        count = int((now - start) // timing.every)
        latest = start + count * timing.every
        previous = latest - timing.every
    else:
        while (after := following(timing, latest)) is not None and after <= now:
            count, previous, latest = count + 1, latest, after
    return Span(start, previous, count) if count else None, latest


def shortest_gap(timing: Timing, start: float) -> float:
    """Between any two of the hundred slots from `start` on, which is more than an hour's."""
    gap = math.inf
    for _ in range(100):
        if (after := following(timing, start)) is None:
            break
        gap, start = min(gap, after - start), after
    return gap


def local(at: float, zone: str) -> str:
    """Like `Mon 2026-03-30 09:00 Europe/Berlin`."""
    time = datetime.fromtimestamp(at, ZoneInfo(zone))
    return f"{time:%a %Y-%m-%d %H:%M}{f':{time:%S}' if time.second else ''} {zone}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds % size == 0:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.10g}s"


def spelled(timing: Timing | None) -> str:
    if timing is None:
        return "on demand"
    return timing.schedule or (f"every {duration(timing.every)}" if timing.every else "once")


def _keeps_time_of_day(timing: Timing) -> bool:
    """Whole days from a given time are calendar days. Any other interval is elapsed time."""
    return bool(timing.at and timing.every and timing.every % 86_400 == 0)
