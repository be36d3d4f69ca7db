"""The one path of every call.

Find, normalise, validate, authorise, record, execute, redact, bound, record.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from botyard.chat import Attachment, derive_id
from botyard.errors import describe
from botyard.events import Approval, Call, CallEnded, CallStarted, CallStatus, Fact
from botyard.inputs import Decision
from botyard.store.connection import Op
from botyard.tools import arguments
from botyard.tools.builtin.discovery import no_such_tool
from botyard.tools.builtin.results import bound
from botyard.tools.consent import Circumstances, is_untrusted, question
from botyard.tools.hooks import Hooks, Refuse, ToolCall
from botyard.tools.policy import matches, policy_version
from botyard.tools.tool import CallContext, OutcomeUnknown, Result, Tool

log = logging.getLogger(__name__)

Record = Callable[[Sequence[Fact], Sequence[Op]], Awaitable[None]]

UNKNOWN = (
    "Outcome unknown: {why}. The change may or may not have been made. Do not repeat it; "
    "check if you can, and tell the user."
)


@dataclass(frozen=True, slots=True)
class History:
    """What the journal already holds about one call."""

    approval: Approval | None = None
    decision: Decision | None = None
    started: CallStarted | None = None


class Dispatch:
    """One call on its way. Taking it up again after a crash repeats no write."""

    def __init__(
        self, call: Call, history: History, context: CallContext, hooks: Hooks, record: Record
    ) -> None:
        self._call, self._history, self._context = call, history, context
        self._hooks, self._record = hooks, record
        fixed = history.started or history.approval
        view = context.view
        self._tool = view.catalog.find(fixed.tool if fixed else call.name)
        self._name = self._tool.name if self._tool else (fixed.tool if fixed else call.name[:200])
        self._args = fixed.args if fixed else _readable(call.arguments)
        self._approver = (
            history.decision.by.id if history.decision and history.decision.by else None
        )
        if history.started:
            self.write = history.started.write
        else:
            self.write = not view.reads_only(self._tool) if self._tool else fixed is not None

    async def run(self, circumstances: Circumstances, seconds: float) -> Approval | None:
        """Gives the call its result, or returns the request that a person must decide first."""
        history, context = self._history, self._context
        if history.approval and not history.decision:
            return history.approval
        maybe_done = history.started is not None and self.write
        crashed = self.interrupted("the worker stopped during the call") if maybe_done else None
        if crashed and not matches(self._name, context.bot.settings.tools.repeatable):
            await self._record([crashed], [])
            return None
        try:
            tool = await self._authorise(circumstances)
        except _Stopped as stopped:
            await self._record([crashed or stopped.outcome], [])
            return None
        asked = None if history.approval else question(tool, self._args, context, circumstances)
        if asked and not history.started:
            return self._request(asked.reason, asked.waivable)
        if self.write and circumstances.behind_proposal and not history.approval:
            await self._record([self.interrupted("an earlier write awaits approval")], [])
        else:
            seconds = min(seconds, context.bot.settings.tools.timeout)
            await self._execute(tool, seconds, circumstances.step_bytes)
        return None

    def interrupted(self, why: str) -> CallEnded:
        """The result of a call that will get no other."""
        if self._history.started and self.write:
            return self.outcome("unknown", UNKNOWN.format(why=why))
        return self.outcome("cancelled", f"No result, and nothing was changed: {why}.")

    def outcome(self, status: CallStatus, text: str) -> CallEnded:
        context, approval = self._context, self._history.approval
        return CallEnded(
            run=context.run,
            call=self._call.id,
            tool=self._name,
            args=self._args,
            status=status,
            text=context.bot.secrets.scrub(text),
            user=context.person.id,
            policy_version=policy_version(context.bot),
            write=self.write,
            approver=self._approver,
            proposal=approval.id if approval and approval.id != self._call.id else "",
            known=self._tool is not None,
        )

    async def _authorise(self, circumstances: Circumstances) -> Tool:
        view, decision = self._context.view, self._history.decision
        if decision and decision.verdict == "denied":
            raise _Stopped(self.outcome("denied", "A person denied this call. Do not retry it."))
        if decision and decision.verdict == "expired":
            raise _Stopped(self.outcome("expired", "Not run: nobody approved it in time."))
        tool = view.find(self._name)
        if tool is None:
            status: CallStatus = "denied" if self._tool else "failed"
            raise _Stopped(self.outcome(status, no_such_tool(self._name, view)))
        if not (tool.internal or all(matches(tool.name, s) for s in circumstances.narrowed_to)):
            raise _Stopped(self.outcome("denied", "A loaded skill keeps this run to its tools."))
        try:
            await self._prepare(tool)
        except arguments.BadArguments as error:
            loaded = view.to_load([tool], self._context.loaded)
            raise _Stopped(replace(self.outcome("failed", str(error)), loaded=loaded)) from None
        except Refuse as refusal:
            raise _Stopped(self.outcome("denied", f"Refused: {refusal}")) from None
        return tool

    async def _prepare(self, tool: Tool) -> None:
        """Settles the arguments. Once shown or recorded they stay: a hook may then only refuse."""
        bot = self._context.bot
        if self._history.approval or self._history.started:
            await self._hooks.before_tool(self._for_hooks())
        else:
            self._args = arguments.normalise(tool, arguments.parse(self._call.arguments), bot)
            self._args = await self._hooks.before_tool(self._for_hooks())
            self._args = bot.secrets.scrub_json(self._args)
        arguments.validate(tool, self._args)

    def _request(self, reason: str, waivable: bool) -> Approval:
        context = self._context
        deciding = (*context.view.viewer.callers, context.bot)[0]
        return Approval(
            id=self._call.id,
            bot=deciding.name,
            session=context.session.id,
            run=context.run,
            person=context.person,
            tool=self._name,
            args=self._args,
            reason=reason,
            expires=time.time() + deciding.settings.approvals.expire_after,
            waivable=waivable,
            lineage=context.lineage,
        )

    async def _execute(self, tool: Tool, seconds: float, step_bytes: Callable[[], int]) -> None:
        context = self._context
        intent = CallStarted(
            run=context.run,
            call=self._call.id,
            tool=tool.name,
            args=self._args,
            write=self.write,
            approver=self._approver,
        )
        await self._record([intent], [])
        began = time.monotonic()
        status, result = await self._attempt(tool, seconds)
        duration_ms = round((time.monotonic() - began) * 1000)
        result = await self._redact(result)
        size = len(result.text.encode())
        files, refused = await self._keep_files(result)
        result = await bound(result, context, step_bytes())
        ended = replace(
            self.outcome(status, result.text + refused),
            result_bytes=size,
            duration_ms=duration_ms,
            untrusted=f"a result of {tool.name}"
            if is_untrusted(tool, context)
            else result.untrusted,
            files=files,
            loaded=result.loaded,
            skill=result.skill,
        )
        await self._record([ended], result.ops)

    async def _attempt(self, tool: Tool, seconds: float) -> tuple[CallStatus, Result]:
        try:
            async with asyncio.timeout(seconds):
                result = await tool.run(self._args, self._context)
        except TimeoutError:
            why = f"no answer came within {seconds:.3g} seconds"
        except OutcomeUnknown as error:
            why = describe(error)
        except Exception as error:
            log.exception("the tool %s failed", tool.name)
            why = f"the tool broke ({type(error).__name__})"
        else:
            return ("failed" if result.error else "done"), result
        if self.write:
            return "unknown", Result(UNKNOWN.format(why=why))
        return "failed", Result(f"The call failed: {why}.")

    async def _redact(self, result: Result) -> Result:
        scrub = self._context.bot.secrets.scrub
        try:
            text = await self._hooks.after_tool(self._for_hooks(), scrub(result.text))
        except Refuse as refusal:
            return replace(
                result, text=f"The call ran; its result is withheld: {refusal}", files=()
            )
        return replace(result, text=scrub(text))

    async def _keep_files(self, result: Result) -> tuple[tuple[Attachment, ...], str]:
        context, kept, refused = self._context, [], ""
        limit, secrets = context.bot.settings.limits.attachment_bytes, context.bot.secrets
        for number, file in enumerate(result.files):
            name = secrets.scrub(file.name)
            if len(file.data) > limit:
                refused += f"\n{name} is not sent: it is over the limit of {limit} bytes."
            else:
                blob, data = derive_id(self._call.id, number), secrets.scrub_bytes(file.data)
                kept.append(await context.store.blobs.attach(blob, name, file.media_type, data))
        return tuple(kept), refused

    def _for_hooks(self) -> ToolCall:
        c = self._context
        return ToolCall(
            c.bot.name, c.session.id, c.run, c.person.id, c.role, self._name, self._args
        )


class _Stopped(Exception):
    """The call ends here, without having run."""

    def __init__(self, outcome: CallEnded) -> None:
        self.outcome = outcome


def _readable(text: str) -> dict[str, Any]:
    try:
        return arguments.parse(text)
    except arguments.BadArguments:
        return {}
