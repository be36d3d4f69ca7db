"""The demo's five scenes."""

import asyncio
import time
from pathlib import Path

from botyard.bots.bot import Bot
from botyard.chat import Chat, Person, derive_id
from botyard.cli.tour import script
from botyard.cli.tour.screen import Screen
from botyard.cli.tour.script import ScriptedEndpoint
from botyard.cli.tour.setting import log_of, start_worker
from botyard.errors import BotyardError
from botyard.events import ApprovalAsked, CallEnded, CallStarted, Fact, Replied, RunEnded
from botyard.gateway.buttons import press
from botyard.gateway.intake import take
from botyard.inputs import Message
from botyard.store.store import Store

_YOU = Person("api:demo", "demo")
_PATIENCE_SECONDS = 90


class Tour:
    def __init__(self, root: Path, bot: Bot, store: Store, model: ScriptedEndpoint, screen: Screen):
        self._root, self._bot, self._store = root, bot, store
        self._model, self._screen = model, screen
        self._chat = Chat(bot.name, "api", "demo")
        self._worker: asyncio.subprocess.Process | None = None
        self._session, self._shown = "", 0
        self._facts: list[Fact] = []
        """Of the latest run."""

    async def play(self) -> None:
        self._worker = await start_worker(self._root)
        await self._store.apply([self._store.members.adding(self._bot.name, _YOU.id, "admin")])
        await self._wait_for_tools()
        heading, line = self._screen.heading, self._screen.line

        await heading("1. Discovery", "A chat starts with a few tools, and loads what it needs.")
        await self._ask(script.BRIEF)
        first = next(fact for fact in self._facts if isinstance(fact, Replied))
        await line("journal", f"the first request, prompt and tools: {first.request_bytes:,} bytes")

        await heading("2. Approval", "A write waits for a person. The demo presses Approve.")
        await self._ask(script.FORGET, until=ApprovalAsked)
        asked = self._facts[-1]
        assert isinstance(asked, ApprovalAsked)
        await self._screen.pause(1.5)
        await press(self._bot, self._store, self._chat, _YOU, f"approve:{asked.approval.id}")
        await self._follow(RunEnded)

        await heading("3. Receipts", "They come from the log. This time the model lies.")
        await self._ask(script.CARD)
        calls = sum(isinstance(fact, CallEnded) for fact in self._facts)
        receipts = sum(isinstance(fact, RunEnded) and bool(fact.receipt) for fact in self._facts)
        await line("journal", f"calls: {calls}, receipts: {receipts}")

        await heading("4. Hard stop", "The model will not give up, so the runtime ends the run.")
        await self._ask(script.LOOP)

        await heading("5. Recovery", "The worker dies between a write and the answer.")
        await self._crash()

    async def close(self) -> None:
        if self._worker and self._worker.returncode is None:
            self._worker.terminate()
            await self._worker.wait()

    async def _wait_for_tools(self) -> None:
        """On a slow machine, a first start takes longer than a run would wait."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._worker and self._worker.returncode is None and time.monotonic() < deadline:
            reports = await self._store.status.health(self._bot.name)
            if any(report.ok and report.part.startswith("mcp:") for report in reports):
                return
            await asyncio.sleep(0.1)
        raise BotyardError(f"the demo's MCP server did not start:\n{log_of(self._root)}")

    async def _crash(self) -> None:
        assert self._worker
        self._model.hold_next_answer = True
        await self._ask(script.NOTE, until=CallEnded)
        await self._follow(CallEnded)
        await asyncio.wait_for(self._model.holding.wait(), _PATIENCE_SECONDS)
        self._worker.kill()
        killed, pid, signal = time.time(), self._worker.pid, -await self._worker.wait()
        self._worker = await start_worker(self._root)
        await self._screen.line("kill -9", f"worker {pid} ended by signal {signal}")
        await self._screen.line("", f"worker {self._worker.pid} waits for its lease to run out")
        await self._follow(RunEnded)
        writes = sum(isinstance(fact, CallStarted) and fact.write for fact in self._facts)
        seconds = self._facts[-1].at - killed
        await self._screen.line(
            "journal", f"ended {seconds:.1f} s after the kill; writes: {writes}"
        )

    async def _ask(self, text: str, until: type[Fact] = RunEnded) -> None:
        message = Message(derive_id("demo", text), _YOU, text)
        self._session = (await take(self._bot, self._store, self._chat, message)).session
        self._facts = []
        await self._follow(until)

    async def _follow(self, until: type[Fact]) -> None:
        """Shows the journal as it grows, up to the next fact of that kind."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._worker and self._worker.returncode is None and time.monotonic() < deadline:
            for number, fact in await self._store.journal.wait(self._session, self._shown, 1):
                self._shown = number
                self._facts.append(fact)
                await self._screen.show(fact)
                if isinstance(fact, RunEnded) and (fact.state == "failed" or until is not RunEnded):
                    raise BotyardError(f"the demo left its script:\n{log_of(self._root)}")
                if isinstance(fact, until):
                    return
        raise BotyardError(f"the demo's worker gave no answer:\n{log_of(self._root)}")
