"""Reserves the most that a model request can cost, before it is made."""

import asyncio
import random

from botyard.agent.scene import Scene
from botyard.events import Usage
from botyard.models.protocol import Model
from botyard.store.ledger import Account, Amount, Over, day_key, run_key, today

TOKENS_WITHOUT_PRICE = {"run": 1_000_000, "person": 3_000_000, "bot": 50_000_000}
"""The limits for a model whose price is unknown, where bot.toml sets no token limit."""
_SHORTEST_REPLY = 256


class OverBudget(Exception):
    def __init__(self, account: Account, *, in_tokens: bool, priced: bool) -> None:
        self.account = account
        amount = f"{account.tokens:,} tokens" if in_tokens else f"${account.usd:g}"
        limit = {
            "run": f"the budget of {amount} for one run",
            "person": f"the daily budget of {amount} for {account.name}",
            "bot": f"this bot's daily budget of {amount}",
        }[account.kind]
        anew = " It starts anew at 00:00 UTC."
        resets = " A long history costs more: /new clears it." if account.kind == "run" else anew
        unpriced = "" if priced else " Tokens are counted because the model's price is unknown."
        super().__init__(f"the next step could pass {limit}.{resets}{unpriced}")


async def reserve(scene: Scene, model: Model, input_tokens: int) -> int:
    """Returns how many tokens the reply may take: fewer than usual when little is left.

    Waits while only other runs' reservations are in the way. Raises `OverBudget`.
    """
    output, pause = model.max_tokens, 0.02
    while True:
        usd = _worst_cost(model, input_tokens, output)
        amount = Amount(usd or 0, input_tokens + output)
        accounts = _accounts(scene, priced=usd is not None)
        match await scene.log.store.ledger.reserve(scene.log.lease, amount, accounts):
            case "ok":
                return output
            case "wait":
                await asyncio.sleep(pause * random.uniform(0.5, 1.5))
                pause = min(pause * 1.5, 1)
            case Over(account, left):
                if output <= _SHORTEST_REPLY:
                    in_tokens = amount.tokens > left.tokens
                    raise OverBudget(account, in_tokens=in_tokens, priced=usd is not None)
                output = max(output // 2, _SHORTEST_REPLY)


def _worst_cost(model: Model, input_tokens: int, output: int) -> float | None:
    plain = model.cost(Usage(input_tokens, output))
    if not plain:
        return plain
    return max(plain, model.cost(Usage(input_tokens, output, cache_write=input_tokens)) or 0)


def _accounts(scene: Scene, *, priced: bool) -> list[Account]:
    person, payer = scene.run.start.person, scene.payer
    limits, day = payer.limits_for(person), day_key(payer.name, today())

    def tokens(kind: str, limit: int | None) -> int | None:
        return TOKENS_WITHOUT_PRICE[kind] if limit is None and not priced else limit

    purse = run_key(scene.run.lineage.purse)
    per_person = (limits.usd_per_user_day, tokens("person", limits.tokens_per_user_day))
    return [
        Account("bot", day, "", limits.usd_per_day, tokens("bot", limits.tokens_per_day)),
        Account("person", day, person.id, *per_person, requests=limits.runs_per_user),
        Account("run", purse, "", limits.usd_per_run, tokens("run", limits.tokens_per_run)),
    ]
