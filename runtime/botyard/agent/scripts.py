"""Carries out a `run_code` call: answers its script from the journal, and then from the dispatcher.

Nothing of a script is saved but its calls. After a wait or a crash it runs again from the top, and
each call that is on record gets its recorded result. A call's id is derived from its place, its
name and its arguments, so a script that takes another path is noticed and stopped.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import from_json

from botyard.agent import guardrails
from botyard.agent.script_state import Script
from botyard.agent.step_context import StepContext
from botyard.facts import Call, CallEnded, Fact, UserMessageAdded
from botyard.messages import derive_id
from botyard.store.disk import NoRoom
from botyard.tools.dispatch import WITHHELD
from botyard.tools.sandbox import Halt, Raise, run_sandboxed
from botyard.tools.spelling import function_name
from botyard.tools.tool import Result, Tool

MOST_PROPOSALS = 20
_TAIL_CHARS = 2000
"""How much of its output and of its error a failed script shows."""

MakeCall = Callable[[Call], Awaitable[None]]
"""Dispatches a script's call. Afterwards the call has ended, or the run waits."""


class _Paused(Exception):
    """The script gives up its sandbox, and will be run again."""


async def run_script(
    step: StepContext, make_call: MakeCall, must_pause: Callable[[], bool], code: str
) -> Result:
    """Runs the run's script until it ends, has to wait, or `must_pause` holds between two calls."""
    script = step.run.script
    assert script
    try:
        for _ in range(2):
            host = _Host(step, script, make_call, must_pause)
            if not (ending := await run_sandboxed(code, host, step.limits)).crashed:
                break
    except _Paused:
        return Result("", paused=True)
    if ending.error:
        text = "\n".join(filter(None, map(_tail, (ending.output, ending.error))))
        return Result(text, error=True)
    skill = next((call.skill for call in reversed(script.ended) if call.skill), "")
    return Result(ending.output or "The script printed nothing.", skill=skill)


def _tail(text: str) -> str:
    return text.rstrip("\n") if len(text) <= _TAIL_CHARS else f"[cut]…{text[-_TAIL_CHARS:]}"


def summed_up(script: Script | None, facts: Sequence[Fact], earlier_ms: int) -> list[Fact]:
    """Returns `facts`, with the script's own result telling what its calls did.

    `earlier_ms` is the time that its calls took before its last start.
    """
    facts = list(facts)
    for n, fact in enumerate(facts):
        if script and isinstance(fact, CallEnded) and fact.call == script.call:
            calls = [*script.ended, *(f for f in facts[:n] if isinstance(f, CallEnded))]
            facts[n] = replace(
                fact,
                text=fact.text + _tally(calls),
                duration_ms=fact.duration_ms + earlier_ms,
                quotes=any(call.quotes for call in calls),
                untrusted=fact.untrusted or next((c.untrusted for c in calls if c.untrusted), ""),
            )
    return facts


def _tally(calls: Sequence[CallEnded]) -> str:
    """Tells the model of writes and failures, which the script may have kept quiet about."""
    counts = Counter(
        f"{call.tool} {'not run, as a repeat' if call.repeat else call.status}"
        for call in calls
        if call.known and (call.write or call.delegated or call.status != "done")
    )
    listed = ", ".join(f"{what} ×{count}" for what, count in counts.items())
    return f"\n[runtime] The script's calls: {listed}." if counts else ""


class _Host:
    """Answers one run of a script from its top."""

    def __init__(
        self, step: StepContext, script: Script, make_call: MakeCall, must_pause: Callable[[], bool]
    ) -> None:
        self._step, self._script, self._limits = step, script, step.limits
        self._make_call, self._must_pause = make_call, must_pause
        self._recorded = len(script.ended)
        self._deadline = time.monotonic() + step.seconds_left
        self._made = self._bytes = self._proposals = 0
        self._slept = 0.0
        self.seed, self.zone = script.call, _zone(step, script.began)
        self.now = script.began
        """The script's clock moves only with its sleeps and its calls, which the journal dates."""

    @cached_property
    def _tools(self) -> dict[str, Tool]:
        tools = self._step.view.tools
        spelt = {function_name(n): t for t in tools.values() for n in (t.name, t.wire_name)}
        return spelt | tools

    def parameters(self, function: str) -> Sequence[str] | None:
        tool = self._tools.get(function)
        return list(tool.schema.get("properties") or ()) if tool else None

    async def sleep(self, seconds: float) -> None:
        self._slept += seconds
        if self._slept > self._limits.script_seconds:
            raise Halt(f"its time limit allows {self._limits.script_seconds:g} s of sleep in all")
        self.now += seconds
        if self._made >= len(self._script.ended):
            await asyncio.sleep(seconds)

    async def call(self, function: str, arguments: str) -> Any:
        script, number = self._script, self._made
        call_id = derive_id(script.call, number, function, arguments)
        self._bytes += len(arguments)
        if number == len(script.ended):
            self._check_limits()
            if number > self._recorded and self._must_pause():
                raise _Paused
            tool = self._tools.get(function)
            await self._make_call(Call(call_id, tool.name if tool else function, arguments))
            if self._step.run.script is not script or number == len(script.ended):
                raise _Paused  # The run waits, or is out of time and has closed its calls.
        ended = script.ended[number]
        if ended.call != call_id:
            raise Halt("after a pause it did not make the same calls again, so it cannot go on")
        self._made += 1
        self._bytes += ended.result_bytes
        self.now = max(self.now, ended.at)
        return await self._value(ended)

    def _check_limits(self) -> None:
        limits = self._limits
        if self._made >= limits.script_calls:
            raise Halt(f"it reached the limit of {limits.script_calls} calls")
        if self._bytes > limits.script_data_bytes:
            raise Halt(f"its calls moved over the limit of {limits.script_data_bytes} bytes")
        if time.monotonic() > self._deadline:
            raise Halt("the run is out of time")
        if why := guardrails.why_script_stops(self._step, self._script.ended):
            raise Halt(why)

    async def _value(self, ended: CallEnded) -> Any:
        if ended.repeat:  # A script that is sent again gets what the first one got.
            same = (c for c in self._step.run.ended if (c.tool, c.args) == (ended.tool, ended.args))
            ended = next((call for call in same if call.status == "done"), ended)
            if not ended.returned:
                return ended.text
        if ended.status == "proposed":
            self._proposals += 1
            # A person who has gone on to other things is not sent one request after another.
            if self._step.run.origin.attended or self._proposals >= MOST_PROPOSALS:
                raise Halt(f"it called {ended.tool}. {ended.text.removesuffix('.')}")
        if ended.status != "done" or ended.text.startswith(WITHHELD):
            raise Raise(f"{ended.tool}: {await self._text(ended) or ended.text}")
        if (text := await self._text(ended)) is None:
            raise Halt(f"{ended.tool} ran, but its result is not on record: {ended.text}")
        try:
            return from_json(text) if ended.returned == "json" else text
        except ValueError:  # A hook has rewritten it.
            return text

    async def _text(self, ended: CallEnded) -> str | None:
        """Returns the whole of a result, or None if it was not kept, has expired or was erased."""
        if not (ended.returned and ended.blob):
            return ended.text if ended.returned else None
        try:
            data = await self._step.store.blobs.get(ended.blob)
        except NoRoom as lack:
            raise Halt(f"the result of {ended.tool} cannot be read now: {lack}") from None
        return None if data is None else data.decode()


def _zone(step: StepContext, at: float) -> timezone:
    """Returns the offset that the run's person had from UTC when the script began."""
    added = (e.fact for e in step.state.entries if isinstance(e.fact, UserMessageAdded))
    name = next((fact.zone for fact in added if fact.run == step.run.id), "")
    zone = ZoneInfo(name or step.bot.settings.timezone)
    return timezone(datetime.fromtimestamp(at, zone).utcoffset() or timedelta())
