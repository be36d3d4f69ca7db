"""Chat commands. None of them asks the model."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from botyard.bots.bot import Bot
from botyard.chat import Outgoing, derive_id
from botyard.errors import did_you_mean
from botyard.gateway.channel import Answer, Incoming
from botyard.gateway.commands import access, control, privacy, reports
from botyard.gateway.commands.request import Request, Result
from botyard.gateway.people import pairing_offer, scrubbed
from botyard.store.connection import once
from botyard.store.post import posting
from botyard.store.store import Store

_REMEMBERED_SECONDS = 3 * 86_400


@dataclass(frozen=True, slots=True)
class Command:
    description: str
    run: Callable[[Request], Awaitable[Result]]
    offered: Callable[[Request], bool] = lambda _: True
    """Whether /help lists it for this person in this chat."""


async def _help(request: Request) -> Result:
    bot = request.bot
    about = bot.settings.description or f"This is {bot.name}. Write a message to begin."
    lines = [f"/{name}: {c.description}" for name, c in COMMANDS.items() if c.offered(request)]
    return Result("\n".join([about, "", *lines]))


COMMANDS = {
    "help": Command("List the commands", _help),
    "start": Command("Say what this bot does", _help, lambda _: False),
    "new": Command("Start a new session", control.new),
    "stop": Command("Stop what the bot is doing", control.stop),
    "status": Command("Show what the bot is doing", reports.status),
    "usage": Command("Show what you have used today", reports.usage),
    "tools": Command("List the tools that you can use", access.tools),
    "skills": Command("List the bot's skills", reports.skills),
    "trace": Command("Show your last run, step by step", reports.trace),
    "memory": Command("Show what is held about you", privacy.memory),
    "erase": Command("Erase what is held about you", privacy.erase),
    "grant": Command("Let a person use a private tool", access.grant, lambda r: r.admin),
    "revoke": Command("Take a private tool away again", access.revoke, lambda r: r.admin),
    "takeover": Command("Answer in the bot's place", control.takeover, control.may_take_over),
    "handback": Command("Let the bot answer again", control.handback, control.may_take_over),
}


def input_id(message: Incoming) -> str:
    """The id of whatever a message becomes: an input, a run, a session."""
    return derive_id(message.chat.bot, message.chat.channel, message.key)


async def run_command(bot: Bot, store: Store, message: Incoming) -> Answer:
    """Runs a command and returns its answer. The same `message.key` again has no more effect."""
    role = await store.members.role_of(bot, message.person)
    if role is None:
        offer = await pairing_offer(bot, store, message.chat, message.person)
        return Answer(offer or "This bot is private.")
    if message.command not in COMMANDS:
        hint = (
            did_you_mean(f"/{message.command}", (f"/{name}" for name in COMMANDS))
            or "; /help lists them."
        )
        return Answer(bot.secrets.scrub(f"There is no command /{message.command}{hint}"))
    result = await _run(bot, store, message, role)
    if result.ops:
        await store.apply([once(input_id(message), result.ops, _REMEMBERED_SECONDS)])
    return Answer(result.text)


async def answer_in_chat(bot: Bot, store: Store, message: Incoming, role: str) -> None:
    """Runs a known command. Its effect and its answer are one write."""
    result, name = await _run(bot, store, message, role), input_id(message)
    answer = [] if result.quiet else [posting(Outgoing(name, message.chat, result.text))]
    await store.apply([once(name, [*answer, *result.ops], _REMEMBERED_SECONDS)])


async def _run(bot: Bot, store: Store, message: Incoming, role: str) -> Result:
    scrub = bot.secrets.scrub
    message = replace(message, person=scrubbed(bot, message.person), text=scrub(message.text))
    request = Request(input_id(message), bot, store, message, role)
    result = await COMMANDS[message.command].run(request)
    return replace(result, text=scrub(result.text))
