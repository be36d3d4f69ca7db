"""`delegate`: hands a task to another bot, on the caller's budget and within its authority."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from botyard.bots.bot import Bot
from botyard.chat import Chat
from botyard.inputs import Message
from botyard.tools.builtin.schema import TEXT, takes
from botyard.tools.tool import CallContext, Result, Tool

DELEGATE = "delegate"


def tools(bot: Bot) -> Iterator[Tool]:
    if bot.settings.delegates:
        yield Tool(
            DELEGATE,
            "Hand a task to another bot. It sees only `task`. Its result comes as a later message.",
            takes("bot", "task", bot={**TEXT, "enum": list(bot.settings.delegates)}, task=TEXT),
            "delegation",
            _delegate,
            read_only=True,  # whatever the other bot does is governed call by call
        )


async def _delegate(args: dict[str, Any], context: CallContext) -> Result:
    session, lineage = context.session, context.lineage
    depth = min(
        bot.settings.limits.delegation_depth for bot in (context.bot, *context.view.viewer.callers)
    )
    if len(lineage.callers) >= depth:
        return Result(f"Delegation may go {depth} deep at most. Do it yourself.", error=True)
    task = Message(
        context.call,  # so the other bot's session and run both have this call's id
        context.person,
        args["task"],
        untrusted=context.untrusted,
        attended=False,
        lineage=replace(
            lineage,
            callers=(*lineage.callers, context.bot.name),
            sessions=(*lineage.sessions, session.id),
            scheduled=context.scheduled,
            within=(*lineage.within, context.view.viewer.profile.tools),
        ),
    )
    chat = Chat(args["bot"], "delegation", session.room, shared=session.chat.shared)
    return Result(
        f"{args['bot']} is working on it. End your turn; its result will come as a message.",
        ops=(context.store.inbox.accepting(chat, task, fresh=True),),
    )
