"""Erases what a bot holds about a person. Doing it again finishes what a crash left."""

import asyncio
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.chat import Outgoing, Person, derive_id
from botyard.events import CallEnded, Heard, RunStarted
from botyard.inputs import Cancel
from botyard.store.connection import Op
from botyard.store.erasure import Erasures
from botyard.store.memory import Memory
from botyard.store.rewrite import Rewrite
from botyard.store.schedules import Schedules
from botyard.store.sessions import Session
from botyard.store.store import Store
from botyard.worker.redacting import runs_of, without_person, without_quote

PATIENCE_SECONDS = 20
"""How long a worker may keep a session before it is fenced off. It may be amid someone's write."""


async def erase_person(project: Project, store: Store, bot: Bot, person: str) -> Counter[str]:
    """Returns how many sessions, notes, tasks, files and reminders it touched."""
    erasures, schedules = Erasures(store.connection), Schedules(store.connection)
    counts = Counter(reminder=await schedules.erase_person(bot.name, person))
    sessions = await _sessions(store, bot.name, project.bots, person)
    runs = await _erase_sessions(store, bot, person, sessions)

    # Meanwhile a run may have delegated, and delegated work that ends reports to its caller.
    newer = await _sessions(store, bot.name, project.bots, person)
    sessions += newer
    rooms = {session.chat.id for session in sessions if session.chat.channel == "delegation"}
    callers = [session for session in sessions if session.room in rooms]
    for again in (newer, callers):
        runs |= await _erase_sessions(store, bot, person, again)
    counts["session"] = len({session.id for session in sessions})
    chats = [*(session.chat for session in sessions), *bot.admin_chats]

    # Until now a run could still add to the rest.
    counts["reminder"] += await schedules.erase_person(bot.name, person)
    counts.update(one.kind for one in await Memory(store.connection).erase_person(bot.name, person))
    private = {session.chat.key for session in sessions if not session.chat.shared}
    late = [op for message, op in await erasures.mail(chats) if message.run in runs]
    failed = [op for message, op in await erasures.mail(()) if message.chat.key in private]
    await store.apply([*late, *failed, *erasures.unpairing(bot.name, person)])
    return +counts


async def _sessions(store: Store, bot: str, bots: Iterable[str], person: str) -> list[Session]:
    """Those the person spoke in, what the bot delegated for them, and the rest of those rooms."""
    found = {session.id: session async for session in store.sessions.of_person(bot, person)}
    for other in list(bots):
        async for session in store.sessions.of_person(other, person):
            # A delegated chat's id is its caller's room, which begins with the caller's name.
            callers = (room.partition(":")[0] for room in session.chat.id.split(":delegation:"))
            if session.chat.channel == "delegation" and bot in callers:
                found[session.id] = session
    for room in {session.room for session in found.values()}:
        found |= {session.id: session async for session in store.sessions.of_room(room)}
    return list(found.values())


async def _erase_sessions(
    store: Store, bot: Bot, person: str, sessions: Sequence[Session]
) -> set[str]:
    """Returns the runs that it erased."""
    for session in sessions:
        if session.busy:
            cancel = Cancel(derive_id(session.id, "erase", time.time()), Person(person))
            await store.apply([store.inbox.putting(session.id, cancel)])
    told = {derive_id(session.id, "told") for session in sessions}
    chats = [*(session.chat for session in sessions), *bot.admin_chats]
    mail = await Erasures(store.connection).mail(chats)
    runs: set[str] = set()
    # A reminder's session goes last: only it tells which words in a room were the reminder's.
    for session in sorted(sessions, key=lambda session: session.chat.channel == "cron"):
        runs |= await _erase_session(Rewrite(store, session), person, told, mail)
    return runs


async def _erase_session(
    rewrite: Rewrite, person: str, told: Collection[str], mail: Sequence[tuple[Outgoing, Op]]
) -> set[str]:
    """Returns the runs that it erased."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while await rewrite.read():
        session, facts = rewrite.session, rewrite.facts
        runs = runs_of(facts, person)
        heard = (fact.message for fact in facts.values() if isinstance(fact, Heard))
        messages = [*heard, *rewrite.inbox.values()]
        words = "\0".join(message.text for message in messages if message.person.id == person)
        remaining = without_person(facts, session.length, person, words, told)
        dropped = [n for n, message in rewrite.inbox.items() if message.person.id == person]
        people = {message.person.id for message in messages}
        people |= {f.person.id for f in facts.values() if isinstance(f, RunStarted)}
        close = people == {person} if session.chat.shared else people <= {person}
        if close:
            remaining = {n: fact for n, fact in remaining.items() if isinstance(fact, CallEnded)}
        ops = [op for message, op in mail if message.run in runs]
        others = ((n, message) for n, message in rewrite.inbox.items() if n not in dropped)
        ops += (rewrite.amending(n, without_quote(message, words)) for n, message in others)
        ops.append(Erasures.unlisting(session.chat.bot, person, session.id))
        if session.run in runs and session.state in ("running", "waiting"):
            ops.append(rewrite.cancelling())
        evict = time.monotonic() > deadline
        if await rewrite.save(remaining, ops, dropped=dropped, close=close, evict=evict):
            return runs
        await asyncio.sleep(0.05)
    return set()
