"""How the demo looks. Whatever it says about a run is a fact of the journal, put into words."""

import asyncio
import json
import textwrap

from rich.console import Console
from rich.text import Text

from botyard.events import Applied, ApprovalAsked, CallEnded, Fact, Heard, Noted, Replied, RunEnded
from botyard.inputs import Decision

_STYLES = {
    "you": "bold cyan",
    "model": "magenta",
    "tool": "blue",
    "approval": "yellow",
    "runtime": "yellow",
    "receipt": "green",
    "kill -9": "bold red",
    "journal": "bold green",
}


class Screen:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)

    async def pause(self, seconds: float) -> None:
        """Time to read, if anyone is watching."""
        await asyncio.sleep(seconds if self._console.is_terminal else 0)

    def text(self, text: str, style: str = "") -> None:
        self._console.print(text, style=style)

    async def heading(self, title: str, point: str) -> None:
        await self.pause(1)
        self._console.print(Text.assemble("\n", (title, "bold"), "  ", (point, "dim")))
        await self.pause(0.7)

    async def line(self, who: str, text: str) -> None:
        width = max(min(self._console.width, 110) - 12, 20)
        words = textwrap.fill(text, width).replace("\n", "\n" + " " * 12)
        self._console.print(Text.assemble((f"{who:>10}", _STYLES.get(who, "")), "  ", words))
        await self.pause(0.15 if who == "tool" else 0.5)

    async def show(self, fact: Fact) -> None:
        match fact:
            case Heard():
                await self.line("you", fact.message.text)
            case Replied(final=True):
                await self.line("model", fact.text)
            case CallEnded():
                loaded = f", loaded {', '.join(fact.loaded)}" if fact.loaded else ""
                args = "" if fact.loaded else f" {json.dumps(fact.args)}"
                await self.line("tool", f"{fact.tool}{args}: {fact.status}{loaded}")
            case ApprovalAsked(approval=asked):
                await self.line(
                    "approval", f"{asked.tool} {json.dumps(asked.args)}. {asked.reason}"
                )
            case Applied(input=Decision(by=by) as decision) if by:
                await self.line("approval", f"{decision.verdict} by {by.id}")
            case Noted(stop=""):
                await self.line("runtime", fact.text)
            case RunEnded():
                if fact.notice:
                    await self.line("runtime", fact.notice)
                if fact.receipt:
                    await self.line("receipt", fact.receipt.removeprefix("Receipt\n"))
