"""The loop: take input, ask the model, dispatch its calls, until the run ends or must wait."""

from botyard.agent import inputs
from botyard.agent.calls import advance_calls, close_calls, propose
from botyard.agent.ending import end_run
from botyard.agent.log import Log
from botyard.agent.scene import Workshop, set_scene
from botyard.agent.state import Run
from botyard.agent.step import Step
from botyard.agent.tasks import advance_task
from botyard.chat import RunState
from botyard.events import RunMoved
from botyard.inputs import Cancel, Message


class Loop:
    """Works on one session. It keeps nothing that the journal lacks, so any move may be cut off."""

    def __init__(self, log: Log, workshop: Workshop) -> None:
        self.log, self._workshop = log, workshop
        self.pieces: list[str] = []
        """The text of the reply that is being written."""
        self._last_cancel = ""

    @property
    def has_work(self) -> bool:
        run = self.log.state.run
        return bool(self.log.lease.inbox) or (run is not None and run.state == "running")

    @property
    def is_cancelled(self) -> bool:
        """Whether a cancel for the run at work is waiting, so that the move should be cut off."""
        run = self.log.state.run
        return run is not None and any(
            isinstance(item, Cancel) and inputs.may_cancel(item, run.id, run.start.person)
            for item in self.log.lease.inbox.values()
        )

    async def advance(self) -> None:
        """Makes one move."""
        log, workshop = self.log, self._workshop
        for number, item in log.lease.inbox.items():
            if isinstance(item, Cancel):
                return await self._cancel(number, item)
        await inputs.take_context(log, workshop)
        run, following = log.state.run, self._following()
        if run is None:
            if following:
                await inputs.begin(log, workshop, following)
        elif run.state == "running":
            await self._work(run)
        elif following or not (run.awaited or run.delegated):
            await self._stop_waiting(run)
        return None

    async def fail(self, reason: str, notice: str) -> None:
        """Ends the run at work, or else the next one, without working on it."""
        if self.log.state.run is None and self.log.lease.inbox:
            if following := self._following():
                await inputs.begin(self.log, self._workshop, following, read_files=False)
            else:
                await self.log.record([], taken=[min(self.log.lease.inbox)])
        await self._abort("failed", reason, notice)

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

    async def _stop_waiting(self, run: Run) -> None:
        """New input has come while the run waits for a decision, or for what it delegated."""
        scene = await set_scene(self.log, self._workshop, run)
        if run.awaited:
            await propose(scene, self._workshop)
        elif inputs.steering(self.log, run) or not run.delegated:
            await self.log.record([RunMoved(run=run.id, state="running")])
        else:
            await end_run(scene, self._workshop, "done")

    async def _cancel(self, number: int, cancel: Cancel) -> None:
        """One move of a cancel: the run at work, each run queued before it, then the cancel."""
        log, run = self.log, self.log.state.run
        if run and inputs.may_cancel(cancel, run.id, run.start.person):
            told, self._last_cancel = self._last_cancel == cancel.id, cancel.id
            return await self._abort("cancelled", "cancelled", "" if told else "Stopped.")
        queued = [
            earlier
            for earlier, item in log.lease.inbox.items()
            if earlier < number
            and isinstance(item, Message)
            and item.mode != "inject"
            and inputs.may_cancel(cancel, item.id, item.person)
        ]
        if queued and run is None:
            return await inputs.begin(log, self._workshop, queued[0], read_files=False)
        return await log.record([], taken=[*queued, number])

    async def _abort(self, state: RunState, reason: str, notice: str) -> None:
        if run := self.log.state.run:
            scene = await set_scene(self.log, self._workshop, run, patient=False)
            await close_calls(scene, self._workshop, f"the run ended as {state}")
            await end_run(scene, self._workshop, state, reason, notice=notice)
