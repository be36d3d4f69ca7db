"""One step: build the context, ask the model, and record what it said."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from botyard.agent import guardrails, markup, waiting
from botyard.agent.budget import OverBudget
from botyard.agent.citations import linked
from botyard.agent.compaction import compact, threshold_tokens
from botyard.agent.context import context_messages, given_texts, message_bytes
from botyard.agent.earlier_words import earlier_words, has_answered
from botyard.agent.echoes import without_echo
from botyard.agent.ending import end_run
from botyard.agent.hints import hints
from botyard.agent.inputs import steering
from botyard.agent.model_call import OutOfTime, PricedReply, Size, ask
from botyard.agent.model_choice import drop_lost_choice
from botyard.agent.moves import AskModel, EndRun
from botyard.agent.outbound import post_ops
from botyard.agent.prompt import prefix_bytes, system_prompt, tool_specs
from botyard.agent.refusals import failure_words, make_room, no_room_notice
from botyard.agent.skill_calls import open_skill_call
from botyard.agent.step_context import StepContext
from botyard.facts import Call, EndReason, Replied, RunMoved, RuntimeNote
from botyard.messages import derive_id
from botyard.models.protocol import ModelError, Reply, Request
from botyard.silence import may_be_silent, only_explains_silence, postable
from botyard.store.redis.failures import over_budget_op
from botyard.store.redis.ledger import today
from botyard.store.redis.ops import Op
from botyard.store.redis.outbox import alert_op
from botyard.tools.builtin.discovery import unavailable
from botyard.tools.policy import matches
from botyard.tools.schema_check import fitting_json

_SUM_UP_SECONDS = 30
_MOST_CALLS = 128
_DROPPED = (
    "You asked for {asked} calls at once, and a step takes {most}. Only those above were made. "
    "The other {left} were NOT run: make them now, or tell the user that they were not made."
)
_UNMADE = "The model wrote a tool call as text, which was not run."
_NO_MARKUP = (
    "Your last reply held tool markup as text, so it was not run and not shown. {mend} "
    "To show the user such markup, put it in a code block."
)


class ModelStep:
    """One request to the model. The reply's text streams into `pieces`."""

    def __init__(self, step: StepContext, move: AskModel, pieces: list[str]) -> None:
        self._step, self._run, self._move, self._pieces = step, step.run, move, pieces
        self._request_bytes = 0

    async def run(self) -> None:
        step, run = self._step, self._run
        self._pieces.clear()
        await drop_lost_choice(step)
        if self._has_tools and await open_skill_call(step):
            return
        hinted = await hints(step) if self._has_tools else []
        if notes := [*hinted, *self._notes(), *guardrails.review(step)]:
            await step.record(notes)
        try:
            priced = await self._ask()
        except (ModelError, OverBudget, TimeoutError) as error:
            if not await self._wait_out(error):
                await waiting.resume(step)
                await self._give_up(error)
            return
        await waiting.resume(step)
        cleaned = self._cleaned(priced.reply)
        reply = self._as_fact(priced, cleaned.text)
        notice = ""
        if cleaned.had_call and not reply.calls:
            if await self._refuse_markup(reply, priced):
                return
            prose = without_echo(markup.unwrapped(priced.reply.text), step.state, run.id)
            reply, notice = self._as_fact(priced, prose or cleaned.text), "" if prose else _UNMADE
        if run.stop:
            await self._stop(self._as_answer(reply), [priced.settle_op], run.stop)
        elif priced.only_thought:
            ending = EndRun("failed", "model", no_room_notice(priced))
            await end_run(step, ending, reply, [priced.settle_op])
        elif reply.calls:
            await self._step.record([reply, *self._dropped(priced.reply)], [priced.settle_op])
        else:
            await self._answer(reply, priced, notice, self._is_silence(cleaned.text))

    @property
    def _has_tools(self) -> bool:
        return self._move.with_tools and not self._run.stop

    def _notes(self) -> Iterator[RuntimeNote]:
        run, view = self._run, self._step.view
        if (down := view.unavailable) and f"down:{down}" not in run.topics:
            yield RuntimeNote(run=run.id, topic=f"down:{down}", text=unavailable(down, view))
        if self._move.output_schema and "schema" not in run.topics:
            text = f"Answer with JSON alone, fitting: {json.dumps(self._move.output_schema)}"
            yield RuntimeNote(run=run.id, topic="schema", text=text)

    def _dropped(self, reply: Reply) -> Iterator[RuntimeNote]:
        """Yields a note on the calls past the limit. The model reads it after the results."""
        if (asked := len(reply.calls)) > _MOST_CALLS:
            text = _DROPPED.format(asked=asked, most=_MOST_CALLS, left=asked - _MOST_CALLS)
            yield RuntimeNote(run=self._run.id, topic=f"dropped:{len(self._run.steps)}", text=text)

    async def _ask(self) -> PricedReply:
        step, run, refusals = self._step, self._run, 0
        request, size = await self._request()
        if size.likely > threshold_tokens(step) and await compact(step, overflowed=False):
            request, size = await self._request()
        while True:
            try:
                return await ask(
                    step,
                    step.loaded_bot.models,
                    request,
                    size,
                    seconds=_SUM_UP_SECONDS if run.stop else step.seconds_left,
                    pieces=self._pieces,
                    retries=0 if run.stop or run.waits_for else step.limits.model_retries,
                )
            except ModelError as error:
                refusals += 1
                await make_room(step, request, error, refusals)
                request, size = await self._request()

    async def _request(self) -> tuple[Request, Size]:
        view, state, shared = self._step.view, self._step.state, self._step.session.chat.shared
        messages, loaded = await context_messages(self._step), state.context.loaded
        tools = tool_specs(view, loaded) if self._has_tools else []
        system = system_prompt(view, shared)
        prefix = prefix_bytes(view, loaded, shared) if tools else len(system)
        self._request_bytes = prefix + sum(map(message_bytes, messages))
        return Request(system, messages, tools, 0), Size.of(self._request_bytes, state.measured)

    def _is_data(self, reply: Reply) -> bool:
        """Returns whether a reply is left as it is, for a job's schema to judge."""
        return bool(self._move.output_schema) and not (self._run.stop or reply.calls)

    def _cleaned(self, reply: Reply) -> markup.Cleaned:
        if self._is_data(reply):
            return markup.Cleaned(reply.text, False)
        given = partial(given_texts, self._step.state.entries)
        text = without_echo(reply.text, self._step.state, self._run.id)
        return markup.clean(text, self._step.view.catalog.names, given)

    def _postable(self, text: str) -> str:
        """A job's answer keeps the marker of silence, which the scheduler reads.

        After a call, words before the marker may be all that tells the person of its outcome.
        """
        run, chat = self._run, self._step.session.chat
        if run.origin.scheduled:
            return text
        if run.origin.in_chat and not run.ended and only_explains_silence(text, chat):
            return ""
        return postable(text, chat)

    def _is_silence(self, text: str) -> bool:
        is_allowed = self._run.origin.in_chat and may_be_silent(self._step.session.chat)
        return is_allowed and bool(text.strip()) and not self._postable(text)

    async def _refuse_markup(self, reply: Replied, priced: PricedReply) -> bool:
        """Returns whether the model is asked again, which it is once after each call that ran."""
        mend = "Make a real call, or answer" if self._has_tools else "Answer"
        text = _NO_MARKUP.format(mend=f"{mend} in plain words, without tags.")
        topic = f"markup:{self._run.stop or len(self._run.ended)}"
        self._pieces.clear()
        return await self._send_back(reply, [priced.settle_op], topic, text)

    def _as_answer(self, reply: Replied) -> Replied:
        """Marks a reply as the answer, unless the chat has had these very words already."""
        run = self._run
        if run.origin.in_chat and reply.text and reply.text in run.answers:
            return reply
        earlier = "" if self._move.output_schema else earlier_words(run, reply.text)
        return replace(reply, earlier=earlier, final=bool(reply.text or earlier or not run.stop))

    def _as_fact(self, priced: PricedReply, text: str) -> Replied:
        run, reply, secrets = self._run, priced.reply, self._step.bot.secrets
        text = self._postable(text)
        calls = tuple(
            Call(
                derive_id(run.id, len(run.steps), n),
                secrets.scrub(call.name),
                secrets.scrub(call.arguments),
                call.wire_id if re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call.wire_id) else "",
            )
            for n, call in enumerate(reply.calls[:_MOST_CALLS] if self._has_tools else ())
        )
        is_whole = len(calls) == len(reply.calls) and (calls or text == reply.text)
        opaque = reply.opaque if is_whole else None
        fact = Replied(
            run=run.id,
            text=secrets.scrub(text) if text.strip() else "",
            calls=calls,
            model=priced.model,
            usage=priced.usage,
            usd=priced.usd,
            duration_ms=priced.duration_ms,
            request_bytes=self._request_bytes,
            version=self._step.bot.version,
            opaque=opaque and replace(opaque, data=secrets.scrub_json(opaque.data)),
        )
        if self._is_data(reply):
            return fact
        return linked(fact, self._step.bot, self._step.session.chat, self._step.state)

    async def _answer(self, reply: Replied, priced: PricedReply, notice: str, silent: bool) -> None:
        step, run, ops = self._step, self._run, [priced.settle_op]
        if self._move.output_schema and not run.delegated:
            try:
                reply = replace(
                    reply, text=await fitting_json(reply.text, self._move.output_schema)
                )
            except ValueError as error:
                if not await self._send_back(reply, ops, "output", f"Not accepted: {error}"):
                    notice = f"The answer does not fit its schema: {error}"
                    await end_run(step, EndRun("failed", "output", notice), reply, ops)
                return
        if not silent and (untried := ", ".join(self._untried())):
            demand = f"Not accepted: a loaded skill requires trying {untried} before you answer."
            if await self._send_back(reply, ops, f"requires:{untried}", demand):
                return
            notice = f"This answer was given without trying {untried}, which its skill requires."
        may_be_empty = (run.origin.scheduled and not notice) or run.delegated or run.unsent_files
        held = ""
        if not (reply.text or silent or may_be_empty or has_answered(run)):
            if await self._send_back(reply, ops, "empty", "Your answer was empty. Answer now."):
                return
            if not (held := earlier_words(run, "", last_resort=True)):
                notice = f"The model gave no answer. {notice}".strip()
                await end_run(step, EndRun("failed", "model", notice), reply, ops)
                return
        if priced.reply.truncated:
            notice = f"The answer was cut off at the model's length limit. {notice}".strip()
        reply = replace(reply, earlier=held, final=True) if held else self._as_answer(reply)
        # A steer that came too late for this step continues the run, unless that would exhaust it.
        steered = steering(run, step.writer.inbox) and len(run.replies) < step.limits.steps // 2
        if run.delegated or (steered and not notice):
            await self._answer_and_go_on(reply, ops)
        else:
            reason: EndReason = "silent" if silent and not reply.answer else ""
            await end_run(step, EndRun("done", reason, notice), reply, ops)

    async def _answer_and_go_on(self, reply: Replied, ops: list[Op]) -> None:
        step, run, bots = self._step, self._run, self._step.registry.bots
        if run.origin.in_chat:
            files = run.unsent_files if reply.final else ()
            ops += post_ops(step.writer, bots, run.id, "reply", reply.answer, files=files)
        waits = RunMoved(run=run.id, state="waiting", waits_for="delegation")
        self._pieces.clear()
        await step.record([reply, waits] if run.delegated else [reply], ops)

    async def _send_back(self, reply: Replied, ops: list[Op], topic: str, text: str) -> bool:
        """Asks for a better answer, unless the run was asked for that before."""
        if topic in self._run.topics:
            return False
        await self._step.record([reply, RuntimeNote(run=self._run.id, topic=topic, text=text)], ops)
        return True

    def _untried(self) -> list[str]:
        """Returns the tools that a loaded skill requires, and that the run has not called."""
        view, ended = self._step.view, self._run.ended
        skills = (view.skills[call.skill] for call in ended if call.skill in view.skills)
        return [
            needed
            for needed in dict.fromkeys(name for skill in skills for name in skill.requires)
            if any(matches(name, (needed,)) for name in view.tools)
            and not any(matches(call.tool, (needed,)) for call in ended)
        ]

    async def _wait_out(self, error: Exception) -> bool:
        """Returns whether the run now waits for the model to come back."""
        if self._run.stop or not (isinstance(error, ModelError) and error.kind == "transient"):
            return False
        step, text = self._step, f"runs are waiting for the model: {error}"
        alert = alert_op(
            step.view.root_bot,
            "outage",
            text,
            quiet_for=3600,
            cause=self._run.id,
            besides=step.session.chat,
        )
        why, not_before = "the model is not available", error.retry_after or 0
        return await waiting.wait_for(step, "model", why, not_before=not_before, ops=[alert])

    async def _give_up(self, error: Exception) -> None:
        step, run = self._step, self._run
        if run.stop:
            await self._stop(None, [], run.stop)
        elif isinstance(error, OutOfTime):
            await self._stop(None, [], "seconds")
        elif isinstance(error, TimeoutError):
            await self._step.record([guardrails.stop_note(step, "seconds")])
        elif isinstance(error, OverBudget):
            topic = f"budget:{error.account.kind}:{error.account.name}:{today()}"
            alert = self._alert_ops(topic, f"a run was stopped: {error}", 86_400)
            if error.account.kind == "bot":
                alert.append(over_budget_op(step.view.root_bot.name, run.id))
            await end_run(step, EndRun("stopped", "budget", f"Stopped: {error}"), ops=alert)
        elif isinstance(error, ModelError) and error.kind == "overflow":
            notice = "This is too long for the model. Send less, or start again with /new."
            await end_run(step, EndRun("failed", "overflow", notice))
        elif isinstance(error, ModelError) and error.cause == "declined":
            await end_run(step, EndRun("failed", "model", str(error)))
        else:
            to_person, to_admins = failure_words(error)
            alert = self._alert_ops("model", f"{to_admins}: {error}", 3600)
            notice = f"{to_person}, so this was not finished: {error}"
            await end_run(step, EndRun("failed", "model", notice), ops=alert)

    def _alert_ops(self, topic: str, text: str, quiet_for: float) -> list[Op]:
        """Returns an alert for the admins, unless the scheduler will send its own."""
        run, here = self._run, self._step.session.chat
        alert = alert_op(
            self._step.view.root_bot, topic, text, quiet_for=quiet_for, cause=run.id, besides=here
        )
        return [] if run.origin.scheduled else [alert]

    async def _stop(self, summary: Replied | None, ops: list[Op], reason: EndReason) -> None:
        notice = f"Stopped: {guardrails.why_stopped(self._step, reason)}."
        await end_run(self._step, EndRun("stopped", reason, notice), summary, ops)
