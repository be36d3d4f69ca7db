"""The loop: take input, ask the model, dispatch its calls, until the run ends or must wait."""

from botyard.agent import inputs
from botyard.agent.calls import advance_calls, close_calls, propose
from botyard.agent.ending import end_run
from botyard.agent.log import Log
from botyard.agent.scene import Workshop, set_scene
from botyard.agent.state import Run
from botyard.agent.step import Step
from botyard.agent.tasks import advance_task
from botyard.agent.telling import telling
from botyard.chat import RunState
from botyard.events import RunMoved
from botyard.inputs import Cancel


class Loop:
    """Works on one session. It keeps nothing that the journal lacks, so any move may be cut off."""

    def __init__(self, log: Log, workshop: Workshop) -> None:
        self.log, self._workshop = log, workshop
        self.pieces: list[str] = []
        """The text of the reply that is being written."""
        self._answered = ""

    @property
    def has_work(self) -> bool:
        log, run = self.log, self.log.state.run
        if run is None or run.awaited:
            return bool(log.lease.inbox)
        if run.state == "running" or not run.delegated:
            return True
        # It waits for what it delegated, and the runs that follow it wait too.
        others = (item for item in log.lease.inbox.values() if not isinstance(item, Cancel))
        joins = any(not inputs.begins_run(log, item) for item in others)
        return joins or bool(inputs.steering(log, run)) or self._due_cancel() is not None

    @property
    def is_cancelled(self) -> bool:
        """Whether a cancel for the run at work is waiting, so that the move should be cut off."""
        run, cancels = self.log.state.run, inputs.cancels(self.log).values()
        return run is not None and any(
            inputs.may_cancel(c, run.id, run.start.person) for c in cancels
        )

    async def advance(self) -> None:
        """Makes one move."""
        log, workshop = self.log, self._workshop
        if due := self._due_cancel():
            return await self._cancel(*due)
        await inputs.take_context(log, workshop)
        run, following = log.state.run, self._following()
        if run is None:
            if following and not self._due_cancel():
                await inputs.begin(log, workshop, following)
        elif run.state == "running":
            await self._work(run)
        elif run.awaited:
            if following:
                await propose(await set_scene(log, workshop, run), workshop)
        elif not run.delegated or inputs.steering(log, run):
            await log.record([RunMoved(run=run.id, state="running")])
        return None

    async def fail(self, reason: str, notice: str) -> None:
        """Ends the run at work, or else the next input, without working on it."""
        if self.log.state.run is None and self.log.lease.inbox:
            first = min(self.log.lease.inbox)
            if first == self._following():
                await inputs.begin(self.log, self._workshop, first, read_files=False)
            else:
                await self.log.record([], taken=[first])
        await self._abort("failed", reason, notice)

    async def turn_away(self) -> None:
        """Answers whatever waits with the way out of a session whose state is unknown."""
        lease, text = self.log.lease, "I cannot read this session's history. Send /new."
        notice = telling(self.log, self._workshop.bots, "", "notice", f"{text} ({lease.job})")
        await lease.commit([], notice, list(lease.inbox))

    def _following(self) -> int | None:
        """The number of the first input that asks for a run."""
        waiting = self.log.lease.inbox.items()
        return next((number for number, item in waiting if inputs.begins_run(self.log, item)), None)

    async def _work(self, run: Run) -> None:
        if not run.open_calls:
            await inputs.take_steering(self.log, self._workshop, run)
        scene = await set_scene(self.log, self._workshop, run)
        if run.open_calls:
            await advance_calls(scene, self._workshop)
        elif not (scene.admitted or run.start.approved):
            notice = f"{run.start.person.id} may no longer use this bot."
            await end_run(scene, self._workshop, "failed", "stranger", notice=notice)
        elif not await advance_task(scene, self._workshop):
            self.pieces.clear()
            await Step(scene, self._workshop, self.pieces).take()

    def _due_cancel(self) -> tuple[int, Cancel] | None:
        """A cancel of queued messages alone stays in the inbox until their turn comes."""
        run = self.log.state.run
        for number, cancel in inputs.cancels(self.log).items():
            if (
                run is None
                or inputs.may_cancel(cancel, run.id, run.start.person)
                or not inputs.cancelled_by(self.log, number, cancel)
            ):
                return number, cancel
            self._answered = cancel.id  # the gateway has said that they are dropped
        return None

    async def _cancel(self, number: int, cancel: Cancel) -> None:
        """One move of a cancel: the run at work, each run queued before it, then the cancel."""
        log, run = self.log, self.log.state.run
        if run and inputs.may_cancel(cancel, run.id, run.start.person):
            told, self._answered = self._answered == cancel.id, cancel.id
            await self._abort("cancelled", "cancelled", "" if told else "Stopped.")
        elif queued := inputs.cancelled_by(log, number, cancel):
            await inputs.begin(log, self._workshop, queued[0], read_files=False)
        else:
            await log.record([], taken=[number])

    async def _abort(self, state: RunState, reason: str, notice: str) -> None:
        if run := self.log.state.run:
            scene = await set_scene(self.log, self._workshop, run, patient=False)
            await close_calls(scene, self._workshop, f"the run ended as {state}")
            await end_run(scene, self._workshop, state, reason, notice=notice)
