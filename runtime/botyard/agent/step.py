"""One step: build the context, ask the model, and record what it said."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from botyard.agent import guardrails
from botyard.agent.asking import Answered, Size, ask
from botyard.agent.budget import OverBudget
from botyard.agent.compaction import compact, threshold_tokens
from botyard.agent.context import context_messages, message_bytes
from botyard.agent.ending import end_run, unsent_files
from botyard.agent.inputs import steering
from botyard.agent.prompt import prefix_bytes, system_prompt, tool_specs
from botyard.agent.scene import Scene, Workshop
from botyard.agent.tasks import fit_output
from botyard.agent.telling import telling
from botyard.chat import RunState, derive_id
from botyard.events import Call, Fact, Noted, Replied, RunMoved
from botyard.models.protocol import ModelError, Request
from botyard.store.connection import Op
from botyard.store.ledger import today
from botyard.store.post import alerting
from botyard.tools.builtin.discovery import unavailable
from botyard.tools.policy import matches

_SUM_UP_SECONDS = 30
_MOST_CALLS = 128


class Step:
    def __init__(self, scene: Scene, workshop: Workshop, pieces: list[str]) -> None:
        self._scene, self._workshop, self._pieces = scene, workshop, pieces
        self._run, self._log, self._task = scene.run, scene.log, scene.run.start.task
        self._request_bytes = 0

    async def take(self) -> None:
        scene, run = self._scene, self._run
        if notes := [*self._news(), *guardrails.review(scene)]:
            await self._log.record(notes)
        try:
            answered = await self._ask()
        except (ModelError, OverBudget, TimeoutError) as error:
            await self._give_up(error)
            return
        reply = self._as_fact(answered)
        if run.stop:
            await self._stop(replace(reply, final=bool(reply.text)), [answered.settling])
        elif reply.calls:
            await self._log.record([reply], [answered.settling])
        else:
            await self._answer(reply, answered)

    @property
    def _has_tools(self) -> bool:
        return not self._run.stop and not (self._task and self._task.model == "once")

    def _news(self) -> Iterator[Noted]:
        run, down = self._run, self._scene.view.unavailable
        if down and f"down:{down}" not in run.topics:
            yield Noted(run=run.id, topic=f"down:{down}", text=unavailable(down))
        if self._task and self._task.output_schema and "schema" not in run.topics:
            text = f"Answer with JSON alone, fitting: {json.dumps(self._task.output_schema)}"
            yield Noted(run=run.id, topic="schema", text=text)

    async def _ask(self) -> Answered:
        scene, run, overflows = self._scene, self._run, 0
        request, size = await self._request()
        if size.likely > threshold_tokens(scene) and await compact(scene, overflowed=False):
            request, size = await self._request()
        while True:
            try:
                return await ask(
                    scene,
                    scene.kit.models,
                    request,
                    size,
                    seconds=_SUM_UP_SECONDS if run.stop else scene.seconds_left,
                    pieces=self._pieces,
                    retries=0 if run.stop else scene.limits.model_retries,
                )
            except ModelError as error:
                overflows += 1
                if error.kind != "overflow" or overflows > 3:
                    raise
                if not await compact(scene, overflowed=True):
                    raise
                request, size = await self._request()

    async def _request(self) -> tuple[Request, Size]:
        view, state, shared = self._scene.view, self._log.state, self._log.session.chat.shared
        messages, loaded = await context_messages(self._scene), state.standing.loaded
        tools = tool_specs(view, loaded) if self._has_tools else []
        system = system_prompt(view, shared)
        prefix = prefix_bytes(view, loaded, shared) if tools else len(system)
        self._request_bytes = prefix + sum(map(message_bytes, messages))
        return Request(system, messages, tools, 0), Size.of(self._request_bytes, state.measured)

    def _as_fact(self, answered: Answered) -> Replied:
        run, reply, secrets = self._run, answered.reply, self._scene.bot.secrets
        calls = tuple(
            Call(
                derive_id(run.id, len(run.steps), n),
                secrets.scrub(call.name),
                secrets.scrub(call.arguments),
                call.wire_id if re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call.wire_id) else "",
            )
            for n, call in enumerate(reply.calls[:_MOST_CALLS] if self._has_tools else ())
        )
        opaque = reply.opaque if len(calls) == len(reply.calls) else None
        return Replied(
            run=run.id,
            text=secrets.scrub(reply.text) if reply.text.strip() else "",
            calls=calls,
            model=answered.model,
            usage=answered.usage,
            usd=answered.usd,
            duration_ms=answered.duration_ms,
            request_bytes=self._request_bytes,
            version=self._scene.bot.version,
            opaque=opaque and replace(opaque, data=secrets.scrub_json(opaque.data)),
        )

    async def _answer(self, reply: Replied, answered: Answered) -> None:
        scene, run, ops, notice = self._scene, self._run, [answered.settling], ""
        if self._task and self._task.output_schema and not run.delegated:
            try:
                reply = replace(reply, text=fit_output(reply.text, self._task.output_schema))
            except ValueError as error:
                if not await self._send_back(reply, ops, "output", f"Not accepted: {error}"):
                    notice = f"The answer does not fit its schema: {error}"
                    await self._end("failed", "output", notice, reply=reply, ops=ops)
                return
        if untried := ", ".join(self._untried()):
            demand = f"Not accepted: a loaded skill requires trying {untried} before you answer."
            if await self._send_back(reply, ops, f"requires:{untried}", demand):
                return
            notice = f"This answer was given without trying {untried}, which its skill requires."
        if not (reply.text or run.scheduled or run.delegated or unsent_files(run)):
            if not await self._send_back(reply, ops, "empty", "Your answer was empty. Answer now."):
                await self._end(
                    "failed", "model", "The model gave no answer.", reply=reply, ops=ops
                )
            return
        if answered.reply.truncated:
            notice = f"The answer was cut off at the model's length limit. {notice}".strip()
        reply = replace(reply, final=True)
        # A steer that came too late for this step continues the run, unless that would exhaust it.
        steered = steering(self._log, run) and len(run.replies) < scene.limits.steps // 2
        if run.delegated or (steered and not notice):
            await self._answer_and_go_on(reply, ops)
        else:
            await self._end("done", "", notice, reply=reply, ops=ops)

    async def _answer_and_go_on(self, reply: Replied, ops: list[Op]) -> None:
        run, bots = self._run, self._workshop.bots
        if not (run.scheduled or run.lineage.sessions):
            ops += telling(self._log, bots, run.id, "reply", reply.text, files=unsent_files(run))
        waits: list[Fact] = [RunMoved(run=run.id, state="waiting")] if run.delegated else []
        self._pieces.clear()
        await self._log.record([reply, *waits], ops)

    async def _send_back(self, reply: Replied, ops: list[Op], topic: str, text: str) -> bool:
        """Asks for a better answer, unless the run was asked for that before."""
        if topic in self._run.topics:
            return False
        await self._log.record([reply, Noted(run=self._run.id, topic=topic, text=text)], ops)
        return True

    def _untried(self) -> list[str]:
        view, ended = self._scene.view, self._run.ended
        skills = (view.skills[call.skill] for call in ended if call.skill in view.skills)
        return [
            needed
            for needed in dict.fromkeys(name for skill in skills for name in skill.requires)
            if any(matches(name, (needed,)) for name in view.tools)
            and not any(matches(call.tool, (needed,)) for call in ended)
        ]

    async def _give_up(self, error: Exception) -> None:
        scene, run = self._scene, self._run
        if run.stop:
            await self._stop(None, [])
        elif isinstance(error, TimeoutError):
            await self._log.record([guardrails.stopping(scene, "seconds")])
        elif isinstance(error, OverBudget):
            topic = f"budget:{error.account.kind}:{error.account.name}:{today()}"
            alert = self._alert(topic, f"a run was stopped: {error}", 86_400)
            await self._end("stopped", "budget", f"Stopped: {error}", ops=alert)
        elif isinstance(error, ModelError) and error.kind == "overflow":
            notice = "This is too long for the model. Send less, or start again with /new."
            await self._end("failed", "overflow", notice)
        else:
            alert = self._alert("model", f"the model cannot be reached: {error}", 3600)
            notice = f"I could not reach the model, so this was not finished: {error}"
            await self._end("failed", "model", notice, ops=alert)

    def _alert(self, topic: str, text: str, quiet_for: float) -> list[Op]:
        """A schedule alerts for its own runs."""
        run, here = self._run, self._log.session.chat
        alert = alerting(
            self._scene.payer, topic, text, quiet_for=quiet_for, cause=run.id, besides=here
        )
        return [] if run.scheduled else [alert]

    async def _stop(self, summary: Replied | None, ops: list[Op]) -> None:
        reason = self._run.stop
        notice = f"Stopped: {guardrails.why_stopped(self._scene, reason)}."
        await self._end("stopped", reason, notice, reply=summary, ops=ops)

    async def _end(
        self,
        state: RunState,
        reason: str,
        notice: str,
        *,
        reply: Replied | None = None,
        ops: Sequence[Op] = (),
    ) -> None:
        scene, workshop = self._scene, self._workshop
        await end_run(scene, workshop, state, reason, notice=notice, reply=reply, ops=ops)
