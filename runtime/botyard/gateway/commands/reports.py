"""Commands that only tell."""

from botyard.events import RunStarted
from botyard.gateway.commands.request import Request, Result
from botyard.inputs import Message
from botyard.store.chats import Chats
from botyard.store.ledger import Amount, today
from botyard.tools.policy import matches

_STATES = {None: "Idle.", "running": "Working.", "waiting": "Waiting for an approval."}


async def status(request: Request) -> Result:
    store, lines = request.store, ["Idle."]
    if session := await store.sessions.current(request.chat):
        waiting = (await store.inbox.waiting(session.id)).values()
        queued = sum(isinstance(item, Message) and item.mode != "inject" for item in waiting)
        lines = [_STATES.get(session.state, f"Idle. The last run's state: {session.state}.")]
        lines += [f"Messages waiting: {queued}"] if queued else []
        lines += [f"Session: {session.id}"]
    if holder := await Chats(store.connection).held_by(request.chat):
        lines += [f"Taken over by {holder}."]
    return Result("\n".join([*lines, f"Your role: {request.role}"]))


async def usage(request: Request) -> Result:
    bot, ledger = request.bot, request.store.ledger
    limits = bot.limits_for(request.person)
    own = await ledger.spent(bot.name, today(), request.person.id)
    lines = [f"You today (UTC): {_spend(own, limits.usd_per_user_day)}"]
    if request.admin:
        total = await ledger.spent(bot.name, today())
        lines += [f"Everyone: {_spend(total, limits.usd_per_day)}"]
    return Result("\n".join(lines))


def _spend(amount: Amount, cap: float) -> str:
    if amount.tokens and not amount.usd:  # the model is free, or its price is unknown
        return f"{amount.tokens:,} tokens"
    return f"{amount.tokens:,} tokens, ${amount.usd:.4f} of ${cap:.2f}"


async def skills(request: Request) -> Result:
    offered = request.bot.profile(request.chat).skills
    lines = [
        f"{name}: {' '.join(skill.description.split())[:200]}"
        for name, skill in sorted(request.bot.skills.items())
        if matches(name, offered)
    ]
    return Result("\n".join(lines) or "I have no skills here.")


async def trace(request: Request) -> Result:
    """Only a run of this session, so that nothing from a private chat is shown in a shared one."""
    from botyard.agent.trace import trace_text

    journal = request.store.journal
    if session := await request.store.sessions.current(request.chat):
        async for _, fact in journal.read_back(session.id):
            own = isinstance(fact, RunStarted) and fact.person.id == request.person.id
            if own and (record := await journal.run(fact.run)):
                return Result(trace_text(record))
    return Result("You have no run in this session yet.")
