"""An RQ worker that runs many jobs on one event loop, and recovers those of a worker that died."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from botyard.agent.log import Log
from botyard.agent.loop import Loop
from botyard.agent.scene import Workshop
from botyard.chat import Person, derive_id
from botyard.inputs import Cancel
from botyard.store.post import showing
from botyard.store.queue import POKE_TOPIC, Lease, LeaseLost
from botyard.store.roster import RosterEntry
from botyard.store.store import Store
from botyard.worker.memo import Memo
from botyard.worker.running import describe_run
from botyard.worker.turn import Turn

log = logging.getLogger(__name__)

SUSPECT_AFTER = 3
"""Crashes after which a session runs apart from other suspects, so that blame finds the culprit."""
FAIL_AFTER = 5
_GIVEN_UP = "This request kept crashing the bot, so it was given up."
_CLAIM_AT_ONCE = 25
_SHOW_EVERY = 0.25
_BEHIND_SECONDS = 0.02
_DRAIN_SECONDS = 5
_DRAIN_WRITES_SECONDS = 20


class Worker:
    def __init__(self, workshop: Workshop, store: Store, concurrency: int) -> None:
        self._workshop, self._store, self._concurrency = workshop, store, concurrency
        self._entry = RosterEntry(store.connection)
        self._turns: dict[Turn, asyncio.Task[None]] = {}
        self._by_session: dict[str, Turn] = {}
        self._early_pokes: set[str | None] | None = None
        self._memo = Memo()
        self._room = asyncio.Event()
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
        while True:
            room = self._concurrency - len(self._turns)
            if room <= 0:
                self._room.clear()
                await self._room.wait()
            elif await queue.wait(5):
                self._early_pokes = set()
                leases = await queue.claim(self._entry.name, min(room, _CLAIM_AT_ONCE))
                pokes, self._early_pokes = self._early_pokes, None
                for lease in leases:
                    turn = self._start(lease)
                    if None in pokes or lease.session.id in pokes:
                        turn.poke()
                if not leases and await queue.is_suspended():
                    await asyncio.sleep(1)

    async def _serve(self, job: str) -> None:
        if lease := await self._store.queue.claim_job(self._entry.name, job):
            await asyncio.wait([self._turns[self._start(lease)]])
        self.stop()

    def _start(self, lease: Lease) -> Turn:
        turn = Turn(Loop(Log(self._store, lease, self._memo.take(lease)), self._workshop))
        self._by_session[lease.session.id] = turn
        self._turns[turn] = task = self._tasks.create_task(self._work(turn))
        task.add_done_callback(lambda _: self._forget(turn))
        return turn

    def _forget(self, turn: Turn) -> None:
        del self._turns[turn]
        if self._by_session.get(turn.lease.session.id) is turn:
            del self._by_session[turn.lease.session.id]
        self._room.set()

    async def _work(self, turn: Turn) -> None:
        describe_run.set(turn.describe)
        lease = turn.lease
        try:
            if not await turn.catch_up():
                return
            if lease.crashes >= FAIL_AFTER:
                log.error("the run is given up: %d workers died while at it", lease.crashes)
                await turn.fail("crashes", _GIVEN_UP)
            elif lease.crashes >= SUSPECT_AFTER:
                async with self._suspect:
                    await lease.count_crashes(lease.crashes + 1)  # progress sets it back to 0
                    await turn.work_until_progress()
            await turn.work()
        except LeaseLost:
            log.warning("session %s has moved to another worker", lease.session.id)
        except Exception:
            log.exception("session %s is left to the sweep", lease.session.id)
        else:
            self._memo.keep(lease, turn.loop.log.state)

    async def _keep_leases(self) -> None:
        queue = self._store.queue
        while True:
            turns = {turn.lease: turn for turn in self._turns}
            lost, _, recovered, _ = await asyncio.gather(
                queue.renew(list(turns)),
                self._entry.beat(busy=bool(turns)),
                queue.sweep(),
                self._store.approvals.expire(),
            )
            for lease in lost:
                if not lease.given_up and (task := self._turns.get(turns[lease])):
                    log.warning("session %s has moved to another worker", lease.session.id)
                    task.cancel()
            if recovered:
                log.warning("%d sessions lost their worker or job, and are queued again", recovered)
            self._memo.trim()
            await asyncio.sleep(1)

    async def _show_progress(self) -> None:
        """Signs may be dropped, so a worker that is falling behind spends nothing on them."""
        clock = asyncio.get_running_loop().time
        while True:
            due = clock() + _SHOW_EVERY
            await asyncio.sleep(_SHOW_EVERY)
            if clock() - due > _BEHIND_SECONDS:
                continue
            signs = []
            for turn in self._turns:
                if (live := turn.live()) and (bot := self._workshop.bots.get(live.chat.bot)):
                    signs.append(showing(replace(live, text=bot.secrets.scrub_prefix(live.text))))
            if signs:
                await self._store.apply(signs)

    async def _drain(self) -> None:
        """A write that is cut off has an unknown outcome, so it gets longer to finish."""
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
                turn.poke()
        elif session in self._by_session:
            self._by_session[session].poke()

    def _obey(self, message: str | None) -> None:
        """The commands of `rq.command`."""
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


async def _briefly(*writes: Coroutine[Any, Any, None]) -> None:
    """At shutdown nothing waits for a store that is away: leases run out by themselves."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*writes), 2)
