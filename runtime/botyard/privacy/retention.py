"""Keeps the store bounded, and carries out the erasures that people ask for in a chat."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from botyard import clock
from botyard.agent.state import State
from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.errors import BotyardError, describe
from botyard.facts import CallEnded, Compacted, Fact, Replied, RunEnded, RunStarted
from botyard.messages import Outgoing, derive_id
from botyard.privacy.erasure import erase_person, purge
from botyard.store import sql
from botyard.store.opening import making_room
from botyard.store.redis.entries import DRAFT_SECONDS
from botyard.store.redis.keys import ERASURES
from botyard.store.redis.outbox import post_op
from botyard.store.redis.retention import Part
from botyard.store.redis.rewrite import Rewrite, bare, is_bare
from botyard.store.store import Store
from botyard.tasks import rest

if TYPE_CHECKING:
    from sqlalchemy import Connection

log = logging.getLogger(__name__)

_Drop = Callable[[Rewrite, float], Awaitable[float | None]]
_ERASURE_SECONDS = 60
"""After this long, another worker takes up an erasure that is not finished."""


async def keep_retention(project: Project, store: Store) -> None:
    """Runs until cancelled. Any number of workers may run it, as each chore is claimed."""
    edited, requested = asyncio.Event(), asyncio.Event()
    with contextlib.ExitStack() as stack:
        stack.callback(project.subscribe(edited.set))
        stack.enter_context(store.signals.listen(ERASURES, lambda _: requested.set()))
        async with making_room(store) as own, asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(partial(_erase, project, own), requested))
            tasks.create_task(_repeat(partial(_expire, project, own), edited))


async def _repeat(chore: Callable[[], Awaitable[float]], news: asyncio.Event) -> None:
    """Repeats a chore after the seconds that it returns, or sooner when there is news."""
    while True:
        news.clear()
        try:
            pause = await chore()
        except Exception as error:
            said, is_bug = describe(error), not isinstance(error, BotyardError)
            log.error(
                "erasure or retention failed, and will be tried again: %s", said, exc_info=is_bug
            )
            pause = 60
        await rest(news, pause)


async def _erase(project: Project, store: Store) -> float:
    erasures = store.erasures
    for request in await erasures.requests():
        bot = project.bots.get(request.chat.bot)
        if bot and await store.claim_chore(request.id, _ERASURE_SECONDS):
            await erase_person(project, store, bot, request.person)
            for sentence in await purge(store):
                log.warning("%s", sentence)
            done = Outgoing(derive_id(request.id, "done"), request.chat, "Your data is erased.")
            await erasures.finish(request, [post_op(done)] if bot.has_outbox(request.chat) else [])
    return _ERASURE_SECONDS


async def _expire(project: Project, store: Store) -> float:
    bots = list(project.bots.values())
    periods = [p for bot in bots for p in (bot.settings.retention, bot.settings.audit_retention)]
    pause = min([3600, *(max(0.5, period / 10) for period in periods if period)])
    # The chore is named after the periods, so that a new one applies at once.
    if await store.claim_chore(f"retention:{derive_id(*map(str, periods))}", pause):
        for bot in bots:
            await expire(store, bot, clock.now())
    return pause


async def expire(store: Store, bot: Bot, now: float) -> None:
    """Removes what is past the bot's periods at the time `now`."""
    await store.aging.retime_items(bot.name, bot.settings.retention, now)
    if retention := bot.settings.retention:
        await store.aging.enrol()
        await _visit(store, bot, "content", retention, now, _drop_content)
        outbox = store.outbox
        for failed in await outbox.undelivered(bot.name):
            if failed.at < now - retention:
                await outbox.drop(failed.id)
        for draft in await store.drafts.waiting(bot.name):
            if draft.at < now - retention:
                await store.apply([store.drafts.remove_op(draft)])
    await store.entries(bot.name).drop_drafts(now - min(retention or DRAFT_SECONDS, DRAFT_SECONDS))
    await _visit(store, bot, "audit", bot.settings.audit_retention, now, _drop_audit)
    if store.history:
        await store.history.drop_slots(bot.name, now - bot.settings.audit_retention)


async def _visit(
    store: Store,
    bot: Bot,
    part: Part,
    period: float,
    now: float,
    drop: _Drop,
) -> None:
    """Trims each session that is due. `drop` returns the time of its oldest fact left, if any."""
    cutoff, history = now - period, store.history
    soonest = cutoff + min(period / 10, 86_400)  # an active chat is not copied at every pass
    await _visit_due(store, bot, part, cutoff, soonest, drop)
    if history and await history.has_archived():
        await history.catch_up()

        def archived(db: "Connection", last: "sql.aging.Due | None") -> "list[sql.aging.Due]":
            find = sql.aging.with_old_content if part == "content" else sql.aging.with_old_audit
            return find(db, bot.name, cutoff, last)

        async for page in history.database.pages(archived):
            await store.apply(store.aging.enrol_op(part, bot.name, *due) for due in page)
            await _visit_due(store, bot, part, cutoff, soonest, drop)


async def _visit_due(
    store: Store, bot: Bot, part: Part, cutoff: float, soonest: float, drop: _Drop
) -> None:
    aging = store.aging
    while due := await aging.older_than(part, bot.name, cutoff):
        for name in due:
            session, oldest = await store.sessions.get(name), None
            try:
                if session and await (rewrite := store.rewrite(session)).read():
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
    if any(one.expires > clock.now() for one in state.context.proposals):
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
            context=state.context,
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
