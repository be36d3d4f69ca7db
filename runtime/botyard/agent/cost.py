"""What a run's model requests came to."""

from collections.abc import Iterable
from dataclasses import dataclass

from botyard.events import Compacted, Fact, Replied


@dataclass(frozen=True, slots=True)
class Cost:
    tokens: int
    usd: float | None
    """None when any price is unknown: a part is never passed off as the sum."""


def cost_of(facts: Iterable[Fact]) -> Cost:
    paid = [fact for fact in facts if isinstance(fact, Replied | Compacted) and fact.model]
    prices = [fact.usd for fact in paid if fact.usd is not None]
    usd = round(sum(prices), 6) if len(prices) == len(paid) else None
    return Cost(sum(fact.usage.total for fact in paid), usd)
