"""What a pressed button does. Its data is only a claim: the store and the presser's role decide."""

from botyard.bots.bot import Bot
from botyard.chat import Chat, Person
from botyard.events import RunStarted
from botyard.gateway.channel import Answer
from botyard.gateway.people import name_of, scrubbed
from botyard.inputs import Decision
from botyard.store.store import Store
from botyard.tools.policy import may_approve


async def press(bot: Bot, store: Store, chat: Chat, person: Person, data: str) -> Answer:
    role = await store.members.role_of(bot, person)
    if role is None:
        return Answer("You are not allowed to use this bot.")
    action, _, target = bot.secrets.scrub(data).partition(":")
    if action in ("approve", "deny", "allow"):
        return await _decide(bot, store, scrubbed(bot, person), role, action, target)
    if action == "details":
        return await _details(bot, store, person, role, target)
    return Answer("This button no longer does anything.")


async def _decide(
    bot: Bot, store: Store, person: Person, role: str, action: str, target: str
) -> Answer:
    approval = await store.approvals.get(target)
    if approval is None or approval.bot != bot.name:
        return Answer("This request has expired or is unknown.")
    if not may_approve(bot, role, approval.tool):
        return Answer("You are not allowed to decide this request.")
    allow = action == "allow"
    if allow and not (role == "admin" and approval.waivable):
        return Answer("You cannot allow this tool for the whole session.")
    decision = Decision(approval.id, "denied" if action == "deny" else "approved", person, allow)
    verdict, first = await store.approvals.decide(decision)
    if verdict == "expired":
        return Answer("This request has expired. Nothing was run.", settled=True)
    if not first:
        return Answer(f"This request was already {verdict}.", settled=True)
    scope = ", and allowed for the rest of the session" if allow else ""
    return Answer(f"{verdict.capitalize()} by {name_of(person)}{scope}.", settled=True)


async def _details(bot: Bot, store: Store, person: Person, role: str, run: str) -> Answer:
    from botyard.agent.trace import trace_text

    record = await store.journal.run(run)
    session = await store.sessions.get(record.session) if record else None
    if not record or not session or session.chat.bot != bot.name:
        return Answer("That run is no longer on record.")
    start = record.facts[0]
    if role != "admin" and not (isinstance(start, RunStarted) and start.person.id == person.id):
        return Answer("Only the person who began this run, or an admin, can see its details.")
    return Answer(bot.secrets.scrub(trace_text(record)))
