"""One person's conversation with a bot in the terminal: messages, runs, approvals and questions."""

import asyncio
import re
import secrets
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import Any

from botyard.agent.outbound import approval_text
from botyard.agent.questions import heading
from botyard.bots.project import Project
from botyard.cli.terminal.attaching import Attached
from botyard.cli.terminal.keyboard import Keyboard
from botyard.cli.terminal.screen import ChatScreen, Screen
from botyard.facts import Applied, Approval, Question, RunEnded, UserMessageAdded
from botyard.gateway.approvals import number_of_calls
from botyard.gateway.buttons import press
from botyard.gateway.channel import Incoming
from botyard.gateway.commands import command_result
from botyard.gateway.commands.request import Result
from botyard.gateway.commands.skills import is_command
from botyard.messages import BotMessageAdded, Chat, Person, RunState
from botyard.runtime.api import Runtime
from botyard.runtime.files import GivenFile
from botyard.runtime.following import follow
from botyard.runtime.results import NotFoundError, RefusedError
from botyard.runtime.runs import open_question, read_session
from botyard.store.redis.sessions import Session
from botyard.store.store import Store
from botyard.tools.asking import DECLINE, SKIP

_COMMAND = re.compile(r"/([A-Za-z_]\w*)(?:\s+(.*))?")
_OWN_COMMANDS = {"attach": "Send a file with your next message", "quit": "Leave the chat"}
_QUIET_SECONDS = 0.2
_CHOICES = {
    **dict.fromkeys(("y", "yes", "approve"), "approve"),
    **dict.fromkeys(("n", "no", "deny"), "deny"),
    **dict.fromkeys(("s", "session", "allow"), "allow"),
}
_REFUSALS = {
    "inbox_full": "Too many messages are waiting in this session; see limits.inbox.",
    "too_fast": "Too many messages in one minute; see limits.messages_per_minute.",
}


def new_id() -> str:
    return secrets.token_hex(8)


def _leaves(line: str) -> bool:
    return line.lower().split()[:1] in (["/quit"], ["/exit"])


def _question(approval: Approval) -> str:
    more = ["approve several calls (their number)"] if approval.script else []
    more += ["allow for this session (s)"] if approval.waivable else []
    *first, last = "Approve (y)", "Deny (n)", *more
    return f"{', '.join(first)}{',' if more else ''} or {last}? "


def _button(line: str, approval: Approval) -> str:
    """Returns the data of the button that a typed answer stands for, if it is an answer."""
    typed = line.strip().lower().removeprefix("/")
    calls = number_of_calls(typed.removeprefix(f"approve {approval.id} "))
    if calls and approval.script:
        return f"approve:{approval.id}:{calls}"
    action = _CHOICES.get(typed)
    return f"{action}:{approval.id}" if action and (action != "allow" or approval.waivable) else ""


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
        self._chat, self._person, self._runtime = chat, person, Runtime(project, store, person)
        self._session: Session
        self._attached = Attached()
        self._shown = -1
        """The number of the session's last fact that is on screen."""
        self.run = ""
        """The run that is being followed, if any."""

    async def join(self, session: str) -> None:
        """Turns to a session, of which only what happens from now on will be shown."""
        if self._shown < 0 or session != self._session.id:
            self._session = await read_session(self._store, session)
            self._shown = self._session.length

    async def ask(self, text: str, files: Sequence[GivenFile] = ()) -> tuple[str, RunState]:
        """Sends a message and shows its run. Returns the run's id and state, or raises."""
        try:
            sent = await self._runtime.send(
                self._chat.bot,
                text,
                session=self._session.id,
                attended=self._keyboard is not None,
                files=files,
            )
        except RefusedError as error:
            raise RefusedError(_REFUSALS.get(error.reason, str(error)), error.reason) from None
        return sent.id, await self._show(sent.id)

    async def cancel(self) -> None:
        with suppress(NotFoundError):  # The run has ended meanwhile.
            await self._runtime.cancel(self.run, timeout=0)

    async def converse(self, keyboard: Keyboard, screen: ChatScreen) -> None:
        """Handles lines until the input ends, after a run that was left unfinished."""
        chat, store = self._chat, self._store
        if keyboard.is_tty:
            screen.aside(
                f"Chatting with {chat.bot}. /new starts over, /attach PATH sends a file, "
                "/help lists commands, Ctrl-D leaves."
            )
        left = await store.sessions.current(chat)
        if left and left.state in ("running", "waiting"):
            await self.join(left.id)
            if await self._show(left.run) == "waiting":
                return
        while True:
            await self.join(await store.sessions.open(chat, new_id()))
            line = await self._next_line(keyboard)
            if line is None or _leaves(line):
                break
            command = _COMMAND.fullmatch(line.strip())
            if command and command[1].lower() == "attach":
                screen.aside((await self._command(command)).text)
            elif command and self._is_command(command):
                result = await self._command(command)
                if not result.run:
                    screen.say(result.text)
                elif await self._show(result.run) == "waiting":
                    break
            elif line.strip():
                try:
                    if (await self.ask(line, self._attached.take()))[1] == "waiting":
                        break
                except RefusedError as refusal:
                    screen.aside(str(refusal))
        if keyboard.is_tty and line is None:
            screen.aside("")

    async def _next_line(self, keyboard: Keyboard) -> str | None:
        """Waits for a line. Meanwhile it shows runs that begin elsewhere, as a proposal's does."""
        while True:
            line, run = keyboard.ready("> "), asyncio.create_task(self._next_run())
            either: list[asyncio.Future[Any]] = [line, run]
            try:
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            finally:
                run.cancel()
            if line.done():
                return keyboard.pop()
            if run.result():
                self._screen.aside("")
                await self._show(run.result())

    async def _next_run(self) -> str:
        """Returns the run that goes on, or nothing once it has shown words that need no run."""
        async with aclosing(follow(self._store, self._session, self._shown, quiet=5)) as updates:
            while True:
                for number, fact in (await anext(updates)).facts:
                    if fact.run:
                        return fact.run
                    self._shown = number
                    if isinstance(fact, Applied) and isinstance(fact.input, BotMessageAdded):
                        self._screen.aside("")
                        self._screen.fact(fact)
                        return ""

    async def _show(self, run: str) -> RunState:
        """Shows the session until `run` has ended, or waits for a decision that nobody gives."""
        self.run = run
        updates = follow(self._store, self._session, self._shown, quiet=_QUIET_SECONDS, live=True)
        try:
            while True:
                update = await anext(updates)
                for self._shown, fact in update.facts:
                    self._screen.fact(fact)
                    if isinstance(fact, UserMessageAdded) and fact.message.id == run:
                        self.run = run = fact.run  # An answer joins the run that asked.
                    if fact.run == run and isinstance(fact, RunEnded):
                        return fact.state
                if update.live:
                    self._screen.live(update.live.text)
                elif not update.facts and (state := await self._when_idle()):
                    return state
        finally:
            self.run = ""
            await updates.aclose()

    async def _when_idle(self) -> RunState | None:
        """Asks about an open request. Returns the run's state when nothing more will happen."""
        session = await self._store.sessions.get(self._session.id)
        if session and session.halted and not session.busy:
            self._screen.aside(f"This session is halted: {session.halted}. Start anew with /new.")
            return "failed"
        is_shown = session and session.state == "waiting" and session.length <= self._shown
        if is_shown and (question := await open_question(self._store, self._session.id)):
            return None if await self._answer(question) else "waiting"
        if session and (session.busy or session.length > self._shown):
            return None
        if session is None or session.state != "waiting":
            return "cancelled"  # It was cancelled while it was still queued.
        for approval in await self._store.approvals.pending():
            if approval.run == session.run and not await self._decide(approval):
                mend = f"botyard approvals approve {approval.id}"
                self._screen.aside(f"The run waits for a decision: {mend}")
                return "waiting"
        return None

    async def _answer(self, question: Question) -> bool:
        """Takes a line as the answer, or as a command. Returns False when nobody gives one."""
        options = _numbered(question.options)
        listed = [f"  {number}. {option}" for number, option in options.items()]
        listed = listed or [f"  • {option}" for option in question.options]
        self._screen.aside("\n".join([f"{heading(question)}:", question.text, *listed]), dim=False)
        if keyboard := self._keyboard:
            keyboard.discard_typed()
        while keyboard:
            if not await self._typed(keyboard, "Your answer: "):
                return True
            if (line := keyboard.pop()) is None or _leaves(line := line.strip()):
                break
            try:
                if (command := _COMMAND.fullmatch(line)) and self._is_command(command):
                    self._screen.aside((await self._command(command)).text)
                elif line:
                    text = options.get(line, line)
                    session, files = self._session.id, self._attached.take()
                    await self._runtime.send(self._chat.bot, text, session=session, files=files)
                    return True
            except RefusedError as refusal:
                self._screen.aside(_REFUSALS.get(refusal.reason, str(refusal)))
        mend = f"botyard ask {self._chat.bot} --session {self._session.id} ANSWER"
        self._screen.aside(f"The run waits for an answer: {mend}")
        return False

    def _is_command(self, command: re.Match[str]) -> bool:
        bot, name, rest = self._project.bot(self._chat.bot), command[1], command[2] or ""
        return is_command(bot, self._chat, name, rest, _OWN_COMMANDS)

    async def _command(self, command: re.Match[str]) -> Result:
        bot, name, rest = self._project.bot(self._chat.bot), command[1].lower(), command[2] or ""
        if name == "attach":
            most = bot.limits_for(self._person).attachment_bytes
            return Result(await asyncio.to_thread(self._attached.add, rest, most))
        asked = Incoming(new_id(), self._chat, self._person, rest, name)
        result = await command_result(bot, self._store, asked, _OWN_COMMANDS)
        if name in ("help", "start"):
            own = (f"/{one}: {description}" for one, description in _OWN_COMMANDS.items())
            return Result("\n".join([result.text, *own]))
        return result

    async def _decide(self, approval: Approval) -> bool:
        """Asks the person to decide a request. Returns False when there is nobody to ask."""
        if self._keyboard is None:
            return False
        zone = self._project.bot(self._chat.bot).settings.timezone
        self._screen.aside(approval_text(approval, zone), dim=False)
        self._keyboard.discard_typed()
        question = _question(approval)
        if not self._keyboard.is_tty:
            self._screen.aside(question, dim=False)
        while await self._typed(self._keyboard, question, approval):
            line = self._keyboard.ready("").result()
            if line is None:
                return False
            button = _button(line, approval)
            if button or self._keyboard.is_tty:
                self._keyboard.pop()
            else:
                button = f"deny:{approval.id}"  # A piped line that is no answer stays a message.
            if button:
                bot = self._project.bot(self._chat.bot)
                answer = await press(bot, self._store, self._chat, self._person, button)
                self._screen.aside(answer.text)
                break
        return True

    async def _typed(
        self, keyboard: Keyboard, question: str, approval: Approval | None = None
    ) -> bool:
        """Waits for a line. Returns False if the run goes on, or `approval` is decided, first."""
        line = keyboard.ready(question)
        while not (await asyncio.wait([line], timeout=_QUIET_SECONDS))[0]:
            session = await self._store.sessions.get(self._session.id)
            moved = session is None or session.length > self._shown
            if moved or (approval and approval not in await self._store.approvals.pending()):
                self._screen.aside("")
                return False
        return True


def _numbered(options: Sequence[str]) -> dict[str, str]:
    """Returns the options by number, or none where a number may be the answer itself."""
    is_open_field = set(options) <= {SKIP, DECLINE}
    if is_open_field or any(option[:1].isdigit() for option in options):
        return {}
    return {str(number): option for number, option in enumerate(options, 1)}
