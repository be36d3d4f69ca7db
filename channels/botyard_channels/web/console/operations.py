"""The pages where an operator looks after things: approvals, cron and undelivered messages."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.responses import Response

from botyard.events import Approval, CallEnded
from botyard.gateway.buttons import press
from botyard.store.outbox import Outbox
from botyard.store.store import Store
from botyard_channels.cron.overview import list_jobs, recent_slots
from botyard_channels.web.console.visit import OPERATOR, Visit, operator_chat

_SHOWN = 100


async def approvals(visit: Visit) -> Response:
    pending = (await visit.store.approvals.pending())[:_SHOWN]
    proposed = await asyncio.gather(*(_is_proposal(visit.store, one) for one in pending))
    proposals = [one for one, is_one in zip(pending, proposed, strict=True) if is_one]
    blocking = [one for one in pending if one not in proposals]
    return await visit.page("approvals.html", blocking=blocking, proposals=proposals)


async def decide(visit: Visit, approval: str) -> Response:
    found, choice = await visit.store.approvals.get(approval), visit.form.get("decision")
    if choice not in ("approve", "deny", "allow"):
        raise HTTPException(422, "The decision must be approve, deny or allow.")
    if found is None:
        return visit.redirect("/approvals", "This request has expired or is unknown.")
    bot = visit.bot(found.bot)
    answer = await press(
        bot, visit.store, operator_chat(bot.name), OPERATOR, f"{choice}:{found.id}"
    )
    chat = visit.form.get("chat")
    return visit.redirect(
        f"/chat/{chat}" if chat in visit.project.bots else "/approvals", answer.text
    )


async def cron(visit: Visit) -> Response:
    bots, store = list(visit.project.bots.values()), visit.store
    jobs = [job for bot in bots for job in await list_jobs(bot, store)]
    slots = [(bot.name, slot) for bot in bots for slot in await recent_slots(bot, store)]
    slots.sort(key=lambda one: one[1].at, reverse=True)
    return await visit.page("cron.html", jobs=jobs, slots=slots[:_SHOWN])


async def undelivered(visit: Visit) -> Response:
    every = await Outbox(visit.store.connection).undelivered()
    return await visit.page("undelivered.html", shown=every[:_SHOWN], count=len(every))


async def settle(visit: Visit, message: str) -> Response:
    outbox = Outbox(visit.store.connection)
    match visit.form.get("action"):
        case "retry":
            done = await outbox.retry(message) and "The message is queued again."
        case "drop":
            done = await outbox.drop(message) and "The message was dropped."
        case _:
            raise HTTPException(422, "The action must be retry or drop.")
    return visit.redirect("/undelivered", done or "That message was dealt with already.")


async def _is_proposal(store: Store, approval: Approval) -> bool:
    record = await store.journal.run(approval.run)
    facts = record.facts if record else ()
    return any(isinstance(fact, CallEnded) and fact.call == approval.id for fact in facts)
