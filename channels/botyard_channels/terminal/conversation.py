"""Sends a message through the queue and follows its run in the journal."""

import asyncio
import secrets

from botyard.agent.state import result_id
from botyard.agent.wording import approval_text
from botyard.bots.bot import Bot
from botyard.bots.project import Project
from botyard.chat import Chat, Live, Person, RunState
from botyard.events import Approval, CallEnded, Fact, Heard, RunEnded
from botyard.gateway.buttons import press
from botyard.gateway.intake import Refused, take
from botyard.inputs import Cancel, Message
from botyard.store.codec import decode
from botyard.store.post import live_topic
from botyard.store.store import Store
from botyard.tools.builtin.delegation import DELEGATE
from botyard_channels.terminal.keyboard import Keyboard
from botyard_channels.terminal.screen import Screen

_QUIET_SECONDS = 0.2
_CHOICES = {
    **dict.fromkeys(("y", "yes", "approve"), "approve"),
    **dict.fromkeys(("n", "no", "deny"), "deny"),
    **dict.fromkeys(("s", "session", "allow"), "allow"),
}
_REFUSALS = {
    "full": "Too many messages are waiting in this session; see limits.inbox.",
    "flood": "Too many messages in one minute; see limits.messages_per_minute.",
}


def new_id() -> str:
    return secrets.token_hex(8)


class Conversation:
    """One person in one terminal chat. Without a `keyboard`, nobody decides approvals."""

    def __init__(
        self,
        project: Project,
        store: Store,
        chat: Chat,
        person: Person,
        screen: Screen,
        keyboard: Keyboard | None,
    ) -> None:
        self._project, self._store, self._screen, self._keyboard = project, store, screen, keyboard
        self.chat, self.person = chat, person
        self.session = ""
        self.run = ""
        """The run that is being followed, if any."""
        self.facts: list[Fact] = []
        """Those of the runs that were followed since the last message."""
        self._delegated: set[str] = set()
        """The ids of the results that other bots still owe."""
        self._shown = 0

    @property
    def bot(self) -> Bot:
        return self._project.bot(self.chat.bot)

    async def join(self, session: str) -> None:
        """Turns to a session, and will show what happens in it from now on."""
        if session != self.session:
            found = await self._store.sessions.get(session)
            self.session, self._shown = session, found.length if found else 0

    async def next_run(self) -> str:
        """Waits a while for a run that began elsewhere, such as that of an approved proposal."""
        for number, fact in await self._store.journal.wait(self.session, self._shown, 5):
            if fact.run:
                return fact.run
            self._show(number, fact)
        return ""

    async def send(self, text: str, run: str, *, to_the_end: bool = True) -> RunState:
        """Raises `Refused` for a message that is past a limit.

        With `to_the_end`, it also follows the runs that take up the results of delegated work.
        """
        self.facts, self._delegated = [], set()
        message = Message(run, self.person, text, "followup", attended=self._keyboard is not None)
        intake = await take(self.bot, self._store, self.chat, message, self.session)
        if intake.outcome in _REFUSALS:
            raise Refused(_REFUSALS[intake.outcome])
        state = await self.follow(run)
        while to_the_end and state == "done" and self._delegated:
            if later := await self.next_run():
                state = await self.follow(later)
        return state

    async def cancel(self) -> None:
        stop = Cancel(new_id(), self.person, admin=True, run=self.run)
        await self._store.inbox.accept(self.chat, stop, session=self.session)

    async def follow(self, run: str) -> RunState:
        """Shows the session until `run` has ended, or waits for a decision that nobody gives."""
        self.run = run
        topic = live_topic(self.chat.bot, self.chat.channel)
        try:
            with self._store.signals.listen(topic, self._on_live):
                while True:
                    news = await self._store.journal.wait(self.session, self._shown, _QUIET_SECONDS)
                    for number, fact in news:
                        self._show(number, fact)
                        if fact.run == run and isinstance(fact, RunEnded):
                            return fact.state
                    if not news and (state := await self._when_idle()):
                        return state
        finally:
            self.run = ""

    def _show(self, number: int, fact: Fact) -> None:
        self._shown = number
        self._screen.fact(fact)
        if isinstance(fact, Heard):
            self._delegated.discard(fact.message.id)
        if self.run and fact.run == self.run:
            self.facts.append(fact)
            if isinstance(fact, CallEnded) and (fact.tool, fact.status) == (DELEGATE, "done"):
                self._delegated.add(result_id(fact.call))

    def _on_live(self, text: str | None) -> None:
        if text and (live := decode(Live, text)).session == self.session:
            self._screen.live(live.text)

    async def _when_idle(self) -> RunState | None:
        """Asks what the session waits for. Returns a state when nothing more will happen."""
        session = await self._store.sessions.get(self.session)
        if session and (session.busy or session.length > self._shown):
            return None
        if session is None or session.state != "waiting":
            return "cancelled"  # while it was still queued
        for approval in await self._store.approvals.pending():
            if approval.run == session.run and not await self._decide(approval):
                mend = f"botyard approvals approve {approval.id}"
                self._screen.aside(f"The run waits for a decision: {mend}")
                return "waiting"
        return None

    async def _decide(self, approval: Approval) -> bool:
        """False when there is nobody to ask."""
        if self._keyboard is None:
            return False
        self._screen.aside(approval_text(approval), dim=False)
        self._keyboard.discard_typed()
        question = "Approve (y) or Deny (n)? "
        if approval.waivable:
            question = "Approve (y), Deny (n), or allow for this session (s)? "
        if not self._keyboard.is_tty:
            self._screen.aside(question, dim=False)
        while await self._typed(self._keyboard, question, approval):
            line = self._keyboard.ready("").result()
            if line is None:
                return False
            action = _CHOICES.get(line.strip().lower().removeprefix("/"))
            if action == "allow" and not approval.waivable:
                action = None
            if action or self._keyboard.is_tty:
                self._keyboard.take()
            else:
                action = "deny"  # a piped line that is no answer stays, as the next message
            if action:
                data = f"{action}:{approval.id}"
                answer = await press(self.bot, self._store, self.chat, self.person, data)
                self._screen.aside(answer.text)
                break
        return True

    async def _typed(self, keyboard: Keyboard, question: str, approval: Approval) -> bool:
        """Waits for a line. False when the request is settled elsewhere, or cancelled, first."""
        line = keyboard.ready(question)
        while not (await asyncio.wait([line], timeout=_QUIET_SECONDS))[0]:
            session = await self._store.sessions.get(self.session)
            moved = session is None or session.length > self._shown
            if moved or approval not in await self._store.approvals.pending():
                self._screen.aside("")
                return False
        return True
