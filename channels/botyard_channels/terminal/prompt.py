"""The prompt of `botyard chat`: one line, then its run or command, until the input ends."""

import asyncio
import re
from typing import Any

from botyard.gateway.channel import Incoming
from botyard.gateway.commands import run_command
from botyard.gateway.intake import Refused
from botyard.store.store import Store
from botyard_channels.terminal.conversation import Conversation, new_id
from botyard_channels.terminal.keyboard import Keyboard
from botyard_channels.terminal.screen import ChatScreen

_COMMAND = re.compile(r"/([A-Za-z_]+)(?:\s+(.*))?")


async def converse(
    conversation: Conversation, store: Store, keyboard: Keyboard, screen: ChatScreen
) -> None:
    """Continues the chat's session, first with a run that was left unfinished."""
    chat, person = conversation.chat, conversation.person
    if keyboard.is_tty:
        screen.aside(
            f"Chatting with {chat.bot}. /new starts over, /help lists commands, Ctrl-D leaves."
        )
    left = await store.sessions.current(chat)
    if left and left.state in ("running", "waiting"):
        await conversation.join(left.id)
        if await conversation.follow(left.run) == "waiting":
            return
    while True:
        await conversation.join(await store.sessions.open(chat, new_id()))
        line = await _next_line(conversation, keyboard, screen)
        if line is None or line.strip() in ("/quit", "/exit"):
            break
        if command := _COMMAND.fullmatch(line.strip()):
            message = Incoming(new_id(), chat, person, command[2] or "", command[1].lower())
            screen.say((await run_command(conversation.bot, store, message)).text)
        elif line.strip():
            try:
                if (
                    await conversation.send(line, new_id(), to_the_end=not keyboard.is_tty)
                    == "waiting"
                ):
                    break
            except Refused as refusal:
                screen.aside(str(refusal))
    if keyboard.is_tty and line is None:
        screen.aside("")


async def _next_line(
    conversation: Conversation, keyboard: Keyboard, screen: ChatScreen
) -> str | None:
    """Shows runs that begin elsewhere while it waits."""
    line = keyboard.ready("> ")
    while True:
        run = asyncio.create_task(conversation.next_run())
        either: list[asyncio.Future[Any]] = [line, run]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            run.cancel()
        if line.done():
            return keyboard.take()
        if run.result():
            screen.aside("")
            await conversation.follow(run.result())
            line = keyboard.ready("> ")
