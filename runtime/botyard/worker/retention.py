"""Keeps the store bounded, and carries out the erasures that people ask for in a chat."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from botyard.agent.state import State
from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.chat import Outgoing, derive_id
from botyard.events import CallEnded, Compacted, Fact, Replied, RunEnded, RunStarted
from botyard.store.erasure import ERASURES, Erasures
from botyard.store.outbox import Outbox
from botyard.store.post import posting
from botyard.store.retention import Aging, Part, take_turn
from botyard.store.rewrite import Rewrite, bare, is_bare
from botyard.store.store import Store
from botyard.worker.erasure import erase_person

log = logging.getLogger(__name__)

_ERASURE_SECONDS = 60
"""After this long, another worker takes up an erasure that is not finished."""


async def keep_retention(project: Project, store: Store) -> None:
    """Runs until cancelled. Any number of workers may run it: they take turns."""
    edited, ordered = asyncio.Event(), asyncio.Event()
    with contextlib.ExitStack() as stack:
        stack.callback(project.subscribe(edited.set))
        stack.enter_context(store.signals.listen(ERASURES, lambda _: ordered.set()))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(partial(_erase, project, store), ordered))
            tasks.create_task(_repeat(partial(_expire, project, store), edited))


async def _repeat(chore: Callable[[], Awaitable[float]], news: asyncio.Event) -> None:
    """A chore returns the seconds until it is due again."""
    while True:
        news.clear()
        try:
            pause = await chore()
        except Exception:
            log.exception("erasure or retention failed, and will be tried again")
            pause = 60
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await news.wait()


async def _erase(project: Project, store: Store) -> float:
    erasures = Erasures(store.connection)
    for order in await erasures.orders():
        bot = project.bots.get(order.chat.bot)
        if bot and await take_turn(store.connection, order.id, _ERASURE_SECONDS):
            await erase_person(project, store, bot, order.person)
            await erasures.purge_log()
            done = Outgoing(derive_id(order.id, "done"), order.chat, "Your data is erased.")
            await erasures.finish(order, [posting(done)] if bot.has_outbox(order.chat) else [])
    return _ERASURE_SECONDS


async def _expire(project: Project, store: Store) -> float:
    bots = list(project.bots.values())
    periods = (p for bot in bots for p in (bot.settings.retention, bot.settings.audit_retention))
    pause = min([3600, *(max(0.5, period / 10) for period in periods if period)])
    if await take_turn(store.connection, f"retention:{pause}", pause):
        for bot in bots:
            await expire(store, bot, time.time())
    return pause


async def expire(store: Store, bot: Bot, now: float) -> None:
    """Removes what is past the bot's periods at the time `now`."""
    if retention := bot.settings.retention:
        await Aging(store.connection).enrol()
        await _visit(store, bot, "content", retention, now, _drop_content)
        outbox = Outbox(store.connection)
        for failed in await outbox.undelivered(bot.name):
            if failed.at < now - retention:
                await outbox.drop(failed.id)
    await _visit(store, bot, "audit", bot.settings.audit_retention, now, _drop_audit)


async def _visit(
    store: Store,
    bot: Bot,
    part: Part,
    period: float,
    now: float,
    drop: Callable[[Rewrite, float], Awaitable[float | None]],
) -> None:
    """`drop` returns the time of the oldest that it left, or None when nothing is left."""
    aging, cutoff = Aging(store.connection), now - period
    soonest = cutoff + min(period / 10, 86_400)  # an active chat is not copied at every pass
    while due := await aging.older_than(part, bot.name, cutoff):
        for name in due:
            session, oldest = await store.sessions.get(name), None
            try:
                if session and await (rewrite := Rewrite(store, session)).read():
                    oldest = cutoff if rewrite.session.busy else await drop(rewrite, cutoff)
            except Exception:  # one session must not hold up the rest
                log.exception("retention failed on session %s", name)
                oldest = cutoff
            await aging.postpone(part, bot.name, name, oldest and max(oldest, soonest))


async def _drop_content(rewrite: Rewrite, cutoff: float) -> float | None:
    """Drops the runs that ended before `cutoff`, and leaves what the session had gathered."""
    facts, state, last, working = rewrite.facts, State(), 0, False
    for number, fact in facts.items():
        if fact.at > cutoff:
            break
        working = isinstance(fact, RunStarted) or (working and not isinstance(fact, RunEnded))
        last = last if working or isinstance(fact, CallEnded) else number
    for number, fact in facts.items():
        if rewrite.replay_from <= number <= last:
            state.apply(number, fact)
    if any(one.expires > time.time() for one in state.standing.proposals):
        return cutoff  # it may yet be approved
    old = {n: fact for n, fact in facts.items() if n <= last}
    newer = {n: fact for n, fact in facts.items() if n > last}
    remaining: dict[int, Fact] = {n: bare(f) for n, f in old.items() if isinstance(f, CallEnded)}
    if all(isinstance(fact, CallEnded) for fact in newer.values()):
        return None if await rewrite.save(remaining | newer, close=True) else cutoff
    if not last:
        return cutoff  # its first run is not over, or not old enough
    start = max(rewrite.replay_from, last)
    if start == last:
        remaining[last] = Compacted(
            at=facts[last].at,
            summary="",
            keep_from=last,
            replay_from=last,
            standing=state.standing,
        )
    saved = await rewrite.save(remaining | newer, replay_from=start)
    return next(iter(newer.values())).at if saved else cutoff


async def _drop_audit(rewrite: Rewrite, cutoff: float) -> float | None:
    """Drops the old audit lines that have outlived their content."""
    lines = [f for f in rewrite.facts.values() if isinstance(f, CallEnded) and is_bare(f)]
    gone = {line.call for line in lines if line.at <= cutoff}
    remaining: dict[int, Fact] = {}
    for number, fact in rewrite.facts.items():
        if isinstance(fact, Replied):
            fact = replace(fact, calls=tuple(c for c in fact.calls if c.id not in gone))
        if not (isinstance(fact, CallEnded) and fact.call in gone):
            remaining[number] = fact
    if not await rewrite.save(remaining, close=not remaining and not rewrite.inbox):
        return cutoff
    return min((line.at for line in lines if line.call not in gone), default=None)
