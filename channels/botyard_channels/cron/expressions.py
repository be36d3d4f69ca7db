"""Cron expressions and wall-clock times, as instants that are right across daylight saving."""

import math
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * sun",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def checked(expression: str) -> str:
    """The expression with its five fields. Raises ValueError for one that can never be due."""
    fields = _NICKNAMES.get(expression.strip(), expression).split()
    try:
        if len(fields) != 5:
            raise CronSimError("it needs five fields; for seconds, use `every`")
        next(CronSim(" ".join(fields), datetime(2000, 1, 1)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(
            f'"{expression}" is not a cron expression ({str(error).lower() or "no date fits"}); '
            'write minute, hour, day, month and weekday, like "0 9 * * mon"'
        ) from None
    return " ".join(fields)


def instant(when: datetime, zone: ZoneInfo) -> float:
    """A time without an offset is on the wall clock in `zone`.

    One that the clocks show twice means the first; one that they skip means the end of the gap.
    """
    if when.tzinfo:
        return when.timestamp()
    while not (shown := _shown(when, zone)):
        when = when.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return shown[0]


def next_match(expression: str, zone: ZoneInfo, after: float) -> float:
    """An expression for every hour follows real time; any other fires once per wall-clock time.

    cronsim only ever sees wall-clock times: with a zone, it misses slots in a half-hour change.
    """
    # If the clocks are about to go back, times before the present one will be shown again.
    soon = 3 * 3600
    start = min(wall(after, zone), wall(after + soon, zone) - timedelta(seconds=soon))
    matches, best = CronSim(expression, start), math.inf
    for match in matches:
        times = _shown(match, zone) if len(matches.hours) == 24 else [instant(match, zone)]
        best = min([best, *(time for time in times if time > after)])
        if times and times[0] > after:
            break
    return best


def wall(at: float, zone: ZoneInfo) -> datetime:
    return datetime.fromtimestamp(at, zone).replace(tzinfo=None)


def _shown(when: datetime, zone: ZoneInfo) -> list[float]:
    """When the clocks show `when`: once, twice or never."""
    times = {when.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)}
    return sorted(time for time in times if wall(time, zone) == when)
