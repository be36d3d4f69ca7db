"""Commands that stop the bot, start it anew, or put a person in its place."""

from botyard.gateway.commands.request import Request, Result
from botyard.gateway.people import name_of
from botyard.inputs import Cancel, Message
from botyard.store.chats import Chats
from botyard.store.connection import Op
from botyard.store.roster import worker_hosts
from botyard.store.sessions import Session


async def stop(request: Request) -> Result:
    session, owners = await _work(request)
    if not session or not owners:
        return Result("Nothing is running.")
    everyone = _commands_all(request)
    cancel = [_cancelling(request, session, everyone)]
    if everyone or owners[0] == request.person.id:
        if await worker_hosts(request.store.connection):
            return Result("Stopping.", cancel, quiet=True)
        return Result("No worker is running now. This will be stopped before it goes on.", cancel)
    refusal = "Only the person who began this run, or an admin, can stop it."
    if request.person.id in owners:
        return Result(f"{refusal} I dropped your own waiting messages.", cancel)
    return Result(refusal)


async def new(request: Request) -> Result:
    session, owners = await _work(request)
    concerned = set(owners) or {session.owner if session else ""}
    if not _commands_all(request) and concerned - {request.person.id, ""}:
        return Result("Only the person who began the last run, or an admin, can start anew.")
    cancel = [_cancelling(request, session, _commands_all(request))] if session and owners else []
    opening = request.store.sessions.opening(request.chat, request.id, fresh=True)
    return Result("Started a new session.", [*cancel, opening])


def may_take_over(request: Request) -> bool:
    return request.chat.shared and (request.admin or bool(request.bot.roles[request.role].approve))


async def takeover(request: Request) -> Result:
    if not may_take_over(request):
        return Result("Only staff can take a chat over, and only a shared one.")
    session, owners = await _work(request)
    cancel = [_cancelling(request, session, everyone=True)] if session and owners else []
    name = name_of(request.person)
    return Result(
        f"{name} has taken over. I will listen, and answer again after /handback.",
        [Chats.holding(request.chat, name), *cancel],
    )


async def handback(request: Request) -> Result:
    if not may_take_over(request):
        return Result("Only staff can hand a chat back, and only a shared one.")
    if not await Chats(request.store.connection).held_by(request.chat):
        return Result("Nobody has taken this chat over.")
    return Result("I am answering here again.", [Chats.releasing(request.chat)])


async def _work(request: Request) -> tuple[Session | None, list[str]]:
    """The chat's session, and whose work it has: first the run's, then what is queued."""
    store = request.store
    session = await store.sessions.current(request.chat)
    if session is None:
        return None, []
    # Work moves from the inbox to a run, so reading in this order cannot miss it.
    waiting = await store.inbox.waiting(session.id)
    session = await store.sessions.get(session.id) or session
    at_work = [session.owner] if session.state in ("running", "waiting") else []
    queued = (m for m in waiting.values() if isinstance(m, Message) and m.mode != "inject")
    return session, [*at_work, *(message.person.id for message in queued)]


def _commands_all(request: Request) -> bool:
    return request.admin or not request.chat.shared


def _cancelling(request: Request, session: Session, everyone: bool) -> Op:
    return request.store.inbox.putting(session.id, Cancel(request.id, request.person, everyone))
