"""Spend and reservations, atomic across workers. See lua/ledger.lua."""

import asyncio
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal

from botyard.store.connection import Connection, Op
from botyard.store.queue import Lease, LeaseLost

_MICRO = 1_000_000
_UNLIMITED = 2**52
_DAY = 86_400


@dataclass(frozen=True, slots=True)
class Amount:
    usd: float = 0
    tokens: int = 0


@dataclass(frozen=True, slots=True)
class Account:
    kind: Literal["run", "person", "bot"]
    key: str
    name: str
    usd: float
    tokens: int | None
    requests: int | None = None
    """How many reservations it may hold at once."""


@dataclass(frozen=True, slots=True)
class Over:
    """A reservation that would not fit even if nobody else held one."""

    account: Account
    left: Amount


def today() -> date:
    """Days of spend are UTC days."""
    return datetime.now(UTC).date()


def run_key(run: str) -> str:
    return f"by:purse:{run}"


def day_key(bot: str, day: date) -> str:
    return f"by:spend:{bot}:{day}"


class Ledger:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    async def reserve(
        self, lease: Lease, amount: Amount, accounts: Sequence[Account]
    ) -> Literal["ok", "wait"] | Over:
        """`wait` means that only reservations of other runs are in the way."""
        hold = {
            "usd": _micro(amount.usd),
            "tokens": amount.tokens,
            "accounts": [
                {
                    "key": account.key,
                    "name": account.name,
                    "usd": min(round(account.usd * _MICRO), _UNLIMITED),
                    "tokens": _UNLIMITED if account.tokens is None else account.tokens,
                    "requests": account.requests or _UNLIMITED,
                    "ttl": (7 if account.kind == "run" else 400) * _DAY,
                }
                for account in accounts
            ],
        }
        match await self._redis.call("reserve", lease.session.id, lease.fence, json.dumps(hold)):
            case ["ok"]:
                return "ok"
            case ["wait"]:
                return "wait"
            case ["over", number, usd, tokens]:
                return Over(accounts[number - 1], Amount(usd / _MICRO, tokens))
        raise LeaseLost

    @staticmethod
    def settling(session: str, amount: Amount) -> Op:
        """Replaces the session's reservation with what was really spent."""
        return ("settle", session, _micro(amount.usd), amount.tokens)

    async def spent(self, bot: str, day: date, person: str = "") -> Amount:
        """On one day, by one person or job, or else by the whole bot."""
        usd, tokens = await self._redis.execute(
            "HMGET", day_key(bot, day), f"{person}|spent_usd", f"{person}|spent_tokens"
        )
        return Amount(int(usd or 0) / _MICRO, int(tokens or 0))

    async def by_day(self, bot: str, days: Sequence[date]) -> list[Amount]:
        return await asyncio.gather(*(self.spent(bot, day) for day in days))


def _micro(usd: float) -> int:
    return math.ceil(round(usd * _MICRO, 3))
