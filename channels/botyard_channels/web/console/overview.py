"""The first page: the queue, each bot's health, and what happened last."""

from dataclasses import dataclass

from starlette.responses import Response

from botyard.bots.bot import Bot
from botyard.cli.service import plugins
from botyard.gateway.health import Finding, findings
from botyard.models.providers import missing_model
from botyard.store.ledger import Amount, today
from botyard.store.outbox import Outbox
from botyard_channels.web.console.history import latest_sessions
from botyard_channels.web.console.visit import Visit

_RECENT = 6


@dataclass(frozen=True, slots=True)
class BotCard:
    name: str
    bot: Bot | None
    """None for a definition that has never loaded."""
    parts: list[Finding]
    spent: Amount

    @property
    def state(self) -> str:
        if self.bot is None:
            return "broken"
        faults = [part for part in self.parts if not part.ok and not part.detail.startswith("off:")]
        if any(fault.vital for fault in faults):
            return "unhealthy"
        return "degraded" if faults else "healthy"


async def show(visit: Visit) -> Response:
    project, store = visit.project, visit.store
    found = await findings(project, store, plugins())
    cards = []
    for name in sorted({*project.bots, *project.problems}):
        bot, parts = project.bots.get(name), [part for part in found if part.bot == name]
        if bot and (missing := missing_model(bot.settings.model, project.env)):
            parts.append(Finding(name, "model", False, missing, vital=True))
        cards.append(BotCard(name, bot, parts, await store.ledger.spent(name, today())))
    totals = await store.journal.totals()
    return await visit.page(
        "overview.html",
        cards=cards,
        backlog=await store.queue.backlog(),
        runs=sum(totals.values()),
        troubled=sum(n for (_, state, _), n in totals.items() if state in ("failed", "stopped")),
        undelivered=await Outbox(store.connection).undelivered_count(),
        rows=await latest_sessions(store, _RECENT),
    )
