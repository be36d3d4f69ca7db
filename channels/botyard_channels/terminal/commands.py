"""`botyard chat` and `botyard ask`."""

import asyncio
import json
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from botyard.bots.project import Project
from botyard.chat import Chat, RunState
from botyard.cli.common import HERE, JsonOption, ProjectOption, printable, run_async
from botyard.cli.first_model import ask_for_model
from botyard.cli.logs import set_up_logs
from botyard.cli.service import load_project
from botyard.cli.standby import operator, with_a_worker
from botyard.errors import BotyardError, ConfigError
from botyard.events import CallEnded, Replied, RunEnded
from botyard.gateway.intake import Refused
from botyard.models.providers import missing_model
from botyard.store.opening import open_store
from botyard.store.store import Store
from botyard_channels.terminal.conversation import Conversation, new_id
from botyard_channels.terminal.keyboard import Keyboard
from botyard_channels.terminal.prompt import converse
from botyard_channels.terminal.screen import ChatScreen, Screen

EXIT_STATUS: dict[RunState, int] = {
    "done": 0,
    "failed": 1,
    "stopped": 3,
    "cancelled": 4,
    "waiting": 5,
}


def chat(
    bot: Annotated[str | None, typer.Argument(help="Needed when there are several.")] = None,
    project: ProjectOption = HERE,
) -> None:
    """Talk to a bot. Ctrl-C cancels a run, Ctrl-D leaves, /help lists the commands."""
    keyboard, person, screen = Keyboard(), operator(), ChatScreen()
    loaded, name = _prepared(project, bot, keyboard)

    async def talk(store: Store) -> int:
        place = Chat(name, "terminal", person.user)
        conversation = Conversation(loaded, store, place, person, screen, keyboard)
        await _interruptible(conversation, converse(conversation, store, keyboard, screen))
        return 0

    with keyboard.editing():
        _finish(loaded, talk)


def ask(
    bot: Annotated[str, typer.Argument(help="The bot's name.")],
    text: Annotated[str, typer.Argument(help="The message, or - to read it from stdin.")],
    session: Annotated[str | None, typer.Option(help="Continue this session.")] = None,
    as_json: JsonOption = False,
    project: ProjectOption = HERE,
) -> None:
    """Ask a bot one thing, and print its answer.

    Exit status: 0 done, 1 failed, 2 bad configuration, 3 stopped by a limit or
    a guardrail, 4 cancelled, 5 still waiting for an approval.
    """
    keyboard, person = Keyboard(), operator()
    loaded, name = _prepared(project, bot, keyboard)
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    if not text.strip():
        raise ConfigError("the message is empty")

    async def put(store: Store) -> int:
        place, run = Chat(name, "terminal", f"{person.user}/ask"), new_id()
        if session:
            place = await _chat_of(store, session, name)
        attending = keyboard if keyboard.is_tty else None
        conversation = Conversation(loaded, store, place, person, Screen(), attending)
        await conversation.join(session or await store.sessions.open(place, run, fresh=True))
        try:
            state = await _interruptible(conversation, conversation.send(text, run))
        except Refused as refusal:
            raise BotyardError(str(refusal)) from None
        outcome = _outcome(conversation, run, state)
        if as_json:
            print(json.dumps(outcome, ensure_ascii=False))
        elif outcome["answer"]:
            print(printable(outcome["answer"]))
        return EXIT_STATUS[state]

    with keyboard.editing():
        _finish(loaded, put, missing_model(loaded.bot(name).settings.model, loaded.env))


def _prepared(folder: Path, name: str | None, keyboard: Keyboard) -> tuple[Project, str]:
    """The project and the bot's name, once someone at a terminal has been asked for a model."""
    project = load_project(folder)
    bot = project.bot(name)
    unset = not bot.settings.model and missing_model(None, project.env)
    if unset and keyboard.is_tty and ask_for_model(project):
        project = load_project(folder)
    set_up_logs(project, "WARNING")
    return project, bot.name


def _finish(project: Project, work: Callable[[Store], Awaitable[int]], lack: str = "") -> None:
    """`lack` is what a worker in this process would miss. One elsewhere may have it."""

    async def opened() -> int:
        async with open_store(project.home, project.redis_url) as store:
            if lack and not (await store.queue.backlog()).workers:
                raise ConfigError(lack)
            return await with_a_worker(project, store, work(store))

    try:
        raise typer.Exit(run_async(opened()))
    except asyncio.CancelledError:
        raise typer.Exit(130) from None


async def _interruptible(conversation: Conversation, work: Awaitable[Any]) -> Any:
    """Ctrl-C cancels the run. Pressed again, or with no run, it leaves, as SIGTERM does."""
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
    cancelling: dict[str, asyncio.Task[None]] = {}

    def interrupted(number: int) -> None:
        if number == signal.SIGINT and conversation.run and conversation.run not in cancelling:
            cancelling[conversation.run] = asyncio.create_task(conversation.cancel())
        else:
            task.cancel()

    before = {
        number: signal.signal(number, lambda n, _: loop.call_soon_threadsafe(interrupted, n))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        return await task
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def _chat_of(store: Store, session: str, bot: str) -> Chat:
    found = await store.sessions.get(session)
    if found is None or (found.chat.bot, found.chat.channel) != (bot, "terminal"):
        problem = f'{bot} has no terminal session "{printable(session)}"'
        raise ConfigError(f"--session: {problem}; `botyard sessions` lists them")
    return found.chat


def _outcome(conversation: Conversation, run: str, state: RunState) -> dict[str, Any]:
    facts = conversation.facts
    end = next((f for f in reversed(facts) if isinstance(f, RunEnded)), RunEnded(state=state))
    answers = [fact.text for fact in facts if isinstance(fact, Replied) and fact.final]
    return {
        "bot": conversation.chat.bot,
        "session": conversation.session,
        "run": run,
        "state": state,
        "reason": end.reason,
        "answer": (end.answer or "\n\n".join(answers)).strip(),
        "notice": end.notice,
        "receipt": end.receipt,
        "calls": [{"tool": f.tool, "status": f.status} for f in facts if isinstance(f, CallEnded)],
    }
