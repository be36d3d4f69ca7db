"""An RQ worker that runs many jobs on one event loop, and recovers those of a worker that died."""

import asyncio
import contextlib
import json
import logging
import math
import time
from collections import Counter
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from botyard.agent.state import IllegalFact, State
from botyard.agent.step_context import BotRegistry
from botyard.agent.writer import SessionWriter
from botyard.facts import Replied, UserMessageAdded
from botyard.messages import Cancel, Person, derive_id
from botyard.store.codec import Unreadable
from botyard.store.redis.keys import POKE_TOPIC
from botyard.store.redis.outbox import live_op
from botyard.store.redis.queue import Lease, LeaseLost, Room
from botyard.store.store import Store
from botyard.tasks import rest
from botyard.worker.halting import halt
from botyard.worker.log_context import describe_run
from botyard.worker.readiness import Readiness
from botyard.worker.state_cache import StateCache
from botyard.worker.telemetry import Writers
from botyard.worker.turn import Turn

log = logging.getLogger(__name__)

SUSPECT_AFTER = 3
"""After this many crashes a session runs apart from other suspects, to find the one at fault."""
FAIL_AFTER = 5
_CLAIM_AT_ONCE = 25
_SPARE_SHARE = 0.1
_PASS_SECONDS = 0.01
"""While one pass of the event loop takes longer than this, fewer turns are started at once."""
_SHOW_EVERY = 0.25
_BEHIND_SECONDS = 0.02
_BUSY_LOAD, _LOAD_SAMPLES = 0.45, 12
"""The share of a core at which a worker is busy, as a moving mean of so many samples."""
_DRAIN_SECONDS = 5
_DRAIN_WRITES_SECONDS = 20


class Worker:
    def __init__(
        self,
        registry: BotRegistry,
        store: Store,
        concurrency: int,
        readiness: Readiness | None = None,
        writers: Writers = SessionWriter,
    ) -> None:
        """Without `readiness`, as in a scenario, every bot counts as ready."""
        self._readiness, self._writers = readiness, writers
        self._registry, self._store, self._concurrency = registry, store, concurrency
        self._entry = store.roster_entry()
        self._turns: dict[Turn, asyncio.Task[None]] = {}
        self._by_session: dict[str, Turn] = {}
        self._early_pokes: set[str | None] | None = None
        self._states = StateCache()
        self._room = asyncio.Event()
        self._held: Counter[str] = Counter()
        self._suspect = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._tasks = asyncio.TaskGroup()

    def stop(self) -> None:
        """Makes `run` finish the moves under way, hand the rest over and return."""
        self._stopping.set()

    async def run(self, only_job: str | None = None) -> None:
        signals = self._store.signals
        with (
            signals.listen(POKE_TOPIC, self._poke),
            signals.listen(self._entry.command_topic, self._obey),
        ):
            async with self._tasks as tasks:
                chores = [self._keep_leases(), self._show_progress()]
                running = [tasks.create_task(chore) for chore in chores]
                claiming = tasks.create_task(self._serve(only_job) if only_job else self._claim())
                await self._stopping.wait()
                claiming.cancel()
                await self._drain()
                for chore in running:
                    chore.cancel()
        await _briefly(self._entry.leave())

    async def _claim(self) -> None:
        queue = self._store.queue
        spare = math.ceil(self._concurrency * _SPARE_SHARE) if self._concurrency > 1 else 0
        has_more = False
        while True:
            self._room.clear()
            if len(self._turns) >= self._concurrency:
                await self._room.wait()
            elif has_more or await queue.wait(5):
                most, free = await _batch_size(), self._concurrency - len(self._turns)
                room = Room(free, spare, dict(self._held), alone=len(self._registry.bots) == 1)
                self._early_pokes = set()
                leases = await queue.claim(self._entry.name, min(free, most), room)
                pokes, self._early_pokes = self._early_pokes, None
                has_more = len(leases) == most
                for lease in leases:
                    turn = self._start(lease)
                    if None in pokes or lease.session.id in pokes:
                        turn.loop.poke()
                if not leases and await queue.is_suspended():
                    await asyncio.sleep(1)
                elif not leases and free <= spare:  # What is queued may not have a spare place.
                    await rest(self._room, 0.1)

    async def _serve(self, job: str) -> None:
        if lease := await self._store.queue.claim_job(self._entry.name, job):
            await asyncio.wait([self._turns[self._start(lease)]])
        self.stop()

    def _start(self, lease: Lease) -> Turn:
        turn = Turn(
            self._writers(self._store, lease, self._states.pop(lease)),
            self._registry,
            self._readiness,
        )
        # A worker that froze may claim a session again before it learns that it had lost it.
        if (stale := self._by_session.get(lease.session.id)) and not stale.lease.given_up:
            self._turns[stale].cancel()
        self._by_session[lease.session.id] = turn
        self._held[lease.lane] += 1
        self._turns[turn] = task = self._tasks.create_task(self._work(turn))
        task.add_done_callback(lambda _: self._forget(turn))
        return turn

    def _forget(self, turn: Turn) -> None:
        del self._turns[turn]
        self._held[turn.lease.lane] -= 1
        if self._by_session.get(turn.lease.session.id) is turn:
            del self._by_session[turn.lease.session.id]
        self._room.set()

    async def _work(self, turn: Turn) -> None:
        describe_run.set(turn.describe)
        lease = turn.lease
        try:
            try:
                await self._take(turn)
            except Unreadable as error:
                return await halt(turn.writer, self._registry.bots, str(error))
            except IllegalFact as error:
                fault = f"its journal contradicts itself ({error})"
                return await halt(turn.writer, self._registry.bots, fault)
        except LeaseLost:
            log.warning("session %s has moved to another worker", lease.session.id)
        except Exception:
            log.exception("session %s is left to the sweep", lease.session.id)
        else:
            self._states.keep(lease, turn.writer.state)

    async def _take(self, turn: Turn) -> None:
        lease = turn.lease
        await turn.catch_up()
        if lease.crashes >= FAIL_AFTER:
            log.error("the run is given up: %d workers died while at it", lease.crashes)
            await turn.loop.fail("crashes", _given_up(turn.writer.state))
            await lease.set_idle(False)
        elif lease.crashes >= SUSPECT_AFTER:
            async with turn.writer.blame.apart(self._suspect):
                await turn.work_until_progress()
        await turn.work()

    async def _keep_leases(self) -> None:
        queue = self._store.queue
        while True:
            turns = {turn.lease: turn for turn in self._turns}
            lost, _, recovered, *_ = await asyncio.gather(
                queue.renew(list(turns)),
                self._entry.beat(busy=bool(turns)),
                _surviving(queue.sweep()),
                _surviving(self._store.approvals.expire()),
                _surviving(self._store.alarms.ring()),
                _surviving(self._store.background.end_overdue()),
            )
            for lease in lost:
                if not lease.given_up and (task := self._turns.get(turns[lease])):
                    log.warning("session %s has moved to another worker", lease.session.id)
                    task.cancel()
            if recovered:
                log.warning("%d sessions lost their worker or job, and are queued again", recovered)
            self._states.trim()
            await asyncio.sleep(1)

    async def _show_progress(self) -> None:
        """Publishes previews and typing indicators, except while answers need the time."""
        clock, load = asyncio.get_running_loop().time, 0.0
        while True:
            due, spent = clock() + _SHOW_EVERY, time.thread_time()
            await asyncio.sleep(_SHOW_EVERY)
            load += ((time.thread_time() - spent) / _SHOW_EVERY - load) / _LOAD_SAMPLES
            if clock() - due > _BEHIND_SECONDS or load > _BUSY_LOAD:
                continue
            previews = []
            for turn in self._turns:
                if (live := turn.live()) and (bot := self._registry.bots.get(live.chat.bot)):
                    previews.append(
                        live_op(replace(live, text=bot.secrets.scrub_prefix(live.text)))
                    )
            if previews:
                await self._store.apply(previews)

    async def _drain(self) -> None:
        """Ends all turns. A write gets longer to finish, as cutting it off hides its outcome."""
        for turn in self._turns:
            turn.draining = True
        for seconds, spare_writes in ((_DRAIN_SECONDS, True), (_DRAIN_WRITES_SECONDS, False)):
            if self._turns:
                await asyncio.wait(self._turns.values(), timeout=seconds)
            cut = {
                t: task for t, task in self._turns.items() if not (spare_writes and t.is_writing)
            }
            for _ in range(3):  # a task that is cancelled may still wait for the store
                if waiting := [task for task in cut.values() if task.cancel()]:
                    await asyncio.wait(waiting, timeout=1)
            await _briefly(*(turn.lease.hand_over() for turn in cut))

    def _poke(self, session: str | None) -> None:
        if self._early_pokes is not None:
            self._early_pokes.add(session)
        if session is None:
            for turn in self._turns:
                turn.loop.poke()
        elif session in self._by_session:
            self._by_session[session].loop.poke()

    def _obey(self, message: str | None) -> None:
        """Carries out a command of `rq.command`."""
        command = json.loads(message or "{}")
        if command.get("command") == "shutdown":
            self.stop()
        for lease in (turn.lease for turn in self._turns):
            if command.get("command") == "stop-job" and command.get("job_id") == lease.job:
                cancel = Cancel(derive_id(lease.job, "stop"), Person("terminal:rq"), admin=True)
                session = lease.session
                self._tasks.create_task(
                    self._store.inbox.accept(session.chat, cancel, session=session.id)
                )


def _given_up(state: State) -> str:
    """One notice stands for every message that the run has taken since it last answered."""
    notice = "This request kept crashing the bot, so it was given up."
    count, run = 0, state.run
    for fact in (entry.fact for entry in state.entries):
        if isinstance(fact, Replied) and fact.final:
            count = 0
        elif run and isinstance(fact, UserMessageAdded) and fact.run == run.id:
            count += fact.message not in run.results
    return f"{notice} It held {count} messages, which get no answer." if count > 1 else notice


async def _batch_size() -> int:
    """Returns how many turns to start. Work waits its turn in the queue, but not once started."""
    clock = asyncio.get_running_loop().time
    began = clock()
    await asyncio.sleep(0)
    return max(1, int(_CLAIM_AT_ONCE * (1 - (clock() - began) / _PASS_SECONDS)))


async def _surviving(chore: Coroutine[Any, Any, int | None]) -> int | None:
    """Logs the failure of a chore, since one damaged key must not end every worker."""
    try:
        return await chore
    except Exception:
        log.exception("a chore failed, and will be tried again")
        return None


async def _briefly(*writes: Coroutine[Any, Any, None]) -> None:
    """Waits two seconds at most for the writes of a shutdown. Leases also run out unaided."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*writes), 2)
